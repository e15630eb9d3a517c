"""Who took room from whom, read from the attempts of the jobs that lost it."""

import heapq
from collections.abc import Iterable, Iterator

from msgspec import Struct

from muster.api.k8s.meta import seconds
from muster.api.kueue.attempts import Preemptor
from muster.core.model.causes import Cause
from muster.view.summaries import JobRef, JobSummary

MOST_SHOWN = 20


class Preemption(Struct, frozen=True):
    victim: JobRef
    attempt: int
    queue: str
    gpus: float
    by: Preemptor | None  # None if the cluster no longer says
    at: float


class Preemptions(Struct, frozen=True, rename="camel"):
    latest: list[Preemption]
    left_out: int


def view_preemptions(summaries: Iterable[JobSummary], now: float) -> Preemptions:
    return _latest([each for summary in summaries for each in _suffered(summary, now)])


def caused_by(uid: str, summaries: Iterable[JobSummary], now: float) -> Preemptions:
    """Only a victim in the job's own namespace names it."""
    suffered = (each for summary in summaries for each in _suffered(summary, now))
    return _latest([each for each in suffered if each.by and each.by.uid == uid])


def _latest(found: list[Preemption]) -> Preemptions:
    latest = heapq.nlargest(MOST_SHOWN, found, key=lambda each: (each.at, each.victim.uid))
    return Preemptions(latest, len(found) - len(latest))


def _suffered(summary: JobSummary, now: float) -> Iterator[Preemption]:
    for each in summary.attempts:
        if each.cause is Cause.PREEMPTED:
            at = seconds(each.stopped_at or each.ended_at) or now
            yield Preemption(summary.ref, each.number, each.queue, each.gpus, each.preemptor, at)
