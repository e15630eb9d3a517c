"""Letting gangs start around the reservations."""

from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.cache.cache import Cache
from muster.core.model.gang import Gang
from muster.core.planning.reservation import Reservation
from muster.core.planning.reservations import Register
from muster.core.queue.cluster_queue import EquivalenceClass
from muster.core.queue.pending import PendingQueues
from muster.core.scheduler.nominate import make_offer
from muster.core.scheduler.nomination import Offer, is_viable, snags_of

MOST_DETOURS = 4  # offers that are made to one gang, each around more reservations than the last


class Backfill:
    def __init__(self, cache: Cache, queues: PendingQueues, register: Register) -> None:
        self._cache = cache
        self._queues = queues
        self._register = register

    def allowed(self, eq_class: EquivalenceClass, offer: Offer) -> Offer | None:
        """What the reservations leave of an offer to a batch's head: for it, or for a peer.

        Behind a reservation the shortest goes first, which shortens the waits of all.
        """
        if not self._register.by_queue:
            return offer
        offers = [replace(offer, gang=gang) for gang in self._contenders(eq_class, offer)]
        denied = 0
        for each in offers:
            if not (rivals := self._binding(each)):
                return each
            if each.is_fixed and self._register.deny_quota(rivals, each):
                self._hold_back(eq_class, each, rivals)
                denied += 1
            elif allowed := self._around(eq_class, each, rivals):
                return allowed
        eq_class.denied_nomination = offer if denied == len(offers) and not offer.victims else None
        return None

    def denies_again(self, eq_class: EquivalenceClass, offer: Offer) -> bool:
        """Whether `allowed` would refuse the offer for want of quota, wherever its pods went."""
        among = self._register.in_tree(offer.account)
        offers = (replace(offer, gang=gang) for gang in self._contenders(eq_class, offer))
        return all(self._keeps_out(eq_class, each, among) for each in offers)

    def denies_preemption(self, eq_class: EquivalenceClass, offer: Offer) -> bool:
        """The same, for the offer with any victims. Those that take back their own pass others."""
        among = (
            each
            for each in self._register.in_tree(offer.account)
            if (offer.choice.reach or each.offer.account is offer.account)
            and not each.usage.keys().isdisjoint(offer.choice.usage)
        )
        return self._keeps_out(eq_class, offer, among)

    def _keeps_out(
        self, eq_class: EquivalenceClass, offer: Offer, among: Iterable[Reservation]
    ) -> bool:
        rivals, own = self._binding(offer, among), self._register.of(offer.gang.uid)
        if not (rivals and self._register.deny_quota(rivals, offer)):
            return False
        if own and own.at < min(rival.at for rival in rivals):
            return False  # its reservation is to be put off
        for rival in rivals:
            self._register.hold_back(eq_class, rival)
        return True

    def _contenders(self, eq_class: EquivalenceClass, offer: Offer) -> list[Gang]:
        head, first = eq_class.head, self._register.by_queue.get(offer.queue.name)
        in_order = offer.queue.strict or offer.victims or (first and first.gang is head)
        if in_order or (peer := eq_class.shortest) is None or peer is head:
            return [head]
        behind = first is not None and self._queues.class_of(first.gang) is not eq_class
        return [peer, head] if behind else [head, peer]

    def _binding(
        self, offer: Offer, among: Iterable[Reservation] | None = None
    ) -> list[Reservation]:
        cache, queues, own = self._cache, self._queues, self._register.of(offer.gang.uid)
        ends, eq_class = cache.now + cache.run_time(offer.gang), queues.class_of(offer.gang)
        if among is None:
            among = self._register.near(offer.gang, offer.choice.admission)
        return [
            each
            for each in among
            if ends > each.at
            and queues.class_of(each.gang) is not eq_class
            and (own is None or each.precedence < own.precedence)
            and each.binds(cache, offer)
        ]

    def _around(
        self, eq_class: EquivalenceClass, offer: Offer, in_the_way: list[Reservation]
    ) -> Offer | None:
        if self._is_clear(offer, in_the_way):
            return offer
        for _ in range(MOST_DETOURS):
            with self._register.respected(*in_the_way):
                other = make_offer(self._cache, offer.queue.without_preemption(), offer.gang, ())
            if snags_of(other).crowded:
                self._queues.unschedulable.setdefault(eq_class, False)
            if not is_viable(other):
                break
            offer = other
            if not (more := [each for each in self._binding(offer) if each not in in_the_way]):
                return offer
            in_the_way += more
        self._hold_back(eq_class, offer, in_the_way)
        return None

    def _is_clear(self, offer: Offer, rivals: list[Reservation]) -> bool:
        """Whether it shares nothing with them but a tree, which has quota for all."""
        nodes = offer.choice.admission.nodes
        return not (
            offer.victims
            or offer.gang.namespace in self._cache.cluster.allowances
            or any(not nodes.isdisjoint(rival.admission.nodes) for rival in rivals)
            or self._register.deny_quota(rivals, offer)
        )

    def _hold_back(
        self, eq_class: EquivalenceClass, offer: Offer, in_the_way: list[Reservation]
    ) -> None:
        """If it has a reservation itself, others may use that room until the first has its own."""
        for each in in_the_way:
            self._register.hold_back(eq_class, each)
        own, until = self._register.of(offer.gang.uid), min(each.at for each in in_the_way)
        if own and own.at < until:
            self._register.add(replace(own, at=until))
