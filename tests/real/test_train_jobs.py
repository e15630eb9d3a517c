"""TrainJobs across two nodes: torch through Kubeflow's own SDK, and Open MPI from a manifest."""

import asyncio
import json
import os
import re
import sys
from pathlib import Path

import pytest

from muster.install import apply as install_apply
from muster.install.manifests import rbac
from tests.real import pods
from tests.real.image import IMAGE
from tests.support import accounts, pypi
from tests.support.kubectl import condition
from tests.support.trainer import runtime, step, train_job
from tests.support.waiting import until

HERE = Path(__file__).parent
# It has the same package as the training operator's SDK, so it needs a folder of its own. Its other
# requirements are among those of the tests.
SDK = ("kubeflow==0.5.0", "kubeflow-trainer-api==2.3.0", "kubeflow-katib-api==0.19.0")
NODES = pods.apart({"jobset.sigs.k8s.io/replicatedjob-name": "node"})


@pytest.fixture(scope="module")
def sdk():
    return pypi.installed("kubeflow-sdk", SDK)


@pytest.fixture
async def tenant(cluster, kubectl, tmp_path):
    """The kubeconfig of a user who has only what an installation gives to a batch user."""
    wanted = (rbac.USER, rbac.RUNTIME_READER)
    roles = [each for each in rbac.manifests("unused") if each["metadata"]["name"] in wanted]
    await install_apply.apply(kubectl.client, roles)
    yield await accounts.with_role(kubectl, cluster.plane, rbac.USER, tmp_path)
    for role in roles:
        await kubectl.client.delete(*install_apply.address(role))


async def test_kubeflows_sdk_trains_a_function_on_two_nodes(sdk, tenant, muster, kubectl):
    async def has_runtimes():
        return len(await kubectl.list("ClusterTrainingRuntime")) == 5

    await until(has_runtimes, "the built-in runtimes")
    env = os.environ | {"KUBECONFIG": str(tenant), "PYTHONPATH": str(sdk)}
    command = (sys.executable, "-P", HERE / "trainer_sdk.py", IMAGE, json.dumps(NODES))
    user = await asyncio.create_subprocess_exec(*command, env=env, stdout=asyncio.subprocess.PIPE)

    said = json.loads((await user.communicate())[0])

    assert said["runtimes"]["deepspeed-distributed"] == "mpirun"
    assert said["states"][-1] == "Complete"
    for rank in (0, 1):
        assert f"rank {rank} has 3" in said["logs"][f"node-{rank}"]
    ran = [await kubectl.get("Pod", name) for name in said["pods"].values()]
    assert len({pod["spec"]["nodeName"] for pod in ran}) == 2


async def test_mpirun_reaches_the_nodes_of_a_train_job(muster, kubectl):
    """The options of ssh and sshd are those that an image for MPI has in its files."""
    small = {"image": IMAGE, "resources": {"requests": {"cpu": "100m"}}}
    sshd = {
        "command": ["/usr/sbin/sshd", "-De", "-o", "StrictModes=no"],
        "readinessProbe": {"tcpSocket": {"port": 22}, "periodSeconds": 1},
    }
    nodes = step(label=None, container=small | sshd, pod={"affinity": NODES})
    launcher = step("launcher", container=small, dependsOn=[{"name": "node", "status": "Ready"}])
    until_launcher_ends = {"operator": "All", "targetReplicatedJobs": ["launcher"]}
    mpirun = ["mpirun", "--allow-run-as-root", "--bind-to", "none"]
    ssh = ["--mca", "plm_rsh_agent", "ssh -o StrictHostKeyChecking=no"]
    program = [sys.executable, str(HERE / "all_reduce.py")]

    await kubectl.create(
        runtime(nodes, launcher, policy={"mpi": {}}, successPolicy=until_launcher_ends),
        train_job(numNodes=2, command=mpirun + ssh + program),
    )

    assert sorted(re.findall("(?m)^rank.*", await pods.output(kubectl, "train-launcher-0-0"))) == [
        "rank 0 on train-node-0-0 has 3",
        "rank 1 on train-node-0-1 has 3",
    ]
    await kubectl.until("TrainJob", "train", lambda job: condition(job, "Complete"))
    await kubectl.until_gone("Pod", "train-node-0-1")
