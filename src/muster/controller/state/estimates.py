"""Recomputing the expected starts, in a small share of the controller's time."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NoReturn

from msgspec.structs import replace

from muster.core.estimation.estimate import Snapshot, estimate_starts, is_worthwhile
from muster.core.nomination.demand import domains_of
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import StartEstimate

log = logging.getLogger(__name__)

SHORTEST_PAUSE = 1.0
LONGEST_PAUSE = 60.0  # even if nothing changes, a gang may overrun its estimate
IDLE_PER_BUSY = 20  # the pause is this many times as long as the computation
MOST_PATHS = 64  # of a reservation's domains, which the dashboard marks


class StartEstimator:
    def __init__(self, scheduler: Scheduler, clock: Callable[[], float]) -> None:
        self.stale = True
        self.on_change: Callable[[str], None] = lambda uid: None
        self._scheduler = scheduler
        self._clock = clock
        self._starts: dict[str, StartEstimate] | None = None

    def estimate(self, uid: str) -> StartEstimate | None:
        """None until the first estimates have been computed."""
        if self._starts is None:
            return None
        estimate = self._starts.get(uid, StartEstimate())
        if reservation := self._scheduler.planner.reservations.of(uid):
            cache = self._scheduler.cache
            _, paths = domains_of(cache, reservation.gang, reservation.admission)
            shown = tuple(paths[:MOST_PATHS])
            return replace(estimate, reserved=True, domains=reservation.domains(cache), paths=shown)
        return estimate

    async def run(self, on_first: Callable[[], None]) -> NoReturn:
        while True:
            began, self.stale = time.monotonic(), False
            before, self._starts = self._starts, await self._estimate_all()
            if before is None:
                on_first()
            for uid, _ in (before or {}).items() ^ self._starts.items():
                self.on_change(uid)
            await asyncio.sleep(max((time.monotonic() - began) * IDLE_PER_BUSY, SHORTEST_PAUSE))
            while not self.stale and time.monotonic() < began + LONGEST_PAUSE:  # noqa: ASYNC110
                await asyncio.sleep(SHORTEST_PAUSE)

    async def _estimate_all(self) -> dict[str, StartEstimate]:
        if not is_worthwhile(self._scheduler):
            return {}
        snapshot = Snapshot.of(self._scheduler, self._clock())
        try:
            starts = await asyncio.to_thread(estimate_starts, snapshot)
        except Exception:  # it works on a copy, so nothing else is harmed
            log.exception("cannot estimate when jobs will start")
            return {}
        return {uid: each for uid, each in starts.items() if each.start != snapshot.now}
