"""Counting what has happened in one term, by queue."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Container

from muster.core import steps
from muster.core.amounts import ONE, is_gpu
from muster.core.gang import Cause
from muster.core.life.state import Life
from muster.core.record import Record

# Kueue's, and then on to four days.
WAIT_BUCKETS = (1.0, *(2.5 * 2**power for power in range(18)))


class Meter:
    def __init__(self) -> None:
        self.waits = [0] * (len(WAIT_BUCKETS) + 1)  # admissions, by bucket
        self.waited = 0.0
        self.finished = 0
        self.evicted = Counter[Cause]()
        self.preempted = Counter[Cause]()  # for this queue's gangs
        self._gpus = 0
        self._gpu_seconds = self._since = 0.0

    def gpu_hours(self, now: float) -> float:
        return self._gpu_seconds_at(now) / ONE / 3600

    def add_gpus(self, amount: int, now: float) -> None:
        self._gpu_seconds, self._since = self._gpu_seconds_at(now), now
        self._gpus += amount

    @property
    def in_use(self) -> bool:
        return self._gpus != 0

    def _gpu_seconds_at(self, now: float) -> float:
        return self._gpu_seconds + self._gpus * max(now - self._since, 0)


class Meters:
    def __init__(self, clock: Callable[[], float]) -> None:
        self.restarts = Counter({"program": 0, "machine": 0})
        self._clock = clock
        self._queues: dict[str, Meter] = {}

    def of(self, queue: str) -> Meter:
        return self._queues.get(queue) or self._queues.setdefault(queue, Meter())

    def keep(self, queues: Container[str]) -> None:
        self._queues = {name: m for name, m in self._queues.items() if name in queues or m.in_use}

    def weigh(self, record: Record, sign: int, now: float) -> None:
        """A record has come (+1) or gone (-1)."""
        if record.admission and record.charged:
            usage = record.admission.usage(record.gang).items()
            if gpus := sum(amount for slot, amount in usage if is_gpu(slot.resource)):
                self.of(record.admission.queue).add_gpus(sign * gpus, now)

    def count(self, step: steps.Step, record: Record, preempting_queue: str) -> None:
        """A step has been written. The record is from before it."""
        match step:
            case steps.Admit(admission) if record.admission is None:
                meter, wait = self.of(admission.queue), max(self._clock() - record.waits_since, 0)
                meter.waits[bisect_left(WAIT_BUCKETS, wait)] += 1
                meter.waited += wait
            case steps.Evict(eviction) if record.admission:
                self.of(record.admission.queue).evicted[eviction.cause] += 1
                if preempting_queue:
                    self.of(preempting_queue).preempted[eviction.cause] += 1
            case steps.Finish() if record.admission:
                self.of(record.admission.queue).finished += 1

    def count_restarts(self, before: Life, after: Life) -> None:
        self.restarts["program"] += max(after.retries - before.retries, 0)
        self.restarts["machine"] += max(after.disruptions - before.disruptions, 0)
