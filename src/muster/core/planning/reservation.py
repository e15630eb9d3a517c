"""A reservation, and when a running gang is expected to end."""

import math

from msgspec import Struct

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.cache.entitlement import are_ranked
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.model.resources import Usage
from muster.core.nomination import new_nodes
from muster.core.nomination.demand import domains_in_words
from muster.core.nomination.node_assigner import is_free
from muster.core.nomination.nomination import Nomination

SHORTEST_OVERRUN = 60.0


class End(Struct, frozen=True):
    at: float
    sure: bool  # otherwise a guess, which dates a reservation but frees nothing for backfill


def end_of(cache: Cache, admitted: AdmittedWorkload) -> End:
    """A gang that has overrun its time is expected to overrun by up to as much again."""
    if admitted.state is AdmissionState.EVICTED:
        return End(cache.now, sure=True)
    due = admitted.admitted_at + cache.run_time(admitted.gang)
    if due >= cache.now:
        has_begun = not admitted.admission.awaits_checks
        return End(due, sure=has_begun and admitted.gang.run_time is not None)
    overrun = max(cache.now - due, SHORTEST_OVERRUN)
    return End(due + 2 ** math.floor(math.log2(overrun) + 1), sure=False)


class Reservation(Struct, frozen=True, eq=False):
    nomination: Nomination  # as it will be then
    at: float
    made_at: float

    @property
    def gang(self) -> Gang:
        return self.nomination.gang

    @property
    def admission(self) -> Admission:
        return self.nomination.flavors.admission

    @property
    def usage(self) -> Usage:
        return self.nomination.flavors.usage

    @property
    def precedence(self) -> tuple[int, tuple[object, ...]]:
        """The order among reservations. It is total, so that no two wait for each other."""
        return self.nomination.flavors.borrow_level, self.gang.rank

    def domains(self, cache: Cache) -> str:
        return domains_in_words(cache, self.gang, self.admission)

    def is_free(self, cache: Cache) -> bool:
        if self.admission.awaits_nodes and new_nodes.obstacle(cache, self.gang, self.admission):
            return False
        return self.nomination.quota.fits(self.usage) and is_free(cache, self.gang, self.admission)

    def is_like(self, other: "Reservation") -> bool:
        same_order = (self.at, self.precedence) == (other.at, other.precedence)
        return same_order and self.admission == other.admission

    def yields_to(self, cache: Cache, other: Gang) -> bool:
        """Whether another gang of its own queue comes first."""
        if other.holds_quota != self.gang.holds_quota:
            return other.holds_quota
        queue, order = self.nomination.queue, cache.past_usage
        return (order.precedes if queue.strict else order.outranks)(queue.name, other, self.gang)

    def blocks(self, cache: Cache, nomination: Nomination) -> bool:
        """Whether the nomination may take reserved room, and its gang has no better right to it."""
        ours, theirs, flavors = self.nomination.quota, nomination.quota, nomination.flavors
        if not self._contends(cache, nomination):
            return False
        if ours is theirs:
            return not self.yields_to(cache, nomination.gang)
        if are_ranked(ours, theirs) and self.nomination.entitlement != nomination.entitlement:
            return self.nomination.entitlement > nomination.entitlement
        if nomination.victims and not flavors.borrow_level:
            return False  # a queue may always reclaim its own quota
        if ours.root is theirs.root and ours.fair_sharing:
            our_branch, their_branch = ours.branches(theirs)
            share = nomination.shares[len(their_branch.path_to_root) - 2][1]
            return (our_branch.share(), self.gang.rank) < (share, nomination.gang.rank)
        return self.precedence < (flavors.borrow_level, nomination.gang.rank)

    def _contends(self, cache: Cache, nomination: Nomination) -> bool:
        """Whether the two draw on the same quota, nodes or ResourceQuota."""
        same_tree = self.nomination.quota.root is nomination.quota.root
        namespace = self.gang.namespace
        return (
            (same_tree and not self.usage.keys().isdisjoint(nomination.flavors.usage))
            or not self.admission.nodes.isdisjoint(nomination.flavors.admission.nodes)
            or (nomination.gang.namespace == namespace and namespace in cache.cluster.quotas)
        )
