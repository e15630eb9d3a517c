"""Letting gangs start around the reservations."""

from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.cache.cache import Cache
from muster.core.model.gang import Gang
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import Nomination, blockers_of, is_viable
from muster.core.planning.reservation import Reservation
from muster.core.planning.reservations import Reservations
from muster.core.queue.cluster_queue import EquivalenceClass
from muster.core.queue.pending import PendingQueues

MOST_RETRIES = 4  # offers that are made to one gang, each around more reservations than the last


class Backfill:
    def __init__(self, cache: Cache, queues: PendingQueues, reservations: Reservations) -> None:
        self._cache = cache
        self._queues = queues
        self._reservations = reservations

    def allowed(self, eq_class: EquivalenceClass, nomination: Nomination) -> Nomination | None:
        """What the reservations leave of an offer to a batch's head: for it, or for a peer.

        Behind a reservation the shortest goes first, which shortens the waits of all.
        """
        if not self._reservations.by_queue:
            return nomination
        nominations = [
            replace(nomination, gang=gang) for gang in self._contenders(eq_class, nomination)
        ]
        denied = 0
        for each in nominations:
            if not (rivals := self._binding(each)):
                return each
            if each.is_fixed and self._reservations.deny_quota(rivals, each):
                self._hold_back(eq_class, each, rivals)
                denied += 1
            elif allowed := self._around(eq_class, each, rivals):
                return allowed
        eq_class.denied_nomination = (
            nomination if denied == len(nominations) and not nomination.victims else None
        )
        return None

    def denies_again(self, eq_class: EquivalenceClass, nomination: Nomination) -> bool:
        """Whether `allowed` would refuse the offer for want of quota, wherever its pods went."""
        among = self._reservations.in_tree(nomination.quota)
        nominations = (
            replace(nomination, gang=gang) for gang in self._contenders(eq_class, nomination)
        )
        return all(self._keeps_out(eq_class, each, among) for each in nominations)

    def denies_preemption(self, eq_class: EquivalenceClass, nomination: Nomination) -> bool:
        """The same, for the offer with any victims. Those that take back their own pass others."""
        among = (
            each
            for each in self._reservations.in_tree(nomination.quota)
            if (nomination.flavors.borrow_level or each.nomination.quota is nomination.quota)
            and not each.usage.keys().isdisjoint(nomination.flavors.usage)
        )
        return self._keeps_out(eq_class, nomination, among)

    def _keeps_out(
        self, eq_class: EquivalenceClass, nomination: Nomination, among: Iterable[Reservation]
    ) -> bool:
        rivals, own = self._binding(nomination, among), self._reservations.of(nomination.gang.uid)
        if not (rivals and self._reservations.deny_quota(rivals, nomination)):
            return False
        if own and own.at < min(rival.at for rival in rivals):
            return False  # its reservation is to be put off
        for rival in rivals:
            self._reservations.hold_back(eq_class, rival)
        return True

    def _contenders(self, eq_class: EquivalenceClass, nomination: Nomination) -> list[Gang]:
        head, first = eq_class.head, self._reservations.by_queue.get(nomination.queue.name)
        in_order = nomination.queue.strict or nomination.victims or (first and first.gang is head)
        if in_order or (peer := eq_class.shortest) is None or peer is head:
            return [head]
        behind = first is not None and self._queues.class_of(first.gang) is not eq_class
        return [peer, head] if behind else [head, peer]

    def _binding(
        self, nomination: Nomination, among: Iterable[Reservation] | None = None
    ) -> list[Reservation]:
        cache, queues, own = self._cache, self._queues, self._reservations.of(nomination.gang.uid)
        ends, eq_class = (
            cache.now + cache.run_time(nomination.gang),
            queues.class_of(nomination.gang),
        )
        if among is None:
            among = self._reservations.near(nomination.gang, nomination.flavors.admission)
        return [
            each
            for each in among
            if ends > each.at
            and queues.class_of(each.gang) is not eq_class
            and (own is None or each.precedence < own.precedence)
            and each.binds(cache, nomination)
        ]

    def _around(
        self, eq_class: EquivalenceClass, nomination: Nomination, in_the_way: list[Reservation]
    ) -> Nomination | None:
        if self._is_clear(nomination, in_the_way):
            return nomination
        for _ in range(MOST_RETRIES):
            with self._reservations.respected(*in_the_way):
                other = nominate(
                    self._cache, nomination.queue.without_preemption(), nomination.gang, ()
                )
            if blockers_of(other).no_nodes:
                self._queues.unschedulable.setdefault(eq_class, False)
            if not is_viable(other):
                break
            nomination = other
            if not (more := [each for each in self._binding(nomination) if each not in in_the_way]):
                return nomination
            in_the_way += more
        self._hold_back(eq_class, nomination, in_the_way)
        return None

    def _is_clear(self, nomination: Nomination, rivals: list[Reservation]) -> bool:
        """Whether it shares nothing with them but a tree, which has quota for all."""
        nodes = nomination.flavors.admission.nodes
        return not (
            nomination.victims
            or nomination.gang.namespace in self._cache.cluster.quotas
            or any(not nodes.isdisjoint(rival.admission.nodes) for rival in rivals)
            or self._reservations.deny_quota(rivals, nomination)
        )

    def _hold_back(
        self, eq_class: EquivalenceClass, nomination: Nomination, in_the_way: list[Reservation]
    ) -> None:
        """If it has a reservation itself, others may use that room until the first has its own."""
        for each in in_the_way:
            self._reservations.hold_back(eq_class, each)
        own, until = self._reservations.of(nomination.gang.uid), min(each.at for each in in_the_way)
        if own and own.at < until:
            self._reservations.add(replace(own, at=until))
