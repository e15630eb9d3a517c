"""A control plane without muster's CRDs, since a take-over happens to a cluster only once."""

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.local.control_plane import Component
from tests.cli.shell import Shell, environment
from tests.controller.conftest import kubelets  # noqa: F401
from tests.support import accounts
from tests.support.controller import Controller
from tests.support.kubectl import Kubectl
from tests.support.plane import LeanPlane

FLAGS = {
    Component.API_SERVER: ["--disable-admission-plugins=TaintNodesByCondition"],
    Component.CONTROLLER_MANAGER: ["--controllers=*,-node-lifecycle-controller"],
}


@pytest.fixture
async def plane(programs, tmp_path):
    async with LeanPlane(tmp_path / "plane", programs, flags=FLAGS) as plane:
        yield plane


@pytest.fixture
async def kubectl(plane):
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        kubectl = Kubectl(client, "default", plane)
        await kubectl.until("ServiceAccount", "default")
        yield kubectl


@pytest.fixture
async def controller(plane, tmp_path):
    controller = Controller(accounts.of_controller(plane), tmp_path)
    yield controller
    print(controller.log[-3000:])
    await controller.stop()
    assert "Traceback" not in controller.log


@pytest.fixture
def muster(plane, tmp_path):
    """Runs a command, and gives its exit code and all that it said."""

    shell = Shell(environment(tmp_path), tmp_path, (f"--kubeconfig={plane.kubeconfig}",))

    async def run(*words):
        command = await shell.start(*words)
        await command.ended(timeout=120)
        return command.code, command.err + command.out

    return run
