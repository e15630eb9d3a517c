"""A real Kubernetes control plane, as child processes on free loopback ports."""

import asyncio
import platform
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Self

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.local import pki, rotation
from muster.local.child import Child
from muster.local.components import CONTROLLERS, STORAGE, Component, Ports, default_flags
from muster.local.errors import LocalClusterError
from muster.local.ports import Port

__all__ = ["Component", "ControlPlane"]

BOOT_TIMEOUT = 90.0
STOP_GRACE = 2.0

# Paths that can be read once a component is ready. Nothing waits for the other components.
_READINESS_PATHS = {
    Component.API_SERVER: ("/readyz", "/api/v1/namespaces/default"),
    Component.CONTROLLER_MANAGER: ("/api/v1/namespaces/default/serviceaccounts/default",),
}


class ControlPlane:
    """Use as `async with ControlPlane(folder, binaries) as plane`, or `start()` and `stop()`.

    The data in `folder` outlasts it; ports and certificates are new at each `start()`. `flags` come
    after the defaults, and so override them. The processes die with the thread that started them.
    """

    def __init__(
        self,
        folder: Path,
        binaries: Path,
        *,
        components: Collection[Component] = tuple(Component),
        flags: Mapping[Component, Sequence[str]] | None = None,
        rotate_logs: bool = False,
    ) -> None:
        self.folder = folder.absolute()
        self.binaries = binaries
        self.pki = self.folder / "pki"
        self.kubeconfig = self.pki / "admin.kubeconfig"
        self.children: dict[Component, Child] = {}
        self._components = [component for component in Component if component in components]
        self._flags = flags or {}
        self._rotate_logs = rotate_logs

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.stop()

    @property
    def url(self) -> str:
        return f"https://{self.ports.api}"

    async def start(self) -> None:
        """Returns when the API server is ready. After a failure nothing is left running."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.folder / "logs").mkdir(mode=0o700, exist_ok=True)
        self.ports = Ports(Port(), Port(), Port())
        self.children = {component: self._child(component) for component in Component}
        try:
            pki.write_all(self.pki, self.url)
            # The controllers back off for seconds if they find no API server, so they start later.
            await self.start_component(*(c for c in self._components if c in STORAGE))
            await self.start_component(*(c for c in self._components if c in CONTROLLERS))
        except BaseException:
            await self.stop()
            raise

    async def stop(self) -> None:
        """SIGKILL loses nothing: every write that was acknowledged is in etcd's journal."""
        if self.children:
            for child in reversed(self.children.values()):
                await child.stop()
            for port in self.ports:
                port.release()

    async def start_component(self, *components: Component) -> None:
        """Start these, on the ports that they had before, and wait until they are ready."""
        for component in components:
            self.children[component].start()
        async with Client(kubeconfig.load([self.kubeconfig])) as client:
            for component in components:
                for path in _READINESS_PATHS.get(component, ()):
                    await self._until_readable(client, path, self.children[component])

    async def stop_component(self, component: Component, *, kill: bool = False) -> None:
        await self.children[component].stop(0 if kill else STOP_GRACE)

    async def restart(self, component: Component, *, kill: bool = False) -> None:
        await self.stop_component(component, kill=kill)
        await self.start_component(component)

    async def until(self, ready: Callable[[], Awaitable[bool]], child: Child) -> None:
        """Poll `ready`, which waits on `child`.

        Raises at the timeout, or as soon as any process dies.
        """
        deadline = time.monotonic() + BOOT_TIMEOUT
        while not await ready():
            for other in (*self.children.values(), child):
                if other.died:
                    raise LocalClusterError(f"{other.name} has exited. {other.log_tail()}")
            if time.monotonic() > deadline:
                raise LocalClusterError(
                    f"{child.name} was not ready in {BOOT_TIMEOUT:.0f} s. {child.log_tail()}"
                )
            await asyncio.sleep(0.05)

    async def _until_readable(self, client: Client, path: str, child: Child) -> None:
        async def readable() -> bool:
            try:
                async with aclosing(client.lines(path, {}, silence=1)) as lines:
                    return bool([line async for line in lines])
            except KubeError:
                return False

        await self.until(readable, child)

    def _child(self, component: Component) -> Child:
        command = [
            str(self.binaries / component),
            *default_flags(component, self.folder, self.ports),
            *self._flags.get(component, ()),
        ]
        # Nothing is inherited: proxy settings and ETCD_* variables would change what they do.
        env = {"ETCD_UNSUPPORTED_ARCH": "arm64"} if platform.machine() == "aarch64" else {}
        log = self.folder / "logs" / f"{component}.log"
        rotation.clear(log)
        # Go collects less while it is below this soft limit, and all the time once it needs more.
        # With 10,000 jobs the API server needs about 800 MiB.
        env |= {"GOGC": "300", "GOMEMLIMIT": "2GiB"}
        return Child(component, command, log, env, rotate=self._rotate_logs)
