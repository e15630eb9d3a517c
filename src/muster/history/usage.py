"""What each attempt was charged, and the sums of that over a period."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from muster.api.errors import BadField
from muster.api.k8s.meta import moment, seconds
from muster.api.kueue.attempts import Attempt
from muster.core.model.causes import Cause
from muster.core.model.gpus import HOUR
from muster.history.records import (
    MOST_BUCKETS,
    GroupBy,
    JobRecord,
    Usage,
    UsagePoint,
    UsageQuery,
)

_RAN = {Cause.SUCCEEDED, Cause.CRASHED, Cause.OUT_OF_MEMORY}  # even if nobody saw its pods run
_NOT_LOST = {Cause.SUCCEEDED, Cause.CANCELLED, Cause.HELD, Cause.RESTARTED, Cause.UNKNOWN, None}


class Kind(StrEnum):
    """The fields of `Usage`."""

    USEFUL = "useful"
    STARTING = "starting"
    LOST = "lost"
    IDLE = "idle"


class Charge(NamedTuple):
    """A period in which one attempt held so many GPUs, and spent them in one way."""

    attempt: int
    cluster_queue: str
    namespace: str
    user_name: str
    kind: str  # a `Kind`
    gpus: float
    began_at: float
    ended_at: float | None  # None while it goes on


def charges_of(record: JobRecord) -> list[Charge]:
    job, charges = record.job, list[Charge]()
    for attempt in record.attempts:
        is_last = job.ended and attempt is record.attempts[-1]
        owner = attempt.queue or record.cluster_queue, job.namespace, job.user or ""
        if attempt.admitted_at:
            for kind, gpus, start, end in _periods(attempt, is_last=is_last):
                charges.append(Charge(attempt.number, *owner, kind, gpus, start, end))
    return charges


def _periods(
    attempt: Attempt, *, is_last: bool
) -> Iterator[tuple[str, float, float, float | None]]:
    admitted, ended = seconds(attempt.admitted_at), seconds(attempt.ended_at) or math.inf
    started = seconds(attempt.started_at) or (admitted if attempt.cause in _RAN else math.inf)
    stopped, resized = seconds(attempt.stopped_at) or ended, seconds(attempt.resized_at) or admitted
    # A job that is queued again at its time limit is one that saves its work.
    goes_on = attempt.cause is Cause.TIMED_OUT and not is_last
    running = Kind.USEFUL if goes_on or attempt.cause in _NOT_LOST else Kind.LOST
    edges = {admitted, started, resized, stopped, ended}
    for start, end in pairwise(sorted(edge for edge in edges if admitted <= edge <= ended)):
        kind = Kind.IDLE if start >= stopped else running if start >= started else Kind.STARTING
        # Of the sizes before its last, only the sum is known.
        before = start < resized
        gpus = attempt.gpu_seconds_until_resized / (resized - admitted) if before else attempt.gpus
        if gpus:
            yield kind.value, gpus, start, None if end == math.inf else end


def cut(start: float, end: float, width: int) -> Iterator[tuple[float, float, float]]:
    """Cut a period into buckets. Yields each bucket's start, and the ends of the part in it."""
    for index in range(int(start // width), math.ceil(end / width)):
        bucket = index * width
        yield bucket, max(start, bucket), min(end, bucket + width)


class Sums:
    """The answer to a query, as it is added up. With a `step`, it has a bucket for each."""

    def __init__(self, query: UsageQuery, now: float, step: int | None = None) -> None:
        self.since = max(seconds(query.since), 0.0)
        self.until = max(min(seconds(query.until) if query.until else now, now), self.since)
        self.step = step
        if step is not None and (step < 1 or (self.until - self.since) / step > MOST_BUCKETS):
            raise BadField(
                f"a step of {step} s gives more than {MOST_BUCKETS} buckets; "
                "ask for a longer step or a shorter period"
            )
        self._buckets = defaultdict[float, dict[str, dict[str, float]]](dict)
        # Whole buckets, as changes in the GPUs held, so that a long period costs no more.
        self._steps = defaultdict[float, dict[tuple[str, str], float]](lambda: defaultdict(float))

    def add(self, at: float, name: str, kind: str, gpu_seconds: float) -> None:
        bucket = self._buckets[self._bucket(at)]
        kinds = bucket.setdefault(name, {})
        kinds[kind] = kinds.get(kind, 0.0) + gpu_seconds

    def add_period(
        self, name: str, kind: str, gpus: float, start: float, end: float | None
    ) -> None:
        start, end = max(start, self.since), self.until if end is None else min(end, self.until)
        if start >= end:
            return
        first, last = self._bucket(start), self._bucket(end)
        if not self.step or first == last:
            self.add(start, name, kind, gpus * (end - start))
            return
        self.add(first, name, kind, gpus * (first + self.step - start))
        self.add(last, name, kind, gpus * (end - last))
        self._steps[first + self.step][name, kind] += gpus
        self._steps[last][name, kind] -= gpus

    def totals(self, bucket: float = 0) -> list[Usage]:
        rows = (
            Usage(name, **{kind: max(round(spent / HOUR, 6), 0.0) for kind, spent in kinds.items()})
            for name, kinds in self._buckets[bucket].items()
        )
        return sorted((row for row in rows if row.total), key=lambda row: (-row.total, row.name))

    def series(self) -> list[UsagePoint]:
        """Every bucket that overlaps the period, also an empty one."""
        points, held, step = [], defaultdict[tuple[str, str], float](float), self.step or 1
        for start, _, _ in cut(self.since, self.until, step):
            for key, change in self._steps.pop(start, {}).items():
                held[key] += change
            for (name, kind), gpus in held.items():
                self.add(start, name, kind, gpus * step)
            points.append(UsagePoint(moment(start), self.totals(start)))
        return points

    def _bucket(self, at: float) -> float:
        return at // self.step * self.step if self.step else 0


def usage_of(records: Iterable[JobRecord], query: UsageQuery, now: float) -> list[Usage]:
    return sum_records(records, query, Sums(query, now)).totals()


# The field of a `Charge`, and the column, by which each is grouped.
GROUPS = {GroupBy.QUEUE: "cluster_queue", GroupBy.USER: "user_name", GroupBy.NAMESPACE: "namespace"}


def sum_records(records: Iterable[JobRecord], query: UsageQuery, sums: Sums) -> Sums:
    for record in records:
        if query.namespaces is None or record.job.namespace in query.namespaces:
            for each in charges_of(record):
                name = getattr(each, GROUPS[query.by])
                sums.add_period(name, each.kind, each.gpus, each.began_at, each.ended_at)
    return sums
