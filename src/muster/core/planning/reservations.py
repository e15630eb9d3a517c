"""All current reservations, indexed by what they use, and the classes that they hold back."""

from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager

from muster.core.cache.cache import Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.nomination.nomination import Nomination
from muster.core.planning.reservation import Reservation
from muster.core.planning.reserved_usage import Charge, ReservedUsage, fits_beside
from muster.core.queue.cluster_queue import EquivalenceClass
from muster.core.queue.pending import PendingQueues

MOST_ON_A_NODE = 4  # reservations of other trees; only the first of them can start on time


class Reservations:
    def __init__(self, cache: Cache, queues: PendingQueues) -> None:
        self.by_queue: dict[str, Reservation] = {}
        self.changed = False  # some reservation has gone or moved, since this was last cleared
        self._cache = cache
        self._queues = queues
        self._index: dict[Hashable, dict[Reservation, None]] = {}  # by root, node and namespace
        self._usage: dict[Reservation, ReservedUsage] = {}
        self._held_back: dict[Reservation, dict[EquivalenceClass, None]] = {}

    def of(self, uid: str) -> Reservation | None:
        reservation = self.by_queue.get(self._queues.queue_of(uid))
        return reservation if reservation and reservation.gang.uid == uid else None

    def in_tree(self, quota: QuotaNode) -> Collection[Reservation]:
        return self._index.get(quota.root, ())

    def is_overbooked(self, quota: QuotaNode, node: str) -> bool:
        """Whether so many reservations count on a node that the next should use another."""
        others = (
            each for each in self.on_node(node) if each.nomination.quota.root is not quota.root
        )
        return sum(1 for _ in others) >= MOST_ON_A_NODE

    def on_node(self, node: str) -> Iterable[Reservation]:
        return self._index.get(node, ())

    def near(self, gang: Gang, admission: Admission) -> list[Reservation]:
        """The reservations that share a quota tree, a node or a ResourceQuota with this gang."""
        quota = self._cache.tree.queues.get(admission.queue)
        keys = _keys(quota, gang, admission)
        if gang.namespace not in self._cache.cluster.quotas:
            keys.remove((gang.namespace,))
        return list(dict.fromkeys(each for key in keys for each in self._index.get(key, ())))

    def add(self, reservation: Reservation) -> None:
        self.remove(reservation.admission.queue)
        self.by_queue[reservation.admission.queue] = reservation
        self._usage[reservation] = ReservedUsage(self._cache, reservation)
        for key in _keys(reservation.nomination.quota, reservation.gang, reservation.admission):
            self._index.setdefault(key, {})[reservation] = None
        self._queues.reason_changed[reservation.gang.uid] = None

    def remove(self, queue: str) -> None:
        if (reservation := self.by_queue.pop(queue, None)) is None:
            return
        self.changed = True
        del self._usage[reservation]
        for key in _keys(reservation.nomination.quota, reservation.gang, reservation.admission):
            del self._index[key][reservation]
            if not self._index[key]:
                del self._index[key]
        self._queues.reason_changed[reservation.gang.uid] = None
        for eq_class in self._held_back.pop(reservation, ()):
            self._queues.requeue(eq_class)

    def hold_back(self, eq_class: EquivalenceClass, reservation: Reservation) -> None:
        self._held_back.setdefault(reservation, {})[eq_class] = None

    def deny_quota(self, reservations: Iterable[Reservation], nomination: Nomination) -> bool:
        """Whether these reservations together leave too little quota for the nomination."""
        root = nomination.quota.root
        in_tree = (each for each in reservations if each.nomination.quota.root is root)
        return not fits_beside([self._usage[each].in_tree() for each in in_tree], nomination)

    @contextmanager
    def respected(self, *reservations: Reservation) -> Iterator[None]:
        """Within this block, what these reservations need is charged in the cache."""
        usages = [self._usage[reservation] for reservation in reservations]
        charges: list[Charge] = [usage.on_quota() for usage in usages]
        charges += (usage.on_nodes() for usage in usages)
        for charge in charges:
            charge(+1)
        try:
            yield
        finally:
            for charge in charges:
                charge(-1)


def _keys(quota: QuotaNode | None, gang: Gang, admission: Admission) -> list[Hashable]:
    return [quota and quota.root, (gang.namespace,), *admission.nodes]
