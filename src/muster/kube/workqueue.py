"""A queue of keys to reconcile, like client-go's workqueue.

A key is never dropped, and never worked on twice at once. Adding it while it waits changes nothing.
Adding it while it is being worked on makes it run again afterwards, since the worker may have read
the state before the change.

Low-priority work, such as refreshing a status, runs only when no other work of its namespace waits,
and with the pauses that the `Throttle` asks for. Namespaces share the workers by the rule of
`FairQueue`.
"""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence, Sized
from typing import Generic, NoReturn, TypeVar

from muster.kube.backoff import backoff
from muster.kube.errors import Conflict, KubeError
from muster.kube.fairqueue import FairQueue
from muster.kube.throttle import Throttle

log = logging.getLogger(__name__)
K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    def __init__(
        self,
        *,
        workers: int,
        low_priority_workers: int = 1,
        throttle: Throttle | None = None,
        namespace_of: Callable[[K], str] = lambda key: "",
    ) -> None:
        self.errors = 0
        self._workers = workers
        self._throttle = throttle or Throttle()
        self._namespace_of = namespace_of
        self._urgent = FairQueue[K](workers)
        self._low_priority = FairQueue[K](low_priority_workers)
        self._running: dict[K, str] = {}  # with its namespace
        self._running_in = Counter[str]()  # by namespace, of both priorities
        self._running_low_priority: set[K] = set()
        self._dirty: dict[K, bool] = {}  # added while running; True if only at low priority
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._urgent_timers: set[K] = set()
        self._failures: dict[K, int] = {}
        self._changed = asyncio.Event()

    def __len__(self) -> int:
        return len(self._urgent) + len(self._low_priority) + len(self._running)

    def add(self, key: K, *, low_priority: bool = False) -> None:
        if key in self._running:
            self._dirty[key] = low_priority and self._dirty.get(key, True)
        elif key not in self._urgent:
            if not low_priority:
                self._low_priority.discard(key)
            (self._low_priority if low_priority else self._urgent).add(key, self._namespace_of(key))
        self._changed.set()

    def add_after(self, key: K, delay: float, *, low_priority: bool = False) -> None:
        """Add the key after `delay`. Only a key's earliest timer is kept; its run sets the next."""
        loop = asyncio.get_running_loop()
        if not low_priority:
            self._urgent_timers.add(key)
        if timer := self._timers.get(key):
            if timer.when() <= loop.time() + delay:
                return
            timer.cancel()
        self._timers[key] = loop.call_later(delay, self._on_timer, key)

    def mark_read(self, key: K) -> None:
        """The running work is about to read the state, so earlier adds need no run of their own."""
        self._dirty.pop(key, None)

    def is_low_priority(self, key: K) -> bool:
        """Whether the work that is running for this key was started at low priority."""
        return key in self._running_low_priority

    def cancel_timer(self, key: K) -> None:
        """A key that is waiting to be tried again keeps its timer."""
        if key in self._timers and (key in self._running or key not in self._failures):
            self._timers.pop(key).cancel()
            self._urgent_timers.discard(key)

    async def run(self, work: Callable[[K], Awaitable[None]]) -> NoReturn:
        """Call `work` for each key. A key whose work raises is tried again, for ever.

        If this is cancelled, every key that was running or had a timer waits for the next `run`.
        """
        try:
            async with asyncio.TaskGroup() as tasks:
                while True:
                    self._changed.clear()
                    while taken := self._take():
                        key, namespace = taken
                        self._running[key] = namespace
                        self._running_in[namespace] += 1
                        tasks.create_task(self._attempt(work, key))
                    await self._changed.wait()
        finally:
            for key in list(self._running):  # cancelled before their first step
                self.add(key, low_priority=key in self._running_low_priority)
                self._finish(key)
            for key in list(self._timers):
                self._on_timer(key)

    def _take(self) -> tuple[K, str] | None:
        if taken := self._urgent.take(self._has_room):
            return taken
        if taken := self._low_priority.take(self._has_room_for_low_priority):
            self._running_low_priority.add(taken[0])
        return taken

    def _has_room(self, namespace: str) -> bool:
        return self._running_in[namespace] < self._workers

    def _has_room_for_low_priority(self, namespace: str) -> bool:
        return self._has_room(namespace) and not self._urgent.has_waiting(namespace)

    def _on_timer(self, key: K) -> None:
        self._timers.pop(key).cancel()
        self.add(key, low_priority=key not in self._urgent_timers)
        self._urgent_timers.discard(key)

    async def _attempt(self, work: Callable[[K], Awaitable[None]], key: K) -> None:
        loop = asyncio.get_running_loop()
        began = loop.time()
        try:
            await work(key)
        except Exception as error:
            self._report(key, error, self._retry(key))
        except asyncio.CancelledError:  # not only at a stop: the work may await a cancelled task
            self._retry(key)
            raise
        else:
            self._failures.pop(key, None)
        finally:
            self._finish(key, took=loop.time() - began)

    def _retry(self, key: K) -> int:
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        self.add_after(key, backoff(failures), low_priority=key in self._running_low_priority)
        return failures

    def _finish(self, key: K, took: float = 0.0) -> None:
        namespace = self._running.pop(key)
        self._running_in[namespace] -= 1
        if not self._running_in[namespace]:
            del self._running_in[namespace]
        if not self.is_low_priority(key):
            self._urgent.release(namespace)
        elif pause := self._throttle.pause_after(namespace, took):
            # The worker pauses and not the key, which may become urgent meanwhile.
            asyncio.get_running_loop().call_later(pause, self._resume, namespace)
        else:
            self._resume(namespace)
        self._running_low_priority.discard(key)
        if key in self._dirty:
            self.add(key, low_priority=self._dirty.pop(key))
        self._changed.set()

    def _resume(self, namespace: str) -> None:
        self._low_priority.release(namespace)
        self._changed.set()

    def _report(self, key: K, error: Exception, failures: int) -> None:
        if isinstance(error, Conflict) and failures < 4:
            return  # somebody else wrote first, which is routine
        self.errors += 1
        if failures.bit_count() == 1:  # ever more rarely, so that an outage does not flood the log
            bug = not isinstance(error, KubeError)
            log.warning("%s failed (try %d): %s", key, failures, error, exc_info=bug)


async def drained(queues: Sequence[Sized], timeout: float) -> None:
    """Wait until these work queues are all empty at once, for `timeout` seconds at most."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            while any(map(len, queues)):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
