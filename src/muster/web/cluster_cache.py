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
from muster.view.visibility import KINDS, Sight, notices
from muster.web.kind_watch import Feed

PULSE_EVERY = 2.0  # seconds
PULSE_TIMEOUT = 8.0


class Contact(Struct, frozen=True, rename="camel"):
    cluster: str
    ready: bool  # every kind has been asked for once
    outage: str | None
    heard_at: float
    notices: list[str]


class Mirror:
    """With `confined`, it keeps to the client's namespace though the user might see more."""

    def __init__(self, client: Client, *, confined: bool = False) -> None:
        self.client = client
        self.feeds: dict[type[Object], Feed[Any]] = {k: Feed(k, confined=confined) for k in KINDS}
        self._confined = confined
        self.outage: str | None = None
        self.no_controller = False
        self._heard_at = time.time()

    def __getitem__(self, kind: type[ObjectT]) -> Informer[ObjectT]:
        return self.feeds[kind].cache

    def sight(self, kind: type[Object]) -> Sight:
        return self.feeds[kind].sight or Sight.FORBIDDEN

    def contact(self) -> Contact:
        access, feeds = self.client.access, self.feeds
        sights = {kind: feed.sight for kind, feed in feeds.items() if feed.sight}
        told = list(notices(sights, access.namespace, chosen=self._confined))
        if not self.outage:  # which would be the trouble of them all
            troubled = (feed for feed in feeds.values() if feed.trouble)
            told += [f"Cannot read {feed.cache.resource}: {feed.trouble}" for feed in troubled]
        ready = all(feed.sight or feed.trouble for feed in feeds.values())
        return Contact(access.server.server, ready, self.outage, self._heard_at, told)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._take_pulse())
            for feed in self.feeds.values():
                tasks.create_task(feed.run(self.client))

    async def _take_pulse(self) -> NoReturn:
        """A watch tries again in silence, and a quiet cluster looks just like a lost one."""
        while True:
            try:
                async with asyncio.timeout(PULSE_TIMEOUT):
                    await self.client.read("/api", msgspec.Raw)
                    self.no_controller = await heartbeat.has_lapsed(self.client)
                self.outage, self._heard_at = None, time.time()
            except (KubeError, TimeoutError) as error:
                self.outage = str(error) or f"no reply from {self.client.access.server.server}"
            await asyncio.sleep(PULSE_EVERY)
