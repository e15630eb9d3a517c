"""A real control plane with muster's CRDs and rights, which several folders' tests share."""

import asyncio

import pytest

from muster.install.crds import install_crds
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.local.control_plane import Component, ControlPlane
from tests.support import accounts

FLAGS = {
    Component.API_SERVER: ["--disable-admission-plugins=TaintNodesByCondition"],
    Component.CONTROLLER_MANAGER: [
        "--controllers=-node-lifecycle-controller",
        "--horizontal-pod-autoscaler-sync-period=200ms",
    ],
}


class LeanPlane(ControlPlane):
    """A control plane that costs less CPU, and whose data need not survive a power cut."""

    def _child(self, component):
        child = super()._child(component)
        child._env |= {"GOMAXPROCS": "1"}  # under a light load, more threads only wake each other
        if component is Component.ETCD:
            child._command.append("--unsafe-no-fsync")
        return child


def prepared(folder, programs, flags=FLAGS):
    first = (Component.ETCD, Component.API_SERVER)
    return LeanPlane(folder, programs, components=first, flags=flags)


async def install_muster(plane):
    async with Client(kubeconfig.load([plane.kubeconfig])) as client:
        await install_crds(client)
    await accounts.grant(plane)
    # Started last, so that the garbage collector knows the CRDs from the outset.
    await plane.start_component(Component.CONTROLLER_MANAGER, Component.SCHEDULER)


@pytest.fixture(scope="session")
def plane(programs, tmp_path_factory):
    plane = prepared(tmp_path_factory.mktemp("plane"), programs)
    asyncio.run(plane.start())
    asyncio.run(install_muster(plane))
    yield plane
    asyncio.run(plane.stop())
