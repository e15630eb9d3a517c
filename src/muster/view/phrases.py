"""Numbers, times and lists, as they go in a sentence."""

import itertools
from collections.abc import Sequence

from muster.api.k8s import meta

_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))


def span(seconds: float) -> str:
    """In its two largest units: `2h10m`."""
    left = max(round(seconds), 0)
    first = next((at for at, (_, size) in enumerate(_UNITS) if left >= size), len(_UNITS) - 1)
    parts: list[str] = []
    for unit, size in _UNITS[first : first + 2]:
        count, left = divmod(left, size)
        parts.append(f"{count}{unit}" if count or not parts else "")
    return "".join(parts)


def moment(at: float, now: float) -> str:
    relative = f"in {span(at - now)}" if at > now else f"{span(now - at)} ago"
    return f"{relative} ({meta.moment(at):%Y-%m-%d %H:%M} UTC)"


def ordinal(number: int) -> str:
    endings = {} if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{endings.get(number % 10, 'th')}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def some(names: Sequence[str], most: int = 3) -> str:
    *others, last = [*names[:most], f"{len(names) - most} more"] if len(names) > most else names
    return f"{', '.join(others)} and {last}" if others else last


def numbers(ascending: Sequence[int]) -> str:
    """With runs as ranges: `1 to 4 and 7`."""
    parts: list[str] = []
    for _, pairs in itertools.groupby(enumerate(ascending), lambda pair: pair[1] - pair[0]):
        run = [str(number) for _, number in pairs]
        parts += [f"{run[0]} to {run[-1]}"] if len(run) > 2 else run
    return some(parts, len(parts))
