"""The keeping of logs as a whole: the keeper, and the reading that is done in the background."""

import asyncio
import logging
import time
from collections.abc import Iterable
from typing import NoReturn

from muster.api.logs.container_log import KEPT_PER_RUN, RunId
from muster.api.logs.kept_log import KeptLog
from muster.controller.log_keeping.forwarder import Forwarder
from muster.controller.log_keeping.keeper import LogKeeper
from muster.controller.log_keeping.pod_logs import PodLogs
from muster.controller.log_keeping.reader import LogReader
from muster.controller.log_keeping.sink import LogSink
from muster.controller.state.manager import Manager
from muster.integrations.workload.container_runs import Run

log = logging.getLogger(__name__)

READS_A_SECOND = 5  # in each of the loops here
REFRESH_EVERY = 10.0  # seconds, or as much longer as it takes to read every running container
MOST_IN_TAILS = 32 * 2**20  # bytes
CATCH_UP_WITH = 24 * 3600.0  # seconds; older logs may have been deleted from etcd to make room
PODS_AT_ONCE = 200  # that the history is asked about


class LogKeeping:
    def __init__(self, manager: Manager, sink: LogSink | None) -> None:
        self._client = manager.client
        self._has_kept_logs = KeptLog not in manager.informers.unmanaged_kinds
        self._history = Forwarder(sink) if sink else None
        self._keeper = LogKeeper(manager, self._history)
        self._reader = LogReader(manager.client, manager.informers)  # no deletion waits for it
        self._refreshing: set[RunId] = set()  # so that reads do not pile up while kubelets hang
        manager.hold_for_logs = self._keeper.hold

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keeper.run())
            if self._has_kept_logs or self._history:
                tasks.create_task(self._refresh_tails())
            if self._history:
                tasks.create_task(self._history.run())
                tasks.create_task(self._catch_up_history(self._history))
            await self._check_recent_failures()

    async def _check_recent_failures(self) -> None:
        since = time.time() - CATCH_UP_WITH
        recent = (pod for pod in self._keeper.pods.values() if _failed_at(pod) > since)
        await self._check(sorted(recent, key=_failed_at, reverse=True))

    async def _refresh_tails(self) -> NoReturn:
        """Hold the end of each running container's log in memory, in case its node is lost."""
        async with asyncio.TaskGroup() as reads:
            while True:
                await asyncio.sleep(REFRESH_EVERY)
                pods = (pod for pod in self._keeper.pods.values() if pod.pod.live)
                running = [(pod, run) for pod in pods for run in pod.runs() if not run.ended]
                most = min(KEPT_PER_RUN, MOST_IN_TAILS // max(len(running), 1))
                for pod, run in running:
                    if not (pod.is_going or run.log.id in self._refreshing) and run in pod.runs():
                        self._refreshing.add(run.log.id)
                        reads.create_task(self._refresh_tail(pod, run, most))
                        await asyncio.sleep(1 / READS_A_SECOND)

    async def _refresh_tail(self, pod: PodLogs, run: Run, most: int) -> None:
        try:
            await self._reader.read(pod, run, most)
        except Exception:  # a log is never worth stopping the controller for
            log.exception("cannot read the log of pod %s", run.log.pod)
        self._refreshing.remove(run.log.id)

    async def _catch_up_history(self, history: Forwarder) -> NoReturn:
        while True:
            await history.until_behind()
            if self._has_kept_logs:
                await history.hold_kept_logs(self._client)
            pods = [pod for pod in self._keeper.pods.values() if any(r.ended for r in pod.runs())]
            pods.sort(key=_ended_at, reverse=True)  # the history is likeliest to lack the latest
            for start in range(0, len(pods), PODS_AT_ONCE):
                some = pods[start : start + PODS_AT_ONCE]
                stored = await history.final_logs([pod.blank.pod_uid for pod in some])
                for pod in some:
                    pod.in_history |= {run.log.id for run in pod.runs()} & stored
                for pod in filter(_history_lacks, some):
                    await history.until_half_free()
                    await self._check([pod])
            if self._has_kept_logs:  # last, or their short copies would count as the whole logs
                await history.send_kept_logs(self._client)

    async def _check(self, pods: Iterable[PodLogs]) -> None:
        for pod in pods:
            if self._keeper.check(pod):
                await asyncio.sleep(1 / READS_A_SECOND)


def _failed_at(pod: PodLogs) -> float:
    ends = (run.log.ended_at or time.time() for run in pod.runs() if run.log.failed)
    return max(ends, default=0.0)


def _ended_at(pod: PodLogs) -> float:
    return max(run.log.ended_at or 0.0 for run in pod.runs())


def _history_lacks(pod: PodLogs) -> bool:
    return any(run.ended and run.log.id not in pod.in_history for run in pod.runs())
