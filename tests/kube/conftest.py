import asyncio
import secrets

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import NAMESPACES
from muster.local.control_plane import Component
from tests.kube.harness import Maps
from tests.support.plane import LeanPlane
from tests.support.proxy import Proxy


@pytest.fixture(autouse=True)
def no_cluster_of_the_user(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="package")
def plane(programs, tmp_path_factory):
    components = [Component.ETCD, Component.API_SERVER]
    plane = LeanPlane(tmp_path_factory.mktemp("kube"), programs, components=components)
    asyncio.run(plane.start())
    yield plane
    asyncio.run(plane.stop())


@pytest.fixture
async def direct(plane):
    """A client that no fault touches."""
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        yield client


@pytest.fixture
async def namespace(direct):
    name = f"test-{secrets.token_hex(4)}"
    await direct.create(NAMESPACES, "", {"metadata": {"name": name}})
    return name


@pytest.fixture
def maps(direct, namespace):
    return Maps(direct, namespace)


@pytest.fixture
async def proxy(plane, tmp_path):
    async with Proxy(plane.kubeconfig, tmp_path) as proxy:
        yield proxy


@pytest.fixture
async def client(proxy):
    """A client behind the proxy."""
    async with Client(kubeconfig.load([proxy.kubeconfig])) as client:
        yield client
