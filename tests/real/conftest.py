"""One cluster of real kubelets for all these tests.

A test runs inside the cluster's network, which leads nowhere else: fetch what it needs in a fixture
of a wider scope. Each has a namespace and a controller of its own, and may break any node.
Afterwards the nodes are healed and everything is deleted.
"""

import contextlib
import secrets
from pathlib import Path

import pytest

from muster.integrations.registry import DEFINED_KINDS
from muster.kube.errors import NotFound
from tests.real.cluster import Cluster, obstacle
from tests.real.release import built, release  # noqa: F401
from tests.support import manifests
from tests.support.controller import Controller
from tests.support.kubectl import Kubectl, name_of
from tests.support.process import MUSTER

# The first test also pays for the download and the boot.
TIMEOUT = 600


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker(pytest.mark.timeout(TIMEOUT))


@pytest.fixture(scope="session")
def booted(programs, tmp_path_factory):
    if reason := obstacle():
        pytest.skip(reason)
    with Cluster(tmp_path_factory.mktemp("real")).running() as cluster:
        yield cluster


@pytest.fixture
def cluster(booted):
    print(f"The cluster's logs are in {booted.infra.logs}")
    with booted.network.hub.entered():
        yield booted


@pytest.fixture
async def kubectl(cluster):
    async with cluster.infra.client() as client:
        kubectl = Kubectl(client, f"test-{secrets.token_hex(4)}", cluster.plane)
        await kubectl.create(manifests.manifest("v1", "Namespace", kubectl.namespace))
        await kubectl.until("ServiceAccount", "default")
        yield kubectl
        await cluster.heal()
        await kubectl.clear("Job", "Pod", "Service")
        await cluster.until_deleted_pods_have_ended()


@pytest.fixture
def shared(cluster, kubectl):
    """An empty folder that every container, on every node, sees at this same path."""
    folder = cluster.infra.shared / kubectl.namespace
    folder.mkdir()
    folder.chmod(0o777)
    return folder


@pytest.fixture
async def controller(cluster, kubectl, tmp_path):
    """Not yet started."""
    controller = Controller(cluster.plane.kubeconfig, tmp_path)
    controller.program = MUSTER  # a fork would be outside the cluster's network
    yield controller
    print(controller.log[-3000:])
    try:
        await cluster.heal()
        if not controller.running:  # it has finalizers to remove
            await controller.start()
        await kubectl.clear("CronJob", "Job", *map(name_of, DEFINED_KINDS), "Pod")
    finally:
        code = await controller.stop()
        with contextlib.suppress(NotFound):
            await kubectl.delete("MutatingWebhookConfiguration", "muster")
    assert code == 0
    assert "Traceback" not in controller.log


@pytest.fixture
async def muster(controller):
    """A running controller, with the default settings."""
    return await controller.start()
