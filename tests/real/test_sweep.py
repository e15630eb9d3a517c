"""The tutorial's sweep in containers, by a tenant of an installation that has PostgreSQL."""

import pytest

from muster.install.manifests import rbac
from tests.cli.shell import Shell, environment
from tests.real.image import IMAGE
from tests.real.network import HUB
from tests.support import accounts, manifests, postgres, sweep
from tests.support.process import MUSTER


@pytest.fixture(scope="module")
def installed_postgres():
    return postgres.programs()


@pytest.fixture
def history_url(installed_postgres, cluster):
    """It listens in the cluster's network alone."""
    with postgres.running(postgres.QUICK | {"listen_addresses": HUB}, installed_postgres):
        yield f"postgresql://{postgres.USER}:{postgres.PASSWORD}@{HUB}/postgres"


async def test_every_log_and_cause_outlives_the_jobs(
    history_url, release, cluster, kubectl, shared, tmp_path
):
    secret = manifests.manifest("v1", "Secret", "muster-history", stringData={"url": history_url})
    await release.kubectl.create(secret)
    await release.deploy("replicas=1")
    for node in cluster.nodes.values():
        await node.set_gpus(1)
    quota = manifests.group(any={"cpu": 2, manifests.GPU: sweep.GPUS})
    preemption = {"withinClusterQueue": "LowerPriority"}
    await kubectl.create(
        *manifests.queue("default", resourceGroups=[quota], preemption=preemption),
        manifests.priority_class("urgent", 100),
    )
    tenant = await accounts.with_role(kubectl, cluster.plane, rbac.USER, tmp_path)
    muster = Shell(environment(tmp_path), tmp_path, (f"--kubeconfig={tenant}",), MUSTER)
    user = f"system:serviceaccount:{kubectl.namespace}:{rbac.USER}"
    try:
        await sweep.run_and_read_afterwards(muster, shared, user, "--image", IMAGE)
    finally:
        await muster.close()
    logs = await release.logs()
    assert ("Traceback" in logs, "forbidden" in logs) == (False, False), logs
