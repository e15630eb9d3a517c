"""Sending logs to a history, which may be slow or down for any time."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from typing import NoReturn, TypeVar

from muster.api.logs.container_log import ContainerLog, RunId
from muster.api.logs.kept_log import OVERHEAD, KeptLog
from muster.controller.log_keeping.cluster_writer import KEPT_LOGS
from muster.controller.log_keeping.sink import LogSink
from muster.kube.backoff import backoff
from muster.kube.client import Client

log = logging.getLogger(__name__)
_A = TypeVar("_A")
_T = TypeVar("_T")

MOST_WAITING = 64 * 2**20  # bytes
AT_ONCE = 16  # logs in one call, or KeptLogs in one page


class Forwarder:
    def __init__(self, sink: LogSink) -> None:
        self._sink = sink
        self._waiting = deque[ContainerLog]()
        self._waiting_bytes = 0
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

    async def final_logs(self, pod_uids: Collection[str]) -> set[RunId]:
        return await _persist(self._sink.final_logs, pod_uids)

    async def send_kept_logs(self, client: Client) -> None:
        await _persist(self._send_kept_logs, client)

    async def _send_kept_logs(self, client: Client) -> None:
        async for page in client.pages(KEPT_LOGS, KeptLog, query={"limit": str(AT_ONCE)}):
            for kept in page.items or ():
                logs = kept.logs()
                stored = await self._sink.final_logs({each.pod_uid for each in logs})
                if missing := [each for each in logs if each.id not in stored]:
                    await self._sink.store_logs(missing)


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
