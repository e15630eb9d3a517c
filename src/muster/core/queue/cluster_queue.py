"""The line of one queue.

Gangs that differ only in age and run time form a batch. If the oldest does not fit, neither do the
rest, so only it is tried; the batch is then parked, with the reason, until something changes.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace
from sortedcontainers import SortedKeyList

from muster.core.model.gang import Gang, in_queue_order
from muster.core.model.queues import Queue
from muster.core.model.wait_reason import WaitReason
from muster.core.scheduler.fit import Need
from muster.core.scheduler.nomination import Offer


class Shortage(NamedTuple):
    """While its queue has none of these to spare, the batch waits for the same reason."""

    needs: frozenset[Need]
    reason: WaitReason


class Batch:
    def __init__(self, gang: Gang) -> None:
        self.gangs = SortedKeyList[Gang, tuple[object, ...]](key=attrgetter("rank"))
        self._timed = SortedKeyList[Gang, tuple[object, ...]](key=attrgetter("run_time", "rank"))
        self.line: Line | None = None  # None while it cannot even get in line
        self.reason: WaitReason | None = None
        self.settled = False  # all its gangs have a passing reason from under the present setup
        self.mixed = False  # and those behind the front may have an earlier one
        self.shortage: Shortage | None = None  # as last met
        self.denied: Offer | None = None  # the last, if reservations left no quota for it
        self.bid: Offer | None = None  # the last, if its queue preempts and no other would do
        self.head = gang
        self.shortest: Gang | None = None
        self.add(gang)

    def add(self, gang: Gang) -> None:
        self.gangs.add(gang)
        if gang.run_time is not None:
            self._timed.add(gang)
        self._note_firsts()

    def remove(self, gang: Gang) -> None:
        self.gangs.remove(gang)
        if gang.run_time is not None:
            self._timed.remove(gang)
        self._note_firsts()

    def remember(self, result: Offer | WaitReason) -> None:
        """What its head has just been offered."""
        self.bid = None
        if isinstance(result, Offer) and result.queue.preemption.enabled and result.is_fixed:
            self.bid = replace(result, victims=())
            if result.victims:
                self.shortage = None  # or its reason would go back and forth

    def _note_firsts(self) -> None:
        self.head = next(iter(self.gangs), self.head)
        self.shortest = next(iter(self._timed), None)


class _Heap:
    """Batches, of which the first is that whose head is first by `in_queue_order`."""

    def __init__(self) -> None:
        self._by_namespace: dict[str, _Batches] = {}
        self._firsts = _Batches(key=attrgetter("head.rank"))

    def __iter__(self) -> Iterator[Batch]:
        return chain.from_iterable(self._by_namespace.values())

    def first(self) -> Batch | None:
        return self._firsts[0] if self._firsts else None

    def add(self, batch: Batch) -> None:
        namespace = batch.head.namespace
        if (peers := self._by_namespace.get(namespace)) is None:
            peers = self._by_namespace[namespace] = _Batches(key=attrgetter("head.local_rank"))
        peers.add(batch)
        if peers[0] is batch:
            self._firsts.add(batch)
            if len(peers) > 1:
                self._firsts.remove(peers[1])

    def remove(self, batch: Batch) -> None:
        peers = self._by_namespace[batch.head.namespace]
        if peers[0] is batch:
            self._firsts.remove(batch)
            if len(peers) > 1:
                self._firsts.add(peers[1])
        peers.remove(batch)
        if not peers:
            del self._by_namespace[batch.head.namespace]


_Batches = SortedKeyList[Batch, tuple[object, ...]]


class Line:
    """The batches that wait for one queue, in the order of their heads."""

    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.blocked: tuple[Gang, WaitReason] | None = None  # a strict line's head, as last tried
        self._untried = _Heap()
        self._parked: dict[Batch, None] = {}

    def next_up(self) -> Batch | None:
        return self._untried.first()

    def batches(self) -> list[Batch]:
        return [*self._untried, *self._parked]

    def length(self) -> int:
        return sum(len(batch.gangs) for batch in self.batches())

    def front(self, count: int) -> list[Gang]:
        by_namespace: dict[str, list[Iterable[Gang]]] = {}
        for batch in self.batches():
            by_namespace.setdefault(batch.head.namespace, []).append(batch.gangs)
        merged = (
            heapq.merge(*each, key=attrgetter("local_rank")) for each in by_namespace.values()
        )
        return list(islice(in_queue_order(merged), count))

    def add(self, batch: Batch, *, parked: bool = False) -> None:
        if parked:
            self._parked[batch] = None
        else:
            self._untried.add(batch)

    def remove(self, batch: Batch) -> bool:
        """Returns whether it was parked."""
        if parked := batch in self._parked:
            del self._parked[batch]
        else:
            self._untried.remove(batch)
        return parked

    def parked(self) -> list[Batch]:
        return list(self._parked)

    def unpark(self, *batches: Batch) -> None:
        for batch in batches:
            if batch in self._parked:
                del self._parked[batch]
                self._untried.add(batch)
