"""Sending logs to a history, which may be slow or down for any time."""

import asyncio
import contextlib
import itertools
import logging
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable
from typing import NoReturn, TypeVar

from muster.api.logs.container_log import ContainerLog, RunId
from muster.api.logs.kept_log import OVERHEAD, KeptLog
from muster.controller.log_keeping.cluster_writer import KEPT_LOGS
from muster.controller.log_keeping.sink import LogSink
from muster.kube.backoff import backoff
from muster.kube.client import Client, Page
from muster.kube.errors import KubeError

log = logging.getLogger(__name__)
_A = TypeVar("_A")
_T = TypeVar("_T")

MOST_WAITING = 64 * 2**20  # bytes
MOST_HELD = 32 * 2**20  # bytes of KeptLogs, as they are compressed
AT_ONCE = 16  # logs in one call, or KeptLogs in one page


class Forwarder:
    def __init__(self, sink: LogSink) -> None:
        self._sink = sink
        self._waiting = deque[ContainerLog]()
        self._waiting_bytes = 0
        self._held: list[KeptLog] = []
        self._has_work = asyncio.Event()
        self._idle = asyncio.Event()
        self._behind = True  # another leader may have left anything unsent

    def add(self, new: ContainerLog) -> bool:
        """False if too much waits. `until_behind` then asks for what the cluster still has."""
        if self._waiting_bytes > MOST_WAITING:
            self._behind = True
            return False
        self._waiting.append(new)
        self._waiting_bytes += OVERHEAD + len(new.text)
        self._has_work.set()
        return True

    async def run(self) -> NoReturn:
        while True:
            while logs := list(itertools.islice(self._waiting, AT_ONCE)):
                await _persist(self._sink.store_logs, logs)
                for _ in logs:
                    self._waiting_bytes -= OVERHEAD + len(self._waiting.popleft().text)
            self._has_work.clear()
            self._idle.set()
            await self._has_work.wait()

    async def until_behind(self) -> None:
        """Wait until the history may lack something, and takes logs again."""
        while not self._behind or self._waiting:
            self._idle.clear()
            await self._idle.wait()
        self._behind = False

    async def until_half_free(self) -> None:
        """Logs that can be read later leave the other half to those whose pods are going."""
        while self._waiting_bytes > MOST_WAITING / 2:
            self._idle.clear()
            await self._idle.wait()

    async def final_logs(self, pod_uids: Collection[str]) -> set[RunId]:
        """Empty if the history cannot say: the pods may be gone by the time that it can."""
        with contextlib.suppress(Exception):
            return await self._sink.final_logs(pod_uids)
        return set()

    async def hold_kept_logs(self, client: Client) -> None:
        """Copy them, since they go with their jobs, which do not wait for the history."""
        room = MOST_HELD
        with contextlib.suppress(KubeError):  # `send_kept_logs` lists them again
            async for page in _kept_logs(client):
                for kept in page.items or ():
                    if (room := room - OVERHEAD - len(kept.data)) < 0:
                        return
                    self._held.append(kept)

    async def send_kept_logs(self, client: Client) -> None:
        """Those that are held, and then whichever others the cluster has."""
        while self._held:
            await _persist(self._send_missing, [self._held.pop()])
        await _persist(self._send_listed, client)

    async def _send_listed(self, client: Client) -> None:
        async for page in _kept_logs(client):
            await self._send_missing(page.items or ())

    async def _send_missing(self, kept_logs: Iterable[KeptLog]) -> None:
        for kept in kept_logs:
            logs = kept.logs()
            stored = await self._sink.final_logs({each.pod_uid for each in logs})
            if missing := [each for each in logs if each.id not in stored]:
                await self._sink.store_logs(missing)


def _kept_logs(client: Client) -> AsyncIterator[Page[KeptLog]]:
    return client.pages(KEPT_LOGS, KeptLog, query={"limit": str(AT_ONCE)})


async def _persist(call: Callable[[_A], Awaitable[_T]], argument: _A) -> _T:
    failures = 0
    while True:
        try:
            return await call(argument)
        except Exception as error:
            failures += 1
            if failures.bit_count() == 1:
                log.warning("logs wait for the history (try %d): %s", failures, error)
        await asyncio.sleep(backoff(failures))
