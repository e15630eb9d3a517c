"""How much of the API server's time goes to writes that can wait.

It goes by how long the server takes to answer, so a quick one holds back next to nothing. A
namespace's writes give way only to its own, since a webhook may be slow for that namespace alone.
Those of cluster-scoped objects, whose namespace is empty, give way to everybody's.
"""

import asyncio
import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass

IDLE_PER_WRITE = 5
LONGEST_PAUSE = 1.0  # so that nothing waits for ever
BUSY_WRITES = 3  # urgent writes at once
BUSY_FOR = 1.0  # seconds after a crowd, since the writes of a busy spell come in waves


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
        """Around each write that somebody is waiting for."""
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
        """For a write that could wait. There is none unless urgent ones want the server too."""
        load = self._loads.get(namespace)
        return _pause(took) if load and load.wanted(_now()) else 0.0


def _pause(took: float) -> float:
    return min(took * IDLE_PER_WRITE, LONGEST_PAUSE)


def _now() -> float:
    return asyncio.get_running_loop().time()
