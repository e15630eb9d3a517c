"""Sharing workers among namespaces, so that none waits for another's work to end.

A namespace that is alone may have every worker. Its writes may then hang in a slow webhook, and
cannot be taken back. So a namespace with less than an equal share does not wait for a worker to
come free: it gets a spare one. Otherwise namespaces take turns, whatever their backlogs.
"""

import asyncio
import contextlib
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Callable, Hashable
from typing import Generic, TypeVar

SPARE = 128  # workers; they bound the load on the API server however many namespaces have work
T = TypeVar("T", bound=Hashable)


class FairQueue(Generic[T]):
    """Items that wait for a worker. Within a namespace the oldest goes first."""

    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._waiting: OrderedDict[str, OrderedDict[T, None]] = OrderedDict()  # in order of turn
        self._namespaces: dict[T, str] = {}  # of the items that wait
        self._running = Counter[str]()
        self._busy = 0

    def __len__(self) -> int:
        return len(self._namespaces)

    def __contains__(self, item: T) -> bool:
        return item in self._namespaces

    def has_waiting(self, namespace: str) -> bool:
        return namespace in self._waiting

    def add(self, item: T, namespace: str) -> None:
        """An item that is already waiting keeps its place."""
        if item not in self._namespaces:
            self._namespaces[item] = namespace
            self._waiting.setdefault(namespace, OrderedDict())[item] = None

    def discard(self, item: T) -> None:
        if (namespace := self._namespaces.pop(item, None)) is not None:
            del self._waiting[namespace][item]
            if not self._waiting[namespace]:
                del self._waiting[namespace]

    def take(self, ready: Callable[[str], bool] = lambda namespace: True) -> tuple[T, str] | None:
        """The next item that may start, with its namespace.

        It occupies a worker until `release`.
        """
        if (namespace := self._next(ready)) is None:
            return None
        self._waiting.move_to_end(namespace)
        self.discard(item := next(iter(self._waiting[namespace])))
        self._running[namespace] += 1
        self._busy += 1
        return item, namespace

    def release(self, namespace: str) -> None:
        self._busy -= 1
        self._running[namespace] -= 1
        if not self._running[namespace]:
            del self._running[namespace]

    def _next(self, ready: Callable[[str], bool]) -> str | None:
        if not self._waiting or self._busy >= self._workers + SPARE:
            return None
        served = sum(namespace not in self._waiting for namespace in self._running)
        share = max(self._workers // (len(self._waiting) + served), 1)
        for namespace in self._waiting:
            if self._running[namespace] < share and ready(namespace):
                return namespace
        return next(filter(ready, self._waiting), None) if self._busy < self._workers else None


class FairSemaphore:
    """A semaphore whose slots are shared among namespaces by the same rule."""

    def __init__(self, slots: int) -> None:
        self._queue = FairQueue[asyncio.Event](slots)

    @contextlib.asynccontextmanager
    async def hold(self, namespace: str) -> AsyncIterator[None]:
        self._queue.add(turn := asyncio.Event(), namespace)
        try:
            self._hand_out()
            await turn.wait()
            yield
        finally:
            if turn.is_set():
                self._queue.release(namespace)
            self._queue.discard(turn)
            self._hand_out()

    def _hand_out(self) -> None:
        while taken := self._queue.take():
            taken[0].set()
