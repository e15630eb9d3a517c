"""Which members of an array are released to the scheduler.

No more are released than the array's limit, and the scheduler knows nothing of the others. So no
decision of the scheduler's can exceed the limit, and those that wait cost it nothing.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from sortedcontainers import SortedList


class Entry(NamedTuple):
    position: int  # its index
    uid: str
    limit: int


class LimitedArray:
    """The members that are charged, or that want to be."""

    def __init__(self, is_charged: Callable[[str], bool]) -> None:
        """`is_charged` must be true from the moment that the scheduler assumes an admission."""
        self._is_charged = is_charged
        self._released = SortedList[Entry]()
        self._waiting = SortedList[Entry]()
        self._limits = Counter[int]()

    def __bool__(self) -> bool:
        return bool(self._limits)

    def holds_back(self, entry: Entry) -> bool:
        return entry in self._waiting

    def add(self, entry: Entry) -> None:
        (self._released if self._is_charged(entry.uid) else self._waiting).add(entry)
        self._limits[entry.limit] += 1

    def remove(self, entry: Entry) -> None:
        self._released.discard(entry)
        self._waiting.discard(entry)
        self._limits -= Counter([entry.limit])

    def settle(self) -> Iterator[str]:
        """Release the lowest indexes that the limit has room for. Yields each UID that moves.

        If members disagree on the limit, as while it is being edited, the lowest counts.
        """
        limit, released, waiting = min(self._limits, default=0), self._released, self._waiting
        while waiting or len(released) > limit:
            if len(released) < limit:
                released.add(entry := waiting.pop(0))
            elif last := self._last_uncharged(waiting[0] if len(released) == limit else None):
                released.remove(entry := last)
                waiting.add(entry)
            else:
                return
            yield entry.uid

    def _last_uncharged(self, after: Entry | None) -> Entry | None:
        later = self._released.irange(minimum=after, reverse=True)
        return next((each for each in later if not self._is_charged(each.uid)), None)
