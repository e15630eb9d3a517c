"""A system on a control plane of its own."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks.systems import System
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.local import binaries
from muster.local.child import Child
from muster.local.control_plane import Component, ControlPlane

_FAIR = {
    "fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
}
_FLAGS = {
    Component.ETCD: ["--unsafe-no-fsync"],
    Component.API_SERVER: [
        "--enable-priority-and-fairness=false",
        # No controller runs that would create an account, or take a new node's taint off.
        "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
    ],
}


@asynccontextmanager
async def running(
    system: System, folder: Path, *, fair: bool
) -> AsyncIterator[tuple[Client, Child]]:
    components = (Component.ETCD, Component.API_SERVER)
    async with (
        ControlPlane(folder, binaries.ensure(), components=components, flags=_FLAGS) as plane,
        Client(kubeconfig.load([plane.kubeconfig]), timeout=120) as client,
    ):
        (command,) = await system.prepare(client, plane.folder, _FAIR if fair else {})
        command.append(f"--kubeconfig={plane.kubeconfig}")
        child = Child(system.name, command, plane.folder / "logs" / "controller.log")
        child.start()
        try:
            yield client, child
        finally:
            await child.stop()
