"""The dashboard's copy of the cluster, and how far that copy can be trusted."""

import asyncio
import time
from typing import Any, NoReturn

import msgspec
from msgspec import Struct

from muster.api.k8s.meta import Object, ObjectT
from muster.controller.runtime import heartbeat
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.informer import Informer
from muster.view.visibility import KINDS, Visibility, notices
from muster.web.kind_watch import KindWatch

PROBE_EVERY = 2.0  # seconds
PROBE_TIMEOUT = 8.0


class ConnectionStatus(Struct, frozen=True, rename="camel"):
    cluster: str
    ready: bool  # every kind has been asked for once
    outage: str | None
    heard_at: float
    notices: list[str]


class ClusterCache:
    """With `confined`, it keeps to the client's namespace though the user might see more."""

    def __init__(self, client: Client, *, confined: bool = False) -> None:
        self.client = client
        self.watches: dict[type[Object], KindWatch[Any]] = {
            k: KindWatch(k, confined=confined) for k in KINDS
        }
        self._confined = confined
        self.outage: str | None = None
        self.no_controller = False
        self._heard_at = time.time()

    def __getitem__(self, kind: type[ObjectT]) -> Informer[ObjectT]:
        return self.watches[kind].informer

    def visibility(self, kind: type[Object]) -> Visibility:
        return self.watches[kind].visibility or Visibility.FORBIDDEN

    def connection_status(self) -> ConnectionStatus:
        access, feeds = self.client.access, self.watches
        sights = {kind: feed.visibility for kind, feed in feeds.items() if feed.visibility}
        told = list(notices(sights, access.namespace, chosen=self._confined))
        if not self.outage:  # which would be the trouble of them all
            troubled = (feed for feed in feeds.values() if feed.error)
            told += [f"Cannot read {feed.informer.resource}: {feed.error}" for feed in troubled]
        ready = all(feed.visibility or feed.error for feed in feeds.values())
        return ConnectionStatus(access.server.server, ready, self.outage, self._heard_at, told)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._take_pulse())
            for feed in self.watches.values():
                tasks.create_task(feed.run(self.client))

    async def _take_pulse(self) -> NoReturn:
        """A watch tries again in silence, and a quiet cluster looks just like a lost one."""
        while True:
            try:
                async with asyncio.timeout(PROBE_TIMEOUT):
                    await self.client.read("/api", msgspec.Raw)
                    self.no_controller = await heartbeat.has_lapsed(self.client)
                self.outage, self._heard_at = None, time.time()
            except (KubeError, TimeoutError) as error:
                self.outage = str(error) or f"no reply from {self.client.access.server.server}"
            await asyncio.sleep(PROBE_EVERY)
