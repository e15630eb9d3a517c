"""Which of several pods failed first, and so most likely made the others fail.

Kubernetes records when a container ended only to the second. Nor is the first to end always the
first to fail: a process closes its connections some time before it exits, and a peer that loses one
may be gone sooner. So there is other evidence to weigh.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")

# How a process tends to end when it has only lost a peer: with 1, SIGABRT, SIGPIPE or SIGTERM.
_VAGUENESS: dict[int | None, int] = {1: 1, 134: 2, 141: 2, 143: 2, None: 3}


class Evidence(NamedTuple):
    ended_at: float  # in whole seconds
    exit_code: int | None
    reported: int = 0  # the order in which the API server heard of the pods' ends
    raised_at: float | None = None  # when its log's last traceback began, to the microsecond


def is_vague(exit_code: int | None) -> bool:
    """Whether a process that had only lost a peer might end like this."""
    return exit_code in _VAGUENESS


def first_to_fail(failures: Iterable[_T], evidence: Callable[[_T], Evidence]) -> _T | None:
    """Of failures that nothing tells apart, the one that is listed first."""

    def by_end(each: _T) -> tuple[float, int, int]:
        found = evidence(each)
        at = found.ended_at if found.raised_at is None else math.floor(found.raised_at)
        return at, _VAGUENESS.get(found.exit_code, 0), found.reported

    listed = list(failures)
    raisers = [each for each in listed if evidence(each).raised_at is not None]
    raiser = min(raisers, key=lambda each: evidence(each).raised_at or 0.0, default=None)
    silent = min((f for f in listed if evidence(f).raised_at is None), key=by_end, default=None)
    if raiser is None or silent is None:
        return silent if raiser is None else raiser
    if is_vague(evidence(silent).exit_code):
        return min(raiser, silent, key=by_end)
    # It may have closed its connections, which made its peers raise, well before it exited.
    last_end = max(evidence(each).ended_at for each in raisers)
    return silent if evidence(silent).ended_at <= last_end else raiser
