"""When the running gangs will end, and what is promised to a waiting one for then."""

import math

from msgspec import Struct

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.cache.entitlement import are_ranked
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.model.queues import Queue
from muster.core.model.resources import Usage
from muster.core.nomination.node_assigner import is_free
from muster.core.nomination.nomination import Nomination

SHORTEST_OVERRUN = 60.0


class End(Struct, frozen=True):
    at: float
    sure: bool  # otherwise it is a guess, which dates a reservation but frees nothing for others


def end_of(cache: Cache, admitted: AdmittedWorkload) -> End:
    """One that has overrun is expected to overrun by up to as much again."""
    if admitted.state is AdmissionState.EVICTED:
        return End(cache.now, sure=True)
    due = admitted.admitted_at + cache.run_time(admitted.gang)
    if due >= cache.now:
        return End(due, sure=admitted.gang.run_time is not None)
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
        """Among reservations. It is one order for all, so that none wait for each other."""
        return self.nomination.flavors.borrow_level, self.gang.rank

    def is_free(self, cache: Cache) -> bool:
        return self.nomination.quota.fits(self.usage) and is_free(cache, self.gang, self.admission)

    def is_like(self, other: "Reservation") -> bool:
        return (self.at, self.precedence, self.admission) == (
            other.at,
            other.precedence,
            other.admission,
        )

    def yields_to(self, other: Gang, queue: Queue) -> bool:
        """Whether another gang of its own queue comes first."""
        return other.precedes(self.gang) if queue.strict else other.outranks(self.gang)

    def binds(self, cache: Cache, nomination: Nomination) -> bool:
        """Whether the offer might be in its way, and is to a gang with no better right."""
        ours, theirs, flavors = self.nomination.quota, nomination.quota, nomination.flavors
        if not self._contends(cache, nomination):
            return False
        if ours is theirs:
            return not self.yields_to(nomination.gang, nomination.queue)
        if are_ranked(ours, theirs) and self.nomination.entitlement != nomination.entitlement:
            return self.nomination.entitlement > nomination.entitlement
        if nomination.victims and not flavors.borrow_level:
            return False  # a queue may always take back its own
        if ours.root is theirs.root and ours.fair_sharing:
            branch, rival = ours.branches(theirs)
            share = nomination.shares[len(rival.path_to_root) - 2][1]
            return (branch.share(), self.gang.rank) < (share, nomination.gang.rank)
        return self.precedence < (flavors.borrow_level, nomination.gang.rank)

    def _contends(self, cache: Cache, nomination: Nomination) -> bool:
        """Whether the two draw on the same quota, nodes or ResourceQuota."""
        related, namespace = (
            self.nomination.quota.root is nomination.quota.root,
            self.gang.namespace,
        )
        return (
            (related and not self.usage.keys().isdisjoint(nomination.flavors.usage))
            or not self.admission.nodes.isdisjoint(nomination.flavors.admission.nodes)
            or (nomination.gang.namespace == namespace and namespace in cache.cluster.quotas)
        )
