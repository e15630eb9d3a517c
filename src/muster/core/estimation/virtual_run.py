"""A scheduler on a virtual clock, whose decisions take effect at once."""

import heapq
import math
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import NamedTuple

from muster.core.cache.cache import AdmittedWorkload
from muster.core.model.gang import Gang
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo


class EventKind(Enum):
    STARTED = auto()
    ENDED = auto()
    PREEMPTED = auto()
    LOST_NODE = auto()


class Event(NamedTuple):
    kind: EventKind
    workload: AdmittedWorkload


class VirtualRun:
    def __init__(
        self,
        scheduler: Scheduler,
        now: float,
        lasts: Callable[[Gang], float | None],
        laxity: float = 0,
    ) -> None:
        """`lasts` says how long a gang that starts now will run; None if for ever.

        The scheduler's timers may fire late by `laxity` times the time that has passed, so that
        simulating years costs little more than days. Gangs still end on time.
        """
        self.scheduler = scheduler
        self.now = now
        self._lasts = lasts
        self._began = now
        self._laxity = laxity
        self._ends: dict[str, float] = {}
        self._end_times: list[tuple[float, str]] = []

    def expect_end(self, uid: str, at: float) -> None:
        self._ends[uid] = at
        heapq.heappush(self._end_times, (at, uid))

    def next_end(self) -> float:
        while self._end_times and self._ends.get(self._end_times[0][1]) != self._end_times[0][0]:
            heapq.heappop(self._end_times)
        return self._end_times[0][0] if self._end_times else math.inf

    def run_to(self, time: float) -> Iterator[Event]:
        """Advance the clock to `time`. While an event is yielded, `now` is that event's time."""
        while (due := min(self.next_end(), self._next_timer())) <= time:
            self.now = max(self.now, due)
            while self.next_end() <= self.now:
                yield Event(EventKind.ENDED, self._remove(self._end_times[0][1]))
            yield from self.decide()
        self.now = time

    def decide(self) -> Iterator[Event]:
        for uid in self.scheduler.schedule(self.now):
            yield from self._carry_out(uid)

    def _next_timer(self) -> float:
        due = self.scheduler.due_at()
        soonest = self.now + (self.now - self._began) * self._laxity
        return max(due, soonest) if due > self.now else due

    def _carry_out(self, uid: str) -> Iterator[Event]:
        scheduler = self.scheduler
        if (admitted := scheduler.cache.workloads.get(uid)) is None:
            return
        gang = admitted.gang
        if (admission := scheduler.assumed_admission(uid)) and admission.awaits_checks:
            scheduler.upsert(WorkloadInfo(gang, reserved_quota=admission))  # with no check left
        elif admission:
            info = WorkloadInfo(gang, admission=admission, admitted_at=admitted.admitted_at)
            scheduler.upsert(info)
            if admitted.admitted_at == self.now and uid not in self._ends:
                lasts = self._lasts(gang)
                self.expect_end(uid, math.inf if lasts is None else self.now + lasts)
                yield Event(EventKind.STARTED, admitted)
        elif (eviction := scheduler.eviction(uid)) or scheduler.lost_nodes(uid) is not None:
            self._remove(uid)
            preemptor = eviction and eviction.preemptor
            requeued = gang.after_preemption_by(preemptor) if preemptor else gang
            scheduler.upsert(WorkloadInfo(requeued))
            yield Event(EventKind.PREEMPTED if eviction else EventKind.LOST_NODE, admitted)

    def _remove(self, uid: str) -> AdmittedWorkload:
        cache = self.scheduler.cache
        admitted = cache.workloads[uid]
        self._ends.pop(uid, None)
        self.scheduler.remove(uid)
        cache.cluster.end_pods(admitted.gang.job)
        return admitted
