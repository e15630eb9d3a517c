"""What counts as a GPU, and how many GPU-hours have been spent."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from muster.core.model.resources import is_gpu

HOUR = 3600
HOURS_COVERED = 24


class Stint(NamedTuple):
    """A time for which a job held its quota."""

    start: float
    end: float | None  # None while it lasts
    gpus: float


def gpus_in(amounts: Mapping[str, float]) -> float:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def hourly(stints: Iterable[Stint], now: float) -> tuple[float, ...]:
    """The GPU-hours in each of the hours that lead up to now, oldest first."""
    opening, spent = now - HOURS_COVERED * HOUR, [0.0] * HOURS_COVERED
    for start, end, gpus in stints:
        first = max(start - opening, 0) / HOUR
        last = (min(now if end is None else end, now) - opening) / HOUR
        for hour in range(int(first), min(int(last) + 1, HOURS_COVERED)):
            spent[hour] += gpus * max(min(last, hour + 1) - max(first, hour), 0)
    return tuple(round(each, 2) for each in spent)
