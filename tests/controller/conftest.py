"""One real control plane for all these tests, with nodes whose kubelets are puppets.

Each test has a namespace and a controller of its own. Afterwards everything is deleted, and the
test fails if a finalizer stays behind or the controller has logged a traceback.

The controller has only the rights that an installation gives it, also through the proxy.
"""

import asyncio
import contextlib
import secrets

import pytest

from muster.formats.kinds import DEFINED_KINDS
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import NotFound
from tests.support import accounts, manifests
from tests.support.controller import Controller
from tests.support.kubectl import Kubectl, name_of
from tests.support.proxy import Proxy
from tests.support.puppets import Puppets


@pytest.fixture
async def kubectl(plane):
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        kubectl = Kubectl(client, f"test-{secrets.token_hex(4)}", plane)
        await kubectl.create(manifests.manifest("v1", "Namespace", kubectl.namespace))
        await kubectl.until("ServiceAccount", "default")
        yield kubectl


@pytest.fixture
async def puppets(kubectl):
    await kubectl.create(manifests.node("node"))
    puppets = Puppets(kubectl)
    running = asyncio.create_task(puppets.run())
    yield puppets
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


@pytest.fixture
async def proxy(plane, tmp_path):
    async with Proxy(accounts.of_controller(plane), tmp_path) as proxy:
        yield proxy


@pytest.fixture
async def controller(plane, kubectl, puppets, tmp_path):
    """Not yet started."""
    account = accounts.of_controller(plane)
    controller = Controller(account, tmp_path, admin=plane.kubeconfig)
    yield controller
    print(controller.log[-3000:])
    if not controller.running or controller.kubeconfig != account:
        await controller.kill()
        controller.kubeconfig, controller.flags = account, ["--no-leader-elect"]
        await controller.start()
    try:
        ours = map(name_of, DEFINED_KINDS)
        await kubectl.clear("CronJob", "Job", *ours, "Pod", "RuntimeClass", "Node")
    finally:
        assert await controller.stop() == 0
        with contextlib.suppress(NotFound):
            await kubectl.delete("MutatingWebhookConfiguration", "muster")
    assert "Traceback" not in controller.log
    assert controller.may_be_forbidden or "is forbidden: User" not in controller.log


@pytest.fixture
async def muster(controller):
    """A running controller, with the default settings."""
    return await controller.start()
