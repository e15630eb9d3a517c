"""How much of the API server's time goes to writes that can wait.

It goes by how long the server takes to answer, so a quick one holds back next to nothing.
"""

import asyncio
import contextlib
import math
from collections.abc import Iterator

IDLE_PER_WRITE = 5
LONGEST_PAUSE = 1.0  # so that nothing waits for ever
CROWD = 3  # urgent writes at once
BUSY_FOR = 1.0  # seconds after a crowd, since the writes of a busy spell come in waves


class Pace:
    def __init__(self) -> None:
        self._urgent = 0
        self._wanted_until = self._busy_until = -math.inf

    @contextlib.contextmanager
    def urgently(self) -> Iterator[None]:
        """Around each write that somebody is waiting for."""
        self._urgent += 1
        began = _now()
        try:
            yield
        finally:
            now = _now()
            self._wanted_until = max(self._wanted_until, now + _pause(now - began))
            if self._urgent >= CROWD:
                self._busy_until = now + BUSY_FOR
            self._urgent -= 1

    def busy(self) -> bool:
        """Whether urgent writes come faster than they are answered."""
        return self._urgent >= CROWD or _now() < self._busy_until

    def pause_after(self, took: float) -> float:
        """For a write that could wait. There is none unless urgent ones want the server too."""
        wanted = self._urgent or _now() < self._wanted_until or self.busy()
        return _pause(took) if wanted else 0.0


def _pause(took: float) -> float:
    return min(took * IDLE_PER_WRITE, LONGEST_PAUSE)


def _now() -> float:
    return asyncio.get_running_loop().time()
