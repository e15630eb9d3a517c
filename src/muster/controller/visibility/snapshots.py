"""Where a replica gets the Workloads and queues from, whether it leads or not."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from muster.api.k8s.meta import reader
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.api.kueue.workload import Workload
from muster.controller.visibility.positions import Snapshot
from muster.kube.client import Client
from muster.kube.informer import Informer
from muster.kube.resource import resource_of
from muster.kube.watch import Watch

WATCH_FOR = 300.0  # seconds after the last request
_KINDS = (Workload, LocalQueue, ClusterQueue)  # in the order of a `Snapshot`


class Snapshots:
    """The leader has the objects already. A standby watches them only while it is being asked."""

    def __init__(self, client: Client, of_leader: Callable[[], Awaitable[Snapshot | None]]) -> None:
        self._client = client
        self._of_leader = of_leader
        self._watches: list[Watch[Any]] = []
        self._following: list[asyncio.Task[NoReturn]] = []
        self._idle: asyncio.TimerHandle | None = None

    async def take(self) -> Snapshot:
        """One call at a time. Raises `KubeError`."""
        if snapshot := await self._of_leader():
            self.stop_watching()
            return snapshot
        if not self._watches:
            await self._start_watching()
        if self._idle:
            self._idle.cancel()
        self._idle = asyncio.get_running_loop().call_later(WATCH_FOR, self.stop_watching)
        return Snapshot(*(list(watch.informer.values()) for watch in self._watches))

    def stop_watching(self) -> None:
        for task in self._following:
            task.cancel()
        self._watches, self._following = [], []

    async def _start_watching(self) -> None:
        watches = [Watch(self._client, Informer(resource_of(k), reader(k))) for k in _KINDS]
        for watch in watches:
            await watch.relist()
        self._watches = watches
        self._following = [asyncio.create_task(watch.follow()) for watch in watches]
