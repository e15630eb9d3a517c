"""The bound on searching for a packing. A step is about one look at one node."""

from collections.abc import Callable
from typing import TypeVar

MOST_STEPS = 100_000
FEWEST_STEPS = 2_000

_T = TypeVar("_T")


class _Spent(Exception):
    pass


class SearchBudget:
    """One namespace's budget for one scheduling cycle.

    Preemption may search after each victim, so each search that fails leaves fewer steps for the
    next. A search that has succeeded can always be repeated.
    """

    def __init__(self) -> None:
        self._limit, self._floor = MOST_STEPS, FEWEST_STEPS
        self._steps = 0

    def run(self, search: Callable[[], _T | None]) -> _T | None:
        self._steps = 0
        try:
            found = search()
        except _Spent:
            found = None
        if found is None:
            self._limit = max(self._limit - self._steps // 2, self._floor)
        else:
            self._floor = max(self._floor, self._steps)
        return found

    def spend(self, steps: int) -> None:
        """Ends the search that is being `run`, if it has taken too many steps."""
        self._steps += steps
        if self._steps > self._limit:
            raise _Spent
