"""Running the scheduler whenever something has changed, or one of its timers is due."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable
from typing import NoReturn

from muster.controller.state.workloads import WorkloadSync


class SchedulingLoop:
    def __init__(self, workloads: WorkloadSync) -> None:
        # Both are called with a Workload's UID.
        self.on_decision: Callable[[str], None] = lambda uid: None
        self.on_reason: Callable[[str], None] = lambda uid: None
        self.on_sample: Callable[[], None] = lambda: None  # of the local queues' usage
        self._workloads = workloads
        self._requested = asyncio.Event()
        self._started = False
        self._failure: Exception | None = None

    def request(self) -> None:
        self._requested.set()

    def start(self) -> None:
        """Until this is called, `schedule` takes in changes and admits nothing."""
        self._started = True
        self.schedule()

    async def run(self) -> NoReturn:
        while True:
            self._requested.clear()
            self.schedule()
            wait = self._workloads.due_at() - time.time()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if wait == math.inf else max(wait, 0.001)):
                    await self._requested.wait()

    def schedule(self) -> None:
        """A failure may leave the cache half changed, so it ends the session, whoever meets it."""
        if self._failure:
            raise self._failure
        try:
            self._sync_and_schedule()
        except Exception as error:
            self._failure = error
            self._requested.set()
            raise

    def _sync_and_schedule(self) -> None:
        scheduler = self._workloads.scheduler
        self._workloads.sync()
        scheduler.cache.cluster.sync()
        if not self._started:
            return
        began, sampled_at = time.monotonic(), scheduler.cache.past_usage.sampled_at
        decided = scheduler.schedule(time.time())
        if (admitted := any(map(self._is_newly_admitted, decided))) or scheduler.tried:
            self._workloads.recorder.count_attempt(time.monotonic() - began, admitted=admitted)
        if scheduler.cache.past_usage.sampled_at != sampled_at:
            self.on_sample()
        for uid in decided:
            self.on_decision(uid)
        for uid in scheduler.take_reason_changes():
            self.on_reason(uid)

    def _is_newly_admitted(self, uid: str) -> bool:
        """A running gang gets an assumed admission too, when it is moved or resized."""
        assumed = self._workloads.scheduler.assumed_admission(uid)
        return assumed is not None and self._workloads.infos[uid].admission is None
