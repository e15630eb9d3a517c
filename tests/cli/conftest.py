import secrets
import subprocess
from pathlib import Path

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.cli.shell import Shell, environment
from tests.support.kubectl import Kubectl
from tests.support.process import MUSTER
from tests.support.proxy import Proxy

KUEUE = "kueue.x-k8s.io/v1beta2"


@pytest.fixture(scope="package")
def cluster_env(programs, tmp_path_factory):
    """The environment of a user whose local cluster is up."""
    env = environment(tmp_path_factory.mktemp("user"), programs)
    subprocess.run([*MUSTER, "up", "--gpus-per-node", "2"], env=env, check=True)
    yield env
    subprocess.run([*MUSTER, "down", "--delete"], env=env, check=True)


@pytest.fixture
def admin_config(cluster_env) -> Path:
    return Path(cluster_env["MUSTER_HOME"], "kubeconfig")


@pytest.fixture
async def kubectl(admin_config):
    """In a namespace of the test's own, whose queue `default` has 2 cpus and one GPU."""
    name = f"test-{secrets.token_hex(4)}"
    quotas = {"cpu": 2, "memory": "1Gi", "nvidia.com/gpu": 1}
    flavor = {
        "name": "default",
        "resources": [{"name": r, "nominalQuota": q} for r, q in quotas.items()],
    }
    spec = {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": list(quotas), "flavors": [flavor]}],
    }
    async with Client(kubeconfig.load([admin_config])) as client:
        kubectl = Kubectl(client, name, None)
        await kubectl.create(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
            {"apiVersion": KUEUE, "kind": "ClusterQueue", "metadata": {"name": name}, "spec": spec},
            {
                "apiVersion": KUEUE,
                "kind": "LocalQueue",
                "metadata": {"name": "default"},
                "spec": {"clusterQueue": name},
            },
        )
        await kubectl.until("ServiceAccount", "default")
        yield kubectl
        for kind in ("Job", "vcjob", "PyTorchJob", "TFJob", "Pod"):
            await kubectl.delete_all(kind)


@pytest.fixture
async def muster(cluster_env, kubectl, tmp_path):
    shell = Shell(cluster_env, tmp_path, ("-n", kubectl.namespace))
    yield shell
    await shell.close()


@pytest.fixture
async def proxy(admin_config, tmp_path):
    async with Proxy(admin_config, tmp_path) as proxy:
        yield proxy


@pytest.fixture
async def remote(proxy, kubectl, tmp_path):
    """The same cluster through the proxy, by which it is like any other cluster."""
    env = environment(tmp_path) | {"KUBECONFIG": str(proxy.kubeconfig)}
    shell = Shell(env, tmp_path, ("-n", kubectl.namespace))
    yield shell
    await shell.close()


@pytest.fixture
async def alone(tmp_path):
    """A user with no cluster at all."""
    shell = Shell(environment(tmp_path), tmp_path)
    yield shell
    await shell.close()
