"""Muster in pods, as Helm installs it."""

import contextlib

import pytest

from muster.api.installation import names as installation
from muster.install import apply as install_apply
from muster.integrations.registry import DEFINED_KINDS
from muster.kube.resource import LEASES, Json, Key
from tests.cli.shell import Shell, environment
from tests.real import image, pods
from tests.support import helm, manifests
from tests.support.kubectl import Kubectl, dig, name_of
from tests.support.process import MUSTER
from tests.support.waiting import until


@pytest.fixture(scope="session")
def built(booted, tmp_path_factory):
    helm.ensure()
    return image.muster(booted.infra.programs, tmp_path_factory.mktemp("image"))


class Release:
    def __init__(self, cluster, kubectl, home):
        self.kubectl = Kubectl(kubectl.client, installation.NAMESPACE, cluster.plane)
        self._cluster, self._home = cluster, home

    async def helm(self, *arguments):
        where = (f"--kubeconfig={self._cluster.plane.kubeconfig}", f"-n={installation.NAMESPACE}")
        return await helm.run(self._home, *arguments, *where)

    async def deploy(self, *settings):
        chosen = (f"image={image.MUSTER}", "resources.requests.cpu=100m", *settings)
        await self.helm("upgrade", "--install", "muster", helm.CHART, f"--set={','.join(chosen)}")
        await install_apply.until_ready(self.kubectl.client, installation.NAMESPACE, 120)

    async def leader(self):
        lease = await self.kubectl.client.get(LEASES, Key("kube-system", installation.LEASE), Json)
        return lease["spec"].get("holderIdentity")

    async def successor(self, old):
        async def another():
            return (now := await self.leader()) != old and now

        return await until(another, "a new leader")

    async def kill(self, leader):
        pod = await self.kubectl.get("Pod", leader.partition("_")[0])
        container = dig(pod, "status.containerStatuses.0.containerID").rpartition("/")[2]
        kill = ("ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container)
        await self._cluster.node_of(pod).run(*kill)

    async def logs(self):
        found = await self.kubectl.list("Pod")
        return "".join([await pods.log(self.kubectl, pod["metadata"]["name"]) for pod in found])


@pytest.fixture
async def release(built, cluster, kubectl, tmp_path):
    """In a namespace that admits only pods of the `restricted` security standard."""
    await cluster.load_image(built)
    strict = {"pod-security.kubernetes.io/enforce": "restricted"}
    namespace = manifests.manifest("v1", "Namespace", installation.NAMESPACE, labels=strict)
    await install_apply.apply(kubectl.client, [namespace])
    release = Release(cluster, kubectl, tmp_path)
    yield release
    with contextlib.suppress(Exception):
        print((await release.logs())[-4000:])
    muster = Shell(
        environment(tmp_path), tmp_path, (f"--kubeconfig={cluster.plane.kubeconfig}",), MUSTER
    )
    said = (await muster.ok("uninstall")).err
    await kubectl.clear(*map(name_of, DEFINED_KINDS))  # which a finalizer would prevent
    assert f"kept {len(DEFINED_KINDS)} CRDs" in said
    assert "helm uninstall" in said
    assert "warning" not in said
    await release.helm("uninstall", "muster")
    await release.kubectl.clear("Secret")  # or the next release would find this one's history
