"""The waiting gangs of one queue.

Gangs that differ only in age and run time form an equivalence class. If the oldest does not fit,
neither do the rest, so only that head is tried. The class is then inadmissible, and is not tried
again until something changes that could help it.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace
from sortedcontainers import SortedDict, SortedKeyList

from muster.core.cache.past_usage import AccountKey, PastUsage
from muster.core.model.gang import Gang, in_queue_order
from muster.core.model.past_usage import in_usage_order
from muster.core.model.queues import Queue
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.fit import Need
from muster.core.nomination.nomination import Nomination


class Shortage(NamedTuple):
    """Quota that a class lacked. While none of `needs` fits, the class waits for `reason`."""

    needs: frozenset[Need]
    reason: WaitReason


class EquivalenceClass:
    def __init__(self, gang: Gang) -> None:
        self.gangs = SortedKeyList[Gang, tuple[object, ...]](key=attrgetter("rank"))
        self._timed = SortedKeyList[Gang, tuple[object, ...]](key=attrgetter("run_time", "rank"))
        self.pending: PendingQueue | None = None  # None if no queue accepts these gangs
        self.reason: WaitReason | None = None
        # Every gang of the class has been given a transient reason under the present config.
        self.has_transient_reason = False
        # Gangs behind the first few may still show an earlier transient reason.
        self.has_stale_reasons = False
        # What the last try of the head found, for `RequeueHints`:
        self.shortage: Shortage | None = None
        self.denied_nomination: Nomination | None = None  # reservations left no quota for it
        self.preempting_nomination: Nomination | None = None  # without its victims
        self.requires_domain = gang.requires_domain
        self.head = gang
        self.shortest: Gang | None = None  # the gang with the shortest stated run time
        self.add(gang)

    def add(self, gang: Gang) -> None:
        self.gangs.add(gang)
        if gang.run_time is not None:
            self._timed.add(gang)
        self._update_heads()

    def remove(self, gang: Gang) -> None:
        self.gangs.remove(gang)
        if gang.run_time is not None:
            self._timed.remove(gang)
        self._update_heads()

    def remember(self, result: Nomination | WaitReason) -> None:
        """Keep the head's nomination, if its queue preempts and no other flavor or size can do."""
        self.preempting_nomination = None
        if isinstance(result, Nomination) and result.queue.preemption.enabled and result.is_fixed:
            self.preempting_nomination = replace(result, victims=())
            if result.victims:
                self.shortage = None  # otherwise its wait reason would alternate

    def forget_last_try(self) -> None:
        self.shortage = self.denied_nomination = self.preempting_nomination = None

    def _update_heads(self) -> None:
        self.head = next(iter(self.gangs), self.head)
        self.shortest = next(iter(self._timed), None)


class _Heap:
    """Equivalence classes. The first is the one whose head is first by `in_queue_order`."""

    def __init__(self) -> None:
        self._by_namespace: dict[str, _Classes] = {}
        self._firsts = _Classes(key=attrgetter("head.rank"))

    def __iter__(self) -> Iterator[EquivalenceClass]:
        return chain.from_iterable(self._by_namespace.values())

    def first(self) -> EquivalenceClass | None:
        return self._firsts[0] if self._firsts else None

    def first_beside(self, gang: Gang) -> EquivalenceClass:
        """The first of the classes against which the boost of this gang, which is here, counts."""
        return self._by_namespace[gang.namespace][0]

    def add(self, eq_class: EquivalenceClass) -> None:
        namespace = eq_class.head.namespace
        if (peers := self._by_namespace.get(namespace)) is None:
            peers = self._by_namespace[namespace] = _Classes(key=attrgetter("head.local_rank"))
        peers.add(eq_class)
        if peers[0] is eq_class:
            self._firsts.add(eq_class)
            if len(peers) > 1:
                self._firsts.remove(peers[1])

    def remove(self, eq_class: EquivalenceClass) -> None:
        peers = self._by_namespace[eq_class.head.namespace]
        if peers[0] is eq_class:
            self._firsts.remove(eq_class)
            if len(peers) > 1:
                self._firsts.add(peers[1])
        peers.remove(eq_class)
        if not peers:
            del self._by_namespace[eq_class.head.namespace]


_Classes = SortedKeyList[EquivalenceClass, tuple[object, ...]]


class _HeapByUsage:
    """Likewise, but the first is of the local queue that has used least."""

    def __init__(self, queue: str, past_usage: PastUsage) -> None:
        self._queue = queue
        self._past_usage = past_usage
        self._heaps: dict[AccountKey, _Heap] = {}
        self._firsts = SortedDict[tuple[float, object], EquivalenceClass]()
        self._places: dict[AccountKey, tuple[float, object]] = {}  # each one's key in `_firsts`

    def __iter__(self) -> Iterator[EquivalenceClass]:
        return chain.from_iterable(self._heaps.values())

    def first(self) -> EquivalenceClass | None:
        return self._firsts.peekitem(0)[1] if self._firsts else None

    def first_beside(self, gang: Gang) -> EquivalenceClass:
        return self._heaps[self._past_usage.key_of(self._queue, gang)].first_beside(gang)

    def add(self, eq_class: EquivalenceClass) -> None:
        key = self._past_usage.key_of(self._queue, eq_class.head)
        self._heaps.setdefault(key, _Heap()).add(eq_class)
        self.place(key)

    def remove(self, eq_class: EquivalenceClass) -> None:
        key = self._past_usage.key_of(self._queue, eq_class.head)
        self._heaps[key].remove(eq_class)
        self.place(key)

    def place(self, key: AccountKey) -> None:
        """Give a local queue its place, after its usage or its first class has changed."""
        if key in self._places:
            del self._firsts[self._places.pop(key)]
        if key in self._heaps and (first := self._heaps[key].first()):
            self._places[key] = self._past_usage.standing(key).usage, first.head.rank
            self._firsts[self._places[key]] = first
        else:
            self._heaps.pop(key, None)


class PendingQueue:
    """The equivalence classes that wait in one queue: the active in order, and the inadmissible."""

    def __init__(self, queue: Queue, past_usage: PastUsage) -> None:
        self.queue = queue
        self._past_usage = past_usage
        # In a StrictFIFO queue: the head that did not fit when it was last tried, and why.
        self.blocked_head: tuple[Gang, WaitReason] | None = None
        self._active = _HeapByUsage(queue.name, past_usage) if queue.by_usage else _Heap()
        self._holding = _Heap()  # active too, and first, since others wait for their quota
        self._for_domains = _Heap()  # those of `_active` that require a domain
        self._inadmissible: dict[EquivalenceClass, None] = {}

    def first_active(self) -> EquivalenceClass | None:
        return self._holding.first() or self._active.first()

    def first_for_domain(self) -> EquivalenceClass | None:
        """The first active class that requires a domain, if no other is ahead but by its age."""
        found, first = self._for_domains.first(), self._active.first()
        if found is None or first is None or self._holding.first():
            return None
        ahead, outranks = (first, self._active.first_beside(found.head)), self._past_usage.outranks
        return None if any(outranks(self.queue.name, c.head, found.head) for c in ahead) else found

    def classes(self) -> list[EquivalenceClass]:
        return [*self._holding, *self._active, *self._inadmissible]

    def length(self) -> int:
        return sum(len(eq_class.gangs) for eq_class in self.classes())

    def front(self, count: int) -> list[Gang]:
        """The first `count` gangs in queue order, whether they are active or inadmissible."""
        if not self.queue.by_usage:
            return list(islice(_in_order(self.classes()), count))
        by_local_queue: dict[AccountKey, list[EquivalenceClass]] = {}
        for eq_class in self.classes():
            key = self._past_usage.key_of(self.queue.name, eq_class.head)
            by_local_queue.setdefault(key, []).append(eq_class)
        lines = (
            (self._past_usage.standing(key), _in_order(classes))
            for key, classes in by_local_queue.items()
        )
        return list(islice(in_usage_order(lines), count))

    def reorder(self, only: AccountKey | None = None) -> None:
        """The past usage of all local queues, or of one, has changed."""
        if only and isinstance(self._active, _HeapByUsage):
            self._active.place(only)
        else:
            active, self._active = self._active, _HeapByUsage(self.queue.name, self._past_usage)
            for eq_class in active:
                self._active.add(eq_class)

    def add(self, eq_class: EquivalenceClass, *, inadmissible: bool = False) -> None:
        if inadmissible:
            self._inadmissible[eq_class] = None
        else:
            for heap in self._heaps(eq_class):
                heap.add(eq_class)

    def remove(self, eq_class: EquivalenceClass) -> bool:
        """Returns whether the class was inadmissible."""
        if inadmissible := eq_class in self._inadmissible:
            del self._inadmissible[eq_class]
        else:
            for heap in self._heaps(eq_class):
                heap.remove(eq_class)
        return inadmissible

    def inadmissible(self) -> list[EquivalenceClass]:
        return list(self._inadmissible)

    def activate(self, *classes: EquivalenceClass) -> None:
        for eq_class in classes:
            if eq_class in self._inadmissible:
                del self._inadmissible[eq_class]
                self.add(eq_class)

    def _heaps(self, eq_class: EquivalenceClass) -> tuple[_Heap | _HeapByUsage, ...]:
        if eq_class.head.holds_quota:
            return (self._holding,)
        return (self._active, self._for_domains) if eq_class.requires_domain else (self._active,)


def _in_order(classes: Iterable[EquivalenceClass]) -> Iterator[Gang]:
    by_namespace: dict[str, list[Iterable[Gang]]] = {}
    for eq_class in classes:
        by_namespace.setdefault(eq_class.head.namespace, []).append(eq_class.gangs)
    merged = (heapq.merge(*each, key=attrgetter("local_rank")) for each in by_namespace.values())
    return in_queue_order(merged)
