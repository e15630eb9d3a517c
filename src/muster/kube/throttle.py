"""Slowing down low-priority writes while urgent ones need the API server.

The pause after a write is a multiple of how long it took, so a quick server holds back next to
nothing. A namespace's writes yield only to its own urgent writes, since a webhook may be slow for
that namespace alone. Writes of cluster-scoped objects, whose namespace is empty, yield to all.
"""

import asyncio
import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

IDLE_PER_WRITE = 5  # the pause, as a multiple of the write's duration
LONGEST_PAUSE = 1.0  # so that nothing waits for ever
BUSY_WRITES = 3  # this many urgent writes at once make a namespace busy
BUSY_FOR = 1.0  # seconds for which it stays busy, since writes come in waves


@dataclass(slots=True)
class _Load:
    urgent: int = 0
    wanted_until: float = -math.inf
    busy_until: float = -math.inf

    def end_write(self, began: float, now: float) -> None:
        self.wanted_until = max(self.wanted_until, now + _pause(now - began))
        if self.urgent >= BUSY_WRITES:
            self.busy_until = now + BUSY_FOR
        self.urgent -= 1

    def busy(self, now: float) -> bool:
        return self.urgent >= BUSY_WRITES or now < self.busy_until

    def wanted(self, now: float) -> bool:
        return self.urgent > 0 or now < self.wanted_until or self.busy(now)


class Throttle:
    def __init__(self) -> None:
        self._loads: dict[str, _Load] = {}  # by namespace

    @contextlib.contextmanager
    def urgent_write(self, namespace: str) -> Iterator[None]:
        """Wrap each write that a user is waiting for in this."""
        began = _now()
        if namespace not in self._loads:
            self._loads = {name: load for name, load in self._loads.items() if load.wanted(began)}
        loads = [self._loads.setdefault(name, _Load()) for name in {namespace, ""}]
        for load in loads:
            load.urgent += 1
        try:
            yield
        finally:
            for load in loads:
                load.end_write(began, _now())

    def busy(self, namespace: str) -> bool:
        """Whether urgent writes come faster than they are answered."""
        load = self._loads.get(namespace)
        return load is not None and load.busy(_now())

    def pause_after(self, namespace: str, took: float) -> float:
        """The seconds to pause after a low-priority write. 0 unless urgent writes are about."""
        load = self._loads.get(namespace)
        return _pause(took) if load and load.wanted(_now()) else 0.0


def _pause(took: float) -> float:
    return min(took * IDLE_PER_WRITE, LONGEST_PAUSE)


def _now() -> float:
    return asyncio.get_running_loop().time()
