"""Reading one run's log to its end, while its pod is being deleted or after it has ended.

A kubelet deletes a log soon after the container of a deleted pod has stopped, whatever finalizers
the pod has. A stream that is open by then still gets the last line.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable

from msgspec.structs import replace

from muster.api.logs.container_log import ContainerLog
from muster.controller.log_keeping.pod_logs import PodLogs
from muster.controller.log_keeping.reader import ANSWERS_WITHIN, POLL_EVERY, LogReader, Result
from muster.integrations.workload.container_runs import Run

AFTER_DELETION = 10.0  # seconds for the last lines of a pod that is gone
MOST_FAILURES = 4  # of reading a run that has ended


class Capture:
    def __init__(self, pod: PodLogs, run: Run) -> None:
        self.pod = pod
        self._run = run
        self._listed = True  # whether the pod's status still has this run
        self._ended_at = time.time()  # or else when it was last seen running
        self._changed = asyncio.Event()

    def on_pod_change(self) -> None:
        latest = next((run for run in self.pod.runs() if run.log.id == self._run.log.id), None)
        self._listed = latest is not None
        if latest and self._run.ended:  # how it ended does not change if its pod is deleted later
            self._run = self._run._replace(previous=latest.previous)
        else:
            self._run, self._ended_at = latest or self._run, time.time()
        self._changed.set()

    async def read(
        self, reader: LogReader, most: Callable[[], int], on_open: Callable[[], None]
    ) -> ContainerLog:
        """Until the run has ended, or its pod turns out to stay."""
        final, failures, result = False, 0, Result.FAILED
        while self._listed and self.pod.gone_at is None and not self.pod.node_lost:
            self._changed.clear()
            run, follow_while = self._run, None if self._run.ended else self._goes_on
            result, followed = await reader.read(self.pod, run, most(), on_open, follow_while)
            if result is Result.READ:
                final = followed or run.ended
            failures = failures + 1 if result is Result.FAILED else 0
            # A broken stream can look complete, so the last read starts after the run has ended.
            if result is Result.MISSING or (run.ended and failures in (0, MOST_FAILURES)):
                break
            if not (self._run.ended or self._goes_on()):
                break
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_EVERY * min(failures + 1, 10)):
                    await self._changed.wait()
        log = self._run.log
        read = self.pod.tails.get(log.id, log)
        # The kubelet may have removed the log before the informer has heard of the run's end.
        is_removed = result is Result.MISSING and self.pod.is_going
        is_over = self._run.ended or is_removed or self.pod.gone_at is not None
        return replace(log, text=read.text, cut=read.cut, final=final and is_over)

    def _goes_on(self) -> bool:
        pod, now = self.pod, time.time()
        if pod.node_lost:
            return False
        if pod.gone_at is not None:
            return now < pod.gone_at + AFTER_DELETION
        if self._run.ended:
            return now < self._ended_at + ANSWERS_WITHIN
        return pod.is_going or now < pod.expected_until
