"""The GPU-hours that jobs have spent, hour by hour."""

from collections.abc import Iterable
from typing import NamedTuple

from muster.core.model.gpus import HOUR, gpu_hours

HOURS_COVERED = 24


class Interval(NamedTuple):
    """A period in which a job was charged for its GPUs."""

    start: float
    end: float | None  # None while it lasts
    gpus: float


def hourly(intervals: Iterable[Interval], now: float) -> tuple[float, ...]:
    """The GPU-hours in each of the hours that lead up to now, oldest first."""
    window_start, spent = now - HOURS_COVERED * HOUR, [0.0] * HOURS_COVERED
    for start, end, gpus in intervals:
        first = max(start - window_start, 0)
        last = min(now if end is None else end, now) - window_start
        for hour in range(int(first / HOUR), min(int(last / HOUR) + 1, HOURS_COVERED)):
            spent[hour] += gpu_hours(gpus, min(last, (hour + 1) * HOUR) - max(first, hour * HOUR))
    return tuple(round(each, 2) for each in spent)
