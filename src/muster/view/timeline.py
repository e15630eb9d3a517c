"""The jobs that hold quota now, and those that the controller expects to start."""

from collections.abc import Iterable

from msgspec import Struct

from muster.api.k8s.meta import seconds
from muster.view.jobs import State
from muster.view.summaries import JobSummary

MOST_BARS = 150  # of running jobs, and as many of planned ones


class Bar(Struct, frozen=True, rename="camel"):
    uid: str
    name: str
    queue: str
    gpus: float
    start: float
    end: float | None  # by its time limit or estimate
    planned: bool
    reserved: bool
    namespace: str
    start_is_lower_bound: bool


class Timeline(Struct, frozen=True, rename="camel"):
    bars: list[Bar]
    left_out: int  # the smallest of the running, and the latest of the planned
    unplanned: int  # they wait, and have no expected start


def view_timeline(summaries: Iterable[JobSummary]) -> Timeline:
    running, planned, unplanned = list[Bar](), list[Bar](), 0
    for summary in summaries:
        job = summary.row.job
        if job.state is State.WAITING and job.expected_start:
            planned.append(_bar(summary, seconds(job.expected_start)))
        elif job.state is State.WAITING:
            unplanned += 1
        elif job.admitted_at and not job.ended:
            running.append(_bar(summary, seconds(job.admitted_at)))
    running.sort(key=lambda bar: (-bar.gpus, bar.start, bar.uid))
    planned.sort(key=lambda bar: (bar.start, bar.uid))
    bars = running[:MOST_BARS] + planned[:MOST_BARS]
    return Timeline(bars, len(running) + len(planned) - len(bars), unplanned)


def _bar(summary: JobSummary, start: float) -> Bar:
    row, job = summary.row, summary.row.job
    end = None if job.run_time is None else start + job.run_time
    planned = job.state is State.WAITING
    when = (start, end, planned, job.reserved)
    return Bar(
        job.uid, job.name, row.charged_to, row.gpus, *when, job.namespace, job.start_is_lower_bound
    )
