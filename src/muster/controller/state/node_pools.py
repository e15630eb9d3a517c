"""Finding the autoscalers' node pools, in objects that only an admin can write.

They are polled and not watched. The cluster autoscaler rewrites its status every ten seconds
anyway, and Karpenter's CRD may come and go.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import NoReturn

import msgspec

from muster.api.autoscalers import cluster_autoscaler, karpenter
from muster.api.errors import BadField
from muster.api.k8s.meta import reader
from muster.core.model.node_pools import NodePool
from muster.kube.client import Client
from muster.kube.discovery import discover
from muster.kube.errors import Forbidden, KubeError, NotFound
from muster.kube.resource import CONFIG_MAPS, Key, resource_of

log = logging.getLogger(__name__)

POLL_EVERY, POLL_WITHOUT_POOLS_EVERY = 5.0, 30.0
_STATUS = Key(cluster_autoscaler.NAMESPACE, cluster_autoscaler.STATUS)
_read_status, _read_pool = reader(cluster_autoscaler.StatusMap), reader(karpenter.NodePool)


class NodePools:
    def __init__(self, client: Client) -> None:
        self.problems: list[str] = []  # what the last `read` could not use
        self._client = client
        self._known: dict[str, list[NodePool]] = {}  # by source

    @property
    def pools(self) -> list[NodePool]:
        return [pool for _, pools in sorted(self._known.items()) for pool in pools]

    async def read(self) -> None:
        """Never raises. If the API server does not answer, what it said last stands."""
        self.problems = []
        await asyncio.gather(
            self._read(f"ConfigMap {_STATUS}", self._node_groups),
            self._read("Karpenter's NodePools", self._karpenters),
        )

    async def follow(self, on_read: Callable[[list[NodePool]], None]) -> NoReturn:
        """The first `read` must have been made."""
        logged: list[str] = []
        while True:
            for problem in sorted(set(self.problems) - set(logged)):
                log.warning("%s", problem)
            logged = self.problems
            surely_none = len(self._known) == 2 and not self.pools
            await asyncio.sleep(POLL_WITHOUT_POOLS_EVERY if surely_none else POLL_EVERY)
            await self.read()
            on_read(self.pools)

    async def _read(self, source: str, fetch: Callable[[], Awaitable[list[NodePool]]]) -> None:
        try:
            self._known[source] = await fetch()
        except NotFound:
            self._known[source] = []
        except (Forbidden, BadField) as error:
            self._known[source] = []
            self._note(source, error)
        except KubeError as error:
            log.debug("cannot read %s: %s", source, error)

    async def _node_groups(self) -> list[NodePool]:
        body = await self._client.get(CONFIG_MAPS, _STATUS, msgspec.Raw)
        return _read_status(bytes(body)).read(time.time())

    async def _karpenters(self) -> list[NodePool]:
        # Without the CRD a list could be forbidden, and that would be reported for nothing.
        if not await discover(self._client, karpenter.NodePool.API_VERSION):
            return []
        pools = []
        for body in await self._client.list(resource_of(karpenter.NodePool), msgspec.Raw):
            stored = _read_pool(bytes(body))
            try:
                pools.append(stored.read())
            except BadField as error:
                self._note(f"NodePool {stored.metadata.name}", error)
        return pools

    def _note(self, source: str, error: Exception) -> None:
        self.problems.append(f"no job will wait for new nodes from {source}: {error}")
