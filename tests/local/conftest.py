import asyncio
import secrets
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import NAMESPACES, Json
from muster.local import cluster
from muster.local.node import sandbox
from muster.local.node.sources import SERVICE_ACCOUNTS
from tests.local.harness import Pods
from tests.support.waiting import until


@pytest.fixture(scope="package")
def bwrap(programs: Path) -> Path:
    if obstacle := sandbox.obstacle(sandbox.Bubblewrap(str(programs / "bwrap"))):
        pytest.skip(f"this machine allows no user namespaces: {obstacle}")
    return programs / "bwrap"


@pytest.fixture(params=["namespaces", "tracing"])
def either_sandbox(request: pytest.FixtureRequest) -> sandbox.Sandbox:
    if request.param == "tracing":
        return sandbox.Tracer()
    return sandbox.Bubblewrap(str(request.getfixturevalue("bwrap")))


@pytest.fixture(scope="package")
def shared_home(programs: Path, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """The home of a running cluster of two nodes, each with two pretend GPUs."""
    home = tmp_path_factory.mktemp("shared") / "home"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUSTER_HOME", str(home))
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        patch.setenv("SECRET_OF_THE_SHELL", "hush")
        asyncio.run(cluster.up(nodes=2, gpus_per_node=2, binaries=programs))
    yield home
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MUSTER_HOME", str(home))
        asyncio.run(cluster.down(delete=True))


@pytest.fixture
async def pods(shared_home: Path) -> AsyncIterator[Pods]:
    """A namespace of the test's own on the shared cluster."""
    async with Client(kubeconfig.load([shared_home / "kubeconfig"])) as client:
        name = f"test-{secrets.token_hex(4)}"
        await client.create(NAMESPACES, "", {"metadata": {"name": name}})
        await until(lambda: client.list(SERVICE_ACCOUNTS, Json, name))
        yield Pods(client, name)
        everything = f"/api/v1/namespaces/{name}/pods"
        await client.write("DELETE", everything, {"gracePeriodSeconds": 0})


@pytest.fixture
def own_home(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """An empty `$MUSTER_HOME`, for a test that starts and stops a cluster itself."""
    monkeypatch.setenv("MUSTER_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    yield tmp_path / "home"
    asyncio.run(cluster.down())
