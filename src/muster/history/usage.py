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
    resized = seconds(attempt.resized_at) or admitted
    edges = {edge for edge in (admitted, started, resized, ended) if admitted <= edge <= ended}
    for start, end in pairwise(sorted(edges)):
        if start >= started:
            # A job that is queued again at its time limit is one that saves its work.
            goes_on = attempt.cause is Cause.TIMED_OUT and not is_last
            kind = Kind.USEFUL if goes_on or attempt.cause in _NOT_LOST else Kind.LOST
        else:
            kind = Kind.IDLE if attempt.ended_at and started == math.inf else Kind.STARTING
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

    def add(self, at: float, name: str, kind: str, gpu_seconds: float) -> None:
        bucket = self._buckets[at // self.step * self.step if self.step else 0]
        kinds = bucket.setdefault(name, {})
        kinds[kind] = kinds.get(kind, 0.0) + gpu_seconds

    def add_period(
        self, name: str, kind: str, gpus: float, start: float, end: float | None
    ) -> None:
        start, end = max(start, self.since), self.until if end is None else min(end, self.until)
        if start < end:
            for _, first, last in cut(start, end, self.step) if self.step else [(0, start, end)]:
                self.add(first, name, kind, gpus * (last - first))

    def totals(self, bucket: float = 0) -> list[Usage]:
        rows = (
            Usage(name, **{kind: max(round(spent / HOUR, 6), 0.0) for kind, spent in kinds.items()})
            for name, kinds in self._buckets[bucket].items()
        )
        return sorted((row for row in rows if row.total), key=lambda row: (-row.total, row.name))

    def series(self) -> list[UsagePoint]:
        """Every bucket that overlaps the period, also an empty one."""
        starts = (start for start, _, _ in cut(self.since, self.until, self.step or 1))
        return [UsagePoint(moment(start), self.totals(start)) for start in starts]


def usage_of(records: Iterable[JobRecord], query: UsageQuery, now: float) -> list[Usage]:
    return _sum(records, query, Sums(query, now)).totals()


def series_of(
    records: Iterable[JobRecord], query: UsageQuery, step: int, now: float
) -> list[UsagePoint]:
    return _sum(records, query, Sums(query, now, step)).series()


# The field of a `Charge`, and the column, by which each is grouped.
GROUPS = {GroupBy.QUEUE: "cluster_queue", GroupBy.USER: "user_name", GroupBy.NAMESPACE: "namespace"}


def _sum(records: Iterable[JobRecord], query: UsageQuery, sums: Sums) -> Sums:
    for record in records:
        if query.namespaces is None or record.job.namespace in query.namespaces:
            for each in charges_of(record):
                name = getattr(each, GROUPS[query.by])
                sums.add_period(name, each.kind, each.gpus, each.began_at, each.ended_at)
    return sums
