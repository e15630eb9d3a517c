"""How much of the API server's time goes to writes that can wait."""

import asyncio
import contextlib
import math
from collections.abc import Iterator

CROWD = 3  # urgent writes at once, which shows that they come faster than they are answered
BUSY_FOR = 1.0  # seconds after a crowd, since the writes of a busy spell come in waves
IDLE_PER_WRITE = 5
LONGEST_PAUSE = 1.0  # so that nothing waits for ever


class Pace:
    def __init__(self) -> None:
        self._urgent = 0
        self._busy_until = -math.inf

    @contextlib.contextmanager
    def urgently(self) -> Iterator[None]:
        """Around each write that somebody is waiting for."""
        self._urgent += 1
        try:
            yield
        finally:
            if self._urgent >= CROWD:
                self._busy_until = asyncio.get_running_loop().time() + BUSY_FOR
            self._urgent -= 1

    def busy(self) -> bool:
        return self._urgent >= CROWD or asyncio.get_running_loop().time() < self._busy_until

    def pause_after(self, took: float) -> float:
        """For a write that could wait. The slower the server answers, the fewer of them it gets."""
        return min(took * IDLE_PER_WRITE, LONGEST_PAUSE) if self.busy() else 0.0
