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

MOST_RETRIES = 4  # nominations for one gang, each around more reservations than the last


class Backfill:
    def __init__(self, cache: Cache, queues: PendingQueues, reservations: Reservations) -> None:
        self._cache = cache
        self._queues = queues
        self._reservations = reservations

    def allowed(self, eq_class: EquivalenceClass, nomination: Nomination) -> Nomination | None:
        """What the reservations allow of the head's nomination, for it or another of its class.

        Behind a reservation the shortest gang goes first, which shortens the mean wait.
        """
        if not self._reservations.by_queue:
            return nomination
        if nomination.flavors.admission.awaits_nodes:
            with nomination.quota.root.grown():
                return self._allowed(eq_class, nomination)
        return self._allowed(eq_class, nomination)

    def _allowed(self, eq_class: EquivalenceClass, nomination: Nomination) -> Nomination | None:
        gangs = self._gangs_to_try(eq_class, nomination)
        nominations = [replace(nomination, gang=gang) for gang in gangs]
        denied = 0
        for each in nominations:
            if not (blocking := self._blocking(each)):
                return each
            if each.is_fixed and self._reservations.deny_quota(blocking, each):
                self._hold_back(eq_class, each, blocking)
                denied += 1
            elif allowed := self._around(eq_class, each, blocking):
                return allowed
        only_quota = denied == len(nominations) and not nomination.victims
        eq_class.denied_nomination = nomination if only_quota else None
        return None

    def denies_again(self, eq_class: EquivalenceClass, nomination: Nomination) -> bool:
        """Whether `allowed` would refuse for lack of quota, whichever nodes the pods got."""
        among = self._reservations.in_tree(nomination.quota)
        gangs = self._gangs_to_try(eq_class, nomination)
        return all(self._keeps_out(eq_class, replace(nomination, gang=g), among) for g in gangs)

    def denies_preemption(self, eq_class: EquivalenceClass, nomination: Nomination) -> bool:
        """Like `denies_again`, whichever victims it found.

        A gang that reclaims its own queue's quota passes the reservations of other queues.
        """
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
        blocking, own = (
            self._blocking(nomination, among),
            self._reservations.of(nomination.gang.uid),
        )
        if not (blocking and self._reservations.deny_quota(blocking, nomination)):
            return False
        if own and own.at < min(each.at for each in blocking):
            return False  # its own reservation has to be put off, which only `allowed` does
        for each in blocking:
            self._reservations.hold_back(eq_class, each)
        return True

    def _gangs_to_try(self, eq_class: EquivalenceClass, nomination: Nomination) -> list[Gang]:
        """The gangs of the class that may use the nomination, in the order to try them."""
        head, first = eq_class.head, self._reservations.by_queue.get(nomination.queue.name)
        is_ours = first is not None and self._queues.class_of(first.gang) is eq_class
        if nomination.queue.strict or nomination.victims:
            return [head]
        if first and is_ours and (first.gang is head or head.requires_domain):
            return [first.gang]  # for a domain, that need not be the oldest
        if (peer := eq_class.shortest) is None or peer is head:
            return [head]
        return [peer, head] if first and not is_ours else [head, peer]

    def _blocking(
        self, nomination: Nomination, among: Iterable[Reservation] | None = None
    ) -> list[Reservation]:
        """The reservations that the nomination has to respect."""
        cache, queues, own = self._cache, self._queues, self._reservations.of(nomination.gang.uid)
        ends = cache.now + cache.run_time(nomination.gang)
        eq_class = queues.class_of(nomination.gang)
        if among is None:
            among = self._reservations.near(nomination.gang, nomination.flavors.admission)
        return [
            each
            for each in among
            if ends > each.at
            and queues.class_of(each.gang) is not eq_class
            and (own is None or each.precedence < own.precedence)
            and each.blocks(cache, nomination)
        ]

    def _around(
        self, eq_class: EquivalenceClass, nomination: Nomination, in_the_way: list[Reservation]
    ) -> Nomination | None:
        """The nomination, or another for the same gang, that leaves the reservations their room."""
        if self._is_clear(nomination, in_the_way):
            return nomination
        queue = nomination.queue.without_preemption()
        # Pods that fit in the reserved room must not be left pending: they would be bound there.
        scale_up = nomination.flavors.admission.awaits_nodes
        for _ in range(MOST_RETRIES):
            with self._reservations.respected(*in_the_way):
                other = nominate(self._cache, queue, nomination.gang, (), scale_up=scale_up)
            if blockers_of(other).no_nodes:
                self._queues.unschedulable.setdefault(eq_class, False)
            if not is_viable(other):
                break
            nomination = other
            if not (
                more := [each for each in self._blocking(nomination) if each not in in_the_way]
            ):
                return nomination
            in_the_way += more
        self._hold_back(eq_class, nomination, in_the_way)
        return None

    def _is_clear(self, nomination: Nomination, blocking: list[Reservation]) -> bool:
        """Whether it shares only a quota tree with them, and the tree has quota for all."""
        nodes = nomination.flavors.admission.nodes
        return not (
            nomination.victims
            or nomination.gang.namespace in self._cache.cluster.quotas
            or any(not nodes.isdisjoint(each.admission.nodes) for each in blocking)
            or self._reservations.deny_quota(blocking, nomination)
        )

    def _hold_back(
        self, eq_class: EquivalenceClass, nomination: Nomination, in_the_way: list[Reservation]
    ) -> None:
        """Have the class requeued when one of these reservations goes.

        If the gang has an earlier reservation itself, that is put off, so others can use its room.
        """
        for each in in_the_way:
            self._reservations.hold_back(eq_class, each)
        own, until = self._reservations.of(nomination.gang.uid), min(each.at for each in in_the_way)
        if own and own.at < until:
            self._reservations.add(replace(own, at=until))
