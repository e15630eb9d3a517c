"""The local cluster's control plane, without the memory limit that suits a laptop.

Under that limit, an API server with some thousands of Workloads spends most of its time collecting
garbage, and the benchmark would measure that.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from muster.local import binaries
from muster.local.child import Child
from muster.local.components import default_flags
from muster.local.control_plane import Component, ControlPlane

_ENV = {"ETCD_UNSUPPORTED_ARCH": "arm64"}  # which means nothing on other machines
# The nodes have no kubelets, and must count as ready all the same.
_FLAGS = {
    Component.API_SERVER: ["--disable-admission-plugins=TaintNodesByCondition"],
    Component.CONTROLLER_MANAGER: ["--controllers=-node-lifecycle-controller"],
}


@asynccontextmanager
async def control_plane(folder: Path, server_flags: Sequence[str]) -> AsyncIterator[ControlPlane]:
    """Only etcd and the API server have been started."""
    async with ControlPlane(folder, binaries.ensure(), components=()) as plane:
        for part, child in plane.children.items():
            command = [
                str(plane.binaries / part),
                *default_flags(part, plane.folder, plane.ports),
                *_FLAGS.get(part, ()),
                *(server_flags if part is Component.API_SERVER else ()),
            ]
            plane.children[part] = Child(part, command, child.log, _ENV)
        await plane.start_component(Component.ETCD, Component.API_SERVER)
        yield plane
