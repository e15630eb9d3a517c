"""Trying out a set of victims on the cache, and the rules that all preemption policies share."""

import math
from collections.abc import Callable, Container, Iterable

from msgspec import Struct

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import EvictionReason
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.resources import FlavorResource, Usage
from muster.core.preemption.domain_room import Demand

_SortKey = tuple[int, bool, int, float, float, str]


class Preemptor(Struct, frozen=True):
    """A gang that wants more than is free."""

    gang: Gang
    queue: Queue
    quota: QuotaNode
    usage: Usage
    contested: frozenset[FlavorResource]  # the quota that it lacks
    # Whether its pods fit on nodes and in ResourceQuotas, as the cache is now.
    has_room: Callable[[], bool] | None = None
    for_nodes: bool = False  # gangs that use none of the contested quota are candidates too
    demand: Demand | None = None  # its pods that are to share a domain
    # Once a domain is chosen: the UIDs of the gangs to take first, and of all that may be taken.
    first: Container[str] = ()
    among: Container[str] | None = None

    def is_met(self) -> bool:
        return self.quota.fits(self.usage) and (self.has_room is None or self.has_room())


class Victim(Struct, frozen=True):
    workload: AdmittedWorkload
    reason: EvictionReason

    @property
    def must_stop(self) -> bool:
        """False if it is leaving anyway, or is itself still waiting for its victims."""
        return self.workload.state is AdmissionState.ADMITTED


class Simulation:
    """Victims are taken off the cache itself. `restart` puts them back, and must be called last."""

    def __init__(
        self, cache: Cache, preemptor: Preemptor, gone: Container[str], largest_first: bool
    ) -> None:
        self.cache = cache
        self.preemptor = preemptor
        self.victims: list[Victim] = []
        # The earliest time at which a candidate that its minimum run time protected can be taken.
        self.min_run_time_ends = math.inf
        self.lacked_nodes = False  # at some point the preemptor had its quota, but no nodes
        self._sort_keys: dict[str, _SortKey] = {}
        self._gone = gone
        self._largest_first = largest_first
        self._entitled = preemptor.quota.owns(preemptor.usage)

    def candidates(self, quota: QuotaNode) -> list[AdmittedWorkload]:
        """The gangs of one queue that the policy allows as victims, in the order to take them."""
        preemptor, policies = self.preemptor, self.preemptor.queue.preemption
        own = quota is preemptor.quota
        policy = policies.in_queue if own else policies.in_cohort
        if not (own or self._may_reclaim(quota)):
            return []
        if not may_outrank(self.cache, preemptor.gang, quota, policy):
            return []
        return self.in_order(
            admitted
            for admitted in self.cache.in_queue(quota.name)
            if _outranks(preemptor.gang, admitted.gang, policy)
            and not (own and self._went_first_by_usage(admitted.gang))
            and (preemptor.for_nodes or not preemptor.contested.isdisjoint(admitted.usage))
            and self.may_take(admitted)
        )

    def may_take(self, admitted: AdmittedWorkload) -> bool:
        """The checks that hold under every policy.

        A gang that opts out of preemption is safe only from its own queue.
        """
        own, among = admitted.admission.queue == self.preemptor.queue.name, self.preemptor.among
        return (
            (among is None or admitted.gang.uid in among)
            and (
                admitted.gang.preemptable
                or not own
                or admitted.state is not AdmissionState.ADMITTED
            )
            and admitted.gang.stoppable
            and admitted.state is not AdmissionState.STUCK
            and admitted.gang.uid not in self._gone
            and not self._would_loop(admitted.gang, entitled=own or self._entitled)
            and not self._in_min_run_time(admitted)
        )

    def in_order(self, workloads: Iterable[AdmittedWorkload]) -> list[AdmittedWorkload]:
        """In a queue that admits by usage, the local queue that has used most gives way first.

        Usage means nothing to other queues, so gangs trade only the positions that their queue has.
        """
        ordered, past_usage = self._by_priority(workloads), self.cache.past_usage
        if not past_usage.scales:
            return ordered
        peers: dict[tuple[str, int], list[AdmittedWorkload]] = {}
        for each in ordered:
            peers.setdefault((each.admission.queue, self.order(each)[0]), []).append(each)
        for group in peers.values():
            self._trade_positions(group, lambda w: -past_usage.of(w.admission.queue, w.gang))
        return sorted(ordered, key=self.order)

    def _trade_positions(
        self, group: list[AdmittedWorkload], key: Callable[[AdmittedWorkload], float]
    ) -> None:
        uids = (each.gang.uid for each in sorted(group, key=key))
        self._sort_keys.update(zip(uids, list(map(self.order, group)), strict=True))

    def _by_priority(self, workloads: Iterable[AdmittedWorkload]) -> list[AdmittedWorkload]:
        """Sort by `order`, and then by boost among the positions that each namespace has.

        So a boost protects a gang only at the cost of others in its own namespace.
        """
        ordered = sorted(workloads, key=self.order)
        if any(admitted.gang.boost for admitted in ordered):
            ordered = self._by_boost(ordered)
        return sorted(ordered, key=self.can_wait) if self.preemptor.first else ordered

    def can_wait(self, admitted: AdmittedWorkload) -> bool:
        """False for the gangs that are in the way in the chosen domain, which go before all."""
        return admitted.gang.uid not in self.preemptor.first

    def _by_boost(self, ordered: list[AdmittedWorkload]) -> list[AdmittedWorkload]:
        peers: dict[object, list[AdmittedWorkload]] = {}
        for each in ordered:
            peers.setdefault((each.gang.namespace, self.order(each)[:3]), []).append(each)
        for group in peers.values():
            self._trade_positions(group, lambda each: each.gang.boost)
        return sorted(ordered, key=self.order)

    def order(self, admitted: AdmittedWorkload) -> _SortKey:
        """First those that need not stop, then other queues', lowest priority, least work lost."""
        return self._sort_keys.get(admitted.gang.uid) or (
            _loss(admitted),
            admitted.admission.queue == self.preemptor.queue.name,
            admitted.gang.priority,
            -self.size(admitted) if self._largest_first else 0,
            -admitted.saved_at,
            admitted.gang.uid,
        )

    def charge(self, admitted: AdmittedWorkload, sign: int = 1) -> None:
        self.cache.charge(admitted, sign, on_nodes=self.preemptor.has_room is not None)

    def take(self, admitted: AdmittedWorkload, reason: EvictionReason) -> None:
        self.charge(admitted, -1)
        self.victims.append(Victim(admitted, reason))

    def fits(self, *, borrowing: bool = True) -> bool:
        quota, usage, has_room = self.preemptor.quota, self.preemptor.usage, self.preemptor.has_room
        if not ((borrowing or quota.owns(usage)) and quota.fits(usage)):
            return False
        if has_room is None or has_room():
            return True
        self.lacked_nodes = True
        return False

    def fill_back(self, *, borrowing: bool = True) -> None:
        """Put back the victims that are not needed. The last one is: it made the preemptor fit."""
        self.reprieve(self.victims[-2::-1], borrowing=borrowing)

    def reprieve(self, victims: Iterable[Victim], *, borrowing: bool = True) -> None:
        """Put back each victim in turn, if the preemptor still fits beside it."""
        for victim in victims:
            self.charge(victim.workload)
            if self.fits(borrowing=borrowing):
                self.victims.remove(victim)
            else:
                self.charge(victim.workload, -1)

    def restart(self) -> None:
        while self.victims:
            self.charge(self.victims.pop().workload)

    def _went_first_by_usage(self, other: Gang) -> bool:
        """Being older gives no right to preempt a gang that is ahead for its lower usage."""
        gang, queue, usage = self.preemptor.gang, self.preemptor.queue.name, self.cache.past_usage
        return usage.of(queue, other) < usage.of(queue, gang) and not gang.outranks(other)

    def _may_reclaim(self, quota: QuotaNode) -> bool:
        reclaimable = self.cache.config.queues[quota.name].reclaimable
        return reclaimable and quota.borrows(self.preemptor.contested)

    def _in_min_run_time(self, admitted: AdmittedWorkload) -> bool:
        cache = self.cache
        min_run_time = cache.config.queues[admitted.admission.queue].timing.min_run_time
        until = admitted.admitted_at + min_run_time
        if not (min_run_time and admitted.is_running) or until <= cache.now:
            return False
        self.min_run_time_ends = min(self.min_run_time_ends, until)
        return True

    def _would_loop(self, other: Gang, *, entitled: bool) -> bool:
        """A gang may not preempt one that preempted it; if it is `entitled`, it may do so once.

        Priorities, quotas and shares can make gangs preempt each other in a circle. Each gang of
        such a circle ends up in the `preempted_by` of all the others, so the circle stops here.
        """
        gang = self.preemptor.gang
        return other.uid in gang.preempted_by and (not entitled or gang.uid in other.preempted_by)

    def size(self, admitted: AdmittedWorkload) -> float:
        """Its use of the contested quota, as a multiple of the preemptor's."""
        usage = self.preemptor.usage
        return sum(admitted.usage.get(fr, 0) / usage[fr] for fr in sorted(self.preemptor.contested))


def _loss(admitted: AdmittedWorkload) -> int:
    """What a victim loses: nothing if it is leaving, else its quota alone, else its work too."""
    if admitted.state is not AdmissionState.ADMITTED:
        return 0
    return 1 if admitted.admission.awaits_checks else 2


def may_outrank(cache: Cache, gang: Gang, quota: QuotaNode, policy: PreemptionPolicy) -> bool:
    """False if the policy surely lets the gang preempt nobody in that queue."""
    if policy in (PreemptionPolicy.NONE, PreemptionPolicy.ANY):
        return policy is PreemptionPolicy.ANY
    margin = cache.priority_margin(gang, quota.name)
    return margin >= 0 if policy is PreemptionPolicy.LOWER_OR_NEWER else margin > 0


def _outranks(gang: Gang, other: Gang, policy: PreemptionPolicy) -> bool:
    same_priority = not (gang.outranks(other) or other.outranks(gang))
    if policy is PreemptionPolicy.LOWER_OR_NEWER and same_priority:
        return (gang.queued_at, gang.sequence) < (other.queued_at, other.sequence)
    return policy is PreemptionPolicy.ANY or gang.outranks(other)
