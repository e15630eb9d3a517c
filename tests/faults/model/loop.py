"""An event loop on which no time is spent waiting, and on which a process can be frozen."""

import asyncio
import contextlib
import contextvars
import heapq
import itertools
import time
from unittest import mock

EPOCH = 1_900_000_000
TURN = 1e-5  # what each turn costs, so that a loop which spins still reaches its deadline

# Whose callback this is: something with `frozen_until`. Tasks inherit it.
process = contextvars.ContextVar("process", default=None)


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0.0
        self._timers = []
        self._serial = itertools.count()  # ties are broken by age, and so alike in every run

    def time(self):
        return self._now

    @contextlib.contextmanager
    def as_the_clock(self):
        with mock.patch.multiple(
            time,
            time=lambda: EPOCH + self._now,
            monotonic=self.time,
            clock_gettime=lambda _: self._now,
        ):
            yield

    def call_at(self, when, callback, *args, context=None):
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._serial), timer))
        return timer

    def run_in_executor(self, executor, function, *args):
        async def in_a_moment():
            await asyncio.sleep(0.01)
            return function(*args)

        return self.create_task(in_a_moment())

    def _run_once(self):
        timers, ready = self._timers, self._ready
        self._now = self._now + TURN if ready else max(self._now, timers[0][0])
        while timers and (timers[0][0] <= self._now or timers[0][2].cancelled()):
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            handle = ready.popleft()
            if handle.cancelled():
                continue
            owner = handle._context.get(process)
            if owner and owner.frozen_until > self._now:
                heapq.heappush(timers, (owner.frozen_until, next(self._serial), handle))
            else:
                handle._run()

    def _write_to_self(self):
        """There is no other thread to be woken by."""
