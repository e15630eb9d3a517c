"""One real control plane for all these tests, with nodes whose kubelets are fakes.

Each test has a namespace and a controller of its own. Afterwards everything is deleted, and the
test fails if a finalizer stays behind or the controller has logged a traceback.

The controller has only the rights that an installation gives it, also through the proxy.
"""

import asyncio
import contextlib
import secrets

import pytest

from muster.integrations.registry import DEFINED_KINDS
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from tests.support import accounts, manifests
from tests.support.controller import Controller
from tests.support.kubectl import Kubectl, name_of
from tests.support.kubelets import FakeKubelets
from tests.support.manifests import manifest
from tests.support.proxy import Proxy
from tests.support.waiting import until


@pytest.fixture
async def kubectl(plane):
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        kubectl = Kubectl(client, f"test-{secrets.token_hex(4)}", plane)
        await kubectl.create(manifest("v1", "Namespace", kubectl.namespace))
        await kubectl.until("ServiceAccount", "default")
        yield kubectl


@pytest.fixture
async def kubelets(kubectl):
    await kubectl.create(manifests.node("node"))
    kubelets = FakeKubelets(kubectl)
    running = asyncio.create_task(kubelets.run())
    yield kubelets
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


@pytest.fixture
async def proxy(plane, tmp_path):
    async with Proxy(accounts.of_controller(plane), tmp_path) as proxy:
        yield proxy


@pytest.fixture
async def controller(plane, kubectl, kubelets, tmp_path):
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
    assert controller.forbidden == []


@pytest.fixture
async def muster(controller):
    """A running controller, with the default settings."""
    return await controller.start()


@pytest.fixture
async def neighbour(controller, kubectl, plane):
    """A second namespace, as a `Kubectl` and the `FakeKubelets` for its pods."""
    theirs = Kubectl(kubectl.client, f"{kubectl.namespace}-next", plane)
    await theirs.create(manifest("v1", "Namespace", theirs.namespace))
    await theirs.until("ServiceAccount", "default")
    kubelets = FakeKubelets(theirs)
    running = asyncio.create_task(kubelets.run())
    yield theirs, kubelets
    await theirs.clear("Job", "vcjob", "PyTorchJob", "LocalQueue", "Workload", "Pod")
    running.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await running


@pytest.fixture
async def become(plane, kubectl, tmp_path):
    """`await become(role)` is a `Kubectl` with that role, and its kubeconfig."""
    namespace = kubectl.namespace

    async def log_in(role, binding="RoleBinding"):
        path = await accounts.with_role(kubectl, plane, role, tmp_path, binding)
        client = await clients.enter_async_context(Client(kubeconfig.load([path])))
        theirs = Kubectl(client, namespace, plane)

        async def allowed():
            with contextlib.suppress(Forbidden):
                return await theirs.list("Job") is not None

        await until(allowed)
        return theirs, path

    async with contextlib.AsyncExitStack() as clients:
        yield log_in
