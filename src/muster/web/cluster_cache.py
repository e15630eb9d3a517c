"""The dashboard's informers, and the state of its connection to the cluster."""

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
    """With `one_namespace`, it keeps to the client's namespace even if the user may see more."""

    def __init__(self, client: Client, *, one_namespace: bool = False) -> None:
        self.client = client
        self.watches: dict[type[Object], KindWatch[Any]] = {
            k: KindWatch(k, one_namespace=one_namespace) for k in KINDS
        }
        self._one_namespace = one_namespace
        self.outage: str | None = None
        self.no_controller = False
        self._heard_at = time.time()

    def __getitem__(self, kind: type[ObjectT]) -> Informer[ObjectT]:
        return self.watches[kind].informer

    def visibility(self, kind: type[Object]) -> Visibility:
        return self.watches[kind].visibility or Visibility.FORBIDDEN

    def connection_status(self) -> ConnectionStatus:
        access, watches = self.client.access, self.watches
        visibilities = {
            kind: watch.visibility for kind, watch in watches.items() if watch.visibility
        }
        messages = list(notices(visibilities, access.namespace, chosen=self._one_namespace))
        if not self.outage:  # in an outage, every watch has the same error
            failing = (watch for watch in watches.values() if watch.error)
            messages += [
                f"Cannot read {watch.informer.resource}: {watch.error}" for watch in failing
            ]
        ready = all(watch.visibility or watch.error for watch in watches.values())
        return ConnectionStatus(access.server.server, ready, self.outage, self._heard_at, messages)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._probe())
            for watch in self.watches.values():
                tasks.create_task(watch.run(self.client))

    async def _probe(self) -> NoReturn:
        """Ask the API server regularly.

        Watches retry silently, so an outage would look like calm.
        """
        while True:
            try:
                async with asyncio.timeout(PROBE_TIMEOUT):
                    await self.client.read("/api", msgspec.Raw)
                    self.no_controller = await heartbeat.has_lapsed(self.client)
                self.outage, self._heard_at = None, time.time()
            except (KubeError, TimeoutError) as error:
                self.outage = str(error) or f"no reply from {self.client.access.server.server}"
            await asyncio.sleep(PROBE_EVERY)
