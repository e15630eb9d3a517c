"""The paths of the visibility API. The API server has checked the caller's right to each."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus

from aiohttp import web

from muster.api.installation.names import PENDING_WORKLOADS, VISIBILITY
from muster.api.k8s.meta import Object
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.controller.aggregation.app import ApiGroup, ApiResource, Handler
from muster.controller.aggregation.caller import Caller, Refusal
from muster.controller.visibility.positions import Positions, Snapshot, positions
from muster.kube.errors import KubeError
from muster.kube.resource import Key

DEFAULT_LIMIT, MOST_ITEMS = 1_000, 100_000  # Kueue's
KEPT_FOR = 10  # times as long as the positions took to work out
_KIND = "PendingWorkloadsSummary"


class PositionCache:
    """However often users ask, working out positions takes a small share of a replica's time."""

    def __init__(self, take_snapshot: Callable[[], Awaitable[Snapshot]]) -> None:
        self._take_snapshot = take_snapshot
        self._lock = asyncio.Lock()
        self._positions: Positions = {}
        self._expires = 0.0

    async def get(self) -> Positions:
        async with self._lock:
            if time.monotonic() >= self._expires:
                snapshot = await self._take_snapshot()
                started = time.monotonic()
                self._positions = await asyncio.to_thread(positions, snapshot)
                self._expires = started + (time.monotonic() - started) * (1 + KEPT_FOR)
            return self._positions


def api_groups(cache: PositionCache) -> list[ApiGroup]:
    paths: dict[type[Object], str] = {
        ClusterQueue: f"/{ClusterQueue.PLURAL}/{{name}}/{PENDING_WORKLOADS}",
        LocalQueue: f"/namespaces/{{namespace}}/{LocalQueue.PLURAL}/{{name}}/{PENDING_WORKLOADS}",
    }
    resources = [ApiResource(f"{k.PLURAL}/{PENDING_WORKLOADS}", _KIND, k.NAMESPACED) for k in paths]

    def routes(version: str) -> dict[str, Handler]:
        return {path: partial(_summary, cache, version, kind.KIND) for kind, path in paths.items()}

    return [ApiGroup(version, resources, routes(version)) for version in VISIBILITY]


async def _summary(
    cache: PositionCache, api_version: str, queue_kind: str, _: Caller, request: web.Request
) -> object:
    queue = Key(request.match_info.get("namespace", ""), request.match_info["name"])
    offset = _count(request, "offset")
    limit = min(_count(request, "limit") or DEFAULT_LIMIT, MOST_ITEMS)
    try:
        pending = (await cache.get()).get(queue)
    except KubeError as error:
        message = f"muster's controller cannot read the queues: {error}"
        raise Refusal(HTTPStatus.SERVICE_UNAVAILABLE, message) from None
    if pending is None:
        raise Refusal(HTTPStatus.NOT_FOUND, f'{queue_kind} "{queue.name}" not found')
    page = pending[offset : offset + limit]
    items = await asyncio.to_thread(lambda: [each.render() for each in page])
    return {"apiVersion": api_version, "kind": _KIND, "metadata": {}, "items": items}


def _count(request: web.Request, name: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text := request.query.get(name) or "0"):
        message = f"the parameter {name} is {text[:40]!r}; write a whole number, from 0"
        raise Refusal(HTTPStatus.BAD_REQUEST, message)
    return int(text)
