"""A bare API server for each module. Nothing runs there, and no controller makes anything."""

import asyncio

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.local.control_plane import Component
from tests.support.kubectl import Kubectl
from tests.support.plane import LeanPlane

FLAGS = {
    Component.API_SERVER: [
        "--enable-aggregator-routing",  # so a webhook with no pods is not called at its Service
        "--disable-admission-plugins=ServiceAccount",
    ]
}


@pytest.fixture(scope="module")
def plane(programs, tmp_path_factory):
    folder, parts = tmp_path_factory.mktemp("plane"), (Component.ETCD, Component.API_SERVER)
    plane = LeanPlane(folder, programs, components=parts, flags=FLAGS)
    asyncio.run(plane.start())
    yield plane
    asyncio.run(plane.stop())


@pytest.fixture
async def kubectl(plane):
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        yield Kubectl(client, "default", plane)
