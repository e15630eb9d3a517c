"""The GPU-hours that jobs have spent, hour by hour."""

from collections.abc import Iterable
from typing import NamedTuple

from muster.core.model.gpus import HOUR, gpu_hours

HOURS_COVERED = 24


class Interval(NamedTuple):
    """A time for which a job held its quota."""

    start: float
    end: float | None  # None while it lasts
    gpus: float


def hourly(stints: Iterable[Interval], now: float) -> tuple[float, ...]:
    """The GPU-hours in each of the hours that lead up to now, oldest first."""
    opening, spent = now - HOURS_COVERED * HOUR, [0.0] * HOURS_COVERED
    for start, end, gpus in stints:
        first = max(start - opening, 0)
        last = min(now if end is None else end, now) - opening
        for hour in range(int(first / HOUR), min(int(last / HOUR) + 1, HOURS_COVERED)):
            spent[hour] += gpu_hours(gpus, min(last, (hour + 1) * HOUR) - max(first, hour * HOUR))
    return tuple(round(each, 2) for each in spent)
