"""The figures of one replay. They are the JSON output, so a field may only be added."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise
from statistics import fmean

from msgspec import Struct

from muster.core.model.gpus import gpu_hours
from muster.simulate.replay import JobResult, Result

SIZES = {"1": range(1, 2), "2-7": range(2, 8), "8": range(8, 9), "9+": range(9, 2**31)}


class Waits(Struct, frozen=True):
    """In seconds, of the jobs that ended."""

    jobs: int
    mean: float
    median: float
    p95: float
    longest: float


class Estimates(Struct, frozen=True, rename="camel"):
    """The first expected start that each job was given, against its real one."""

    jobs: int
    median_error: float  # in seconds, either way
    p95_error: float
    kept: float  # the share that had started by then


class MultiNode(Struct, frozen=True, rename="camel"):
    """The jobs that ended on more than one node, in a cluster with racks."""

    waits: Waits
    mean_racks: float
    in_fewest_racks: float  # the share that had no more racks than their nodes need


class Point(Struct, frozen=True):
    at: float
    utilisation: float  # since the point before
    waiting: int


class Report(Struct, frozen=True, rename="camel"):
    name: str
    gpus: int
    waits: Waits | None
    waits_by_gpus: dict[str, Waits]
    waits_by_queue: dict[str, Waits]
    utilisation: float | None  # from the first submission to the last
    makespan: float
    preemptions: int
    fault_restarts: int
    lost_gpu_hours: float
    estimates: Estimates | None
    never_ended: dict[str, int]  # by reason
    timeline: list[Point]
    multi_node: MultiNode | None


def report(name: str, result: Result) -> Report:
    jobs, last = result.jobs, result.samples[-1]
    ended = [each for each in jobs if each.ended is not None]
    by_size = _grouped(ended, lambda f: next(n for n, size in SIZES.items() if f.job.gpus in size))
    by_queue = _grouped(ended, lambda each: each.job.queue)
    return Report(
        name,
        result.gpus,
        _waits(ended) if ended else None,
        {size: _waits(by_size[size]) for size in SIZES if size in by_size},
        {queue: _waits(by_queue[queue]) for queue in sorted(by_queue) if queue},
        last.busy / (result.gpus * last.at) if last.at else None,
        max((each.ended or 0 for each in ended), default=0),
        sum(each.preemptions for each in jobs),
        sum(each.faults for each in jobs),
        sum(gpu_hours(each.job.gpus, each.lost) for each in jobs),
        _estimates(jobs),
        dict(Counter(each.reason for each in jobs if each.ended is None).most_common()),
        [
            Point(b.at, (b.busy - a.busy) / (result.gpus * (b.at - a.at)), b.waiting)
            for a, b in pairwise(result.samples)
            if b.at > a.at
        ],
        _multi_node(ended),
    )


def _grouped(
    jobs: Sequence[JobResult], key: Callable[[JobResult], str]
) -> dict[str, list[JobResult]]:
    groups: dict[str, list[JobResult]] = {}
    for each in jobs:
        groups.setdefault(key(each), []).append(each)
    return groups


def _percentile(ordered: Sequence[float], share: float) -> float:
    return ordered[math.ceil(share * len(ordered)) - 1]


def _waits(jobs: Sequence[JobResult]) -> Waits:
    waits = sorted(each.waited for each in jobs)
    return Waits(
        len(waits), fmean(waits), _percentile(waits, 0.5), _percentile(waits, 0.95), waits[-1]
    )


def _multi_node(jobs: Sequence[JobResult]) -> MultiNode | None:
    if not (racks := [each.racks for each in jobs if each.racks]):
        return None
    waits = _waits([each for each in jobs if each.racks])
    return MultiNode(waits, fmean(n for n, _ in racks), fmean(n <= fewest for n, fewest in racks))


def _estimates(jobs: Sequence[JobResult]) -> Estimates | None:
    late = [
        f.started - f.first_estimate[1] for f in jobs if f.first_estimate and f.started is not None
    ]
    if not late:
        return None
    errors = sorted(map(abs, late))
    kept = sum(by <= 0 for by in late) / len(late)
    return Estimates(len(late), _percentile(errors, 0.5), _percentile(errors, 0.95), kept)
