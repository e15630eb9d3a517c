"""Trying out a set of victims on the books, and the rules that both policies share."""

import math
from collections.abc import Callable, Container, Iterable

from msgspec import Struct

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import EvictionReason
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.resources import FlavorResource, Usage

_Place = tuple[bool, bool, int, float, float, str]


class Preemptor(Struct, frozen=True):
    """A gang that wants more than is free."""

    gang: Gang
    queue: Queue
    quota: QuotaNode
    usage: Usage
    contested: frozenset[FlavorResource]
    has_room: Callable[[], bool] | None = None  # on nodes and in its namespace, as the books stand
    for_nodes: bool = False  # so a gang that holds none of the contested quota may be in its way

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
    def __init__(
        self, cache: Cache, preemptor: Preemptor, gone: Container[str], largest_first: bool
    ) -> None:
        self.cache = cache
        self.preemptor = preemptor
        self.victims: list[Victim] = []
        self.min_run_time_ends = (
            math.inf
        )  # when a gang that was spared for its minimum run time has had it
        self.lacked_nodes = False  # at some point it had its quota, and no room
        self._places: dict[str, _Place] = {}
        self._gone = gone
        self._largest_first = largest_first
        self._entitled = preemptor.quota.owns(preemptor.usage)

    def candidates(self, quota: QuotaNode) -> list[AdmittedWorkload]:
        """The gangs of one queue that the policy allows to be taken, in the order to take them."""
        own = quota is self.preemptor.quota
        policy = (
            self.preemptor.queue.preemption.in_queue
            if own
            else self.preemptor.queue.preemption.in_cohort
        )
        if not (own or self._may_reclaim(quota)):
            return []
        if not may_outrank(self.cache, self.preemptor.gang, quota, policy):
            return []
        return self.in_order(
            admitted
            for admitted in self.cache.in_queue(quota.name)
            if _outranks(self.preemptor.gang, admitted.gang, policy)
            and (
                self.preemptor.for_nodes or not self.preemptor.contested.isdisjoint(admitted.usage)
            )
            and self.may_take(admitted)
        )

    def may_take(self, admitted: AdmittedWorkload) -> bool:
        """Whatever the policy. A gang's own opt-out cannot keep what belongs to another queue."""
        own = admitted.admission.queue == self.preemptor.queue.name
        return (
            (admitted.gang.preemptable or not own or admitted.state is not AdmissionState.ADMITTED)
            and admitted.state is not AdmissionState.STUCK
            and admitted.gang.uid not in self._gone
            and not self._would_loop(admitted.gang, entitled=own or self._entitled)
            and not self._in_min_run_time(admitted)
        )

    def in_order(self, workloads: Iterable[AdmittedWorkload]) -> list[AdmittedWorkload]:
        """Gangs that differ by a boost change places, so it shields none at another's cost."""
        ordered = sorted(workloads, key=self.order)
        if not any(admitted.gang.boost for admitted in ordered):
            return ordered
        peers: dict[object, list[AdmittedWorkload]] = {}
        for each in ordered:
            peers.setdefault((each.gang.namespace, self.order(each)[:3]), []).append(each)
        for group in peers.values():
            uids = (each.gang.uid for each in sorted(group, key=lambda each: each.gang.boost))
            self._places.update(zip(uids, list(map(self.order, group)), strict=True))
        return sorted(ordered, key=self.order)

    def order(self, admitted: AdmittedWorkload) -> _Place:
        """Those that lose nothing, then other queues', the lowest priority, the least loss."""
        return self._places.get(admitted.gang.uid) or (
            admitted.state is AdmissionState.ADMITTED,
            admitted.admission.queue == self.preemptor.queue.name,
            admitted.gang.priority,
            -self._size(admitted) if self._largest_first else 0,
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
        """The last that was taken has just made it fit."""
        self.reprieve(self.victims[-2::-1], borrowing=borrowing)

    def reprieve(self, victims: Iterable[Victim], *, borrowing: bool = True) -> None:
        """Each in turn, if it still fits beside that one."""
        for victim in victims:
            self.charge(victim.workload)
            if self.fits(borrowing=borrowing):
                self.victims.remove(victim)
            else:
                self.charge(victim.workload, -1)

    def restart(self) -> None:
        while self.victims:
            self.charge(self.victims.pop().workload)

    def _may_reclaim(self, quota: QuotaNode) -> bool:
        return self.cache.config.queues[quota.name].reclaimable and quota.borrows(
            self.preemptor.contested
        )

    def _in_min_run_time(self, admitted: AdmittedWorkload) -> bool:
        cache = self.cache
        guaranteed = cache.config.queues[admitted.admission.queue].timing.min_run_time
        until = admitted.admitted_at + guaranteed
        if not guaranteed or admitted.state is not AdmissionState.ADMITTED or until <= cache.now:
            return False
        self.min_run_time_ends = min(self.min_run_time_ends, until)
        return True

    def _would_loop(self, other: Gang, *, entitled: bool) -> bool:
        """A gang does not strike back at one that displaced it; if entitled, it may do so once.

        Priorities, quotas and shares can chase each other in a circle. Everyone in such a circle
        comes to have displaced everyone else, directly or not, and so it stops here.
        """
        gang = self.preemptor.gang
        return other.uid in gang.preempted_by and (not entitled or gang.uid in other.preempted_by)

    def _size(self, admitted: AdmittedWorkload) -> float:
        usage = self.preemptor.usage
        return sum(admitted.usage.get(fr, 0) / usage[fr] for fr in sorted(self.preemptor.contested))


def may_outrank(cache: Cache, gang: Gang, quota: QuotaNode, policy: PreemptionPolicy) -> bool:
    """False if the policy lets it take no gang of that queue, whichever they are."""
    if policy in (PreemptionPolicy.NONE, PreemptionPolicy.ANY):
        return policy is PreemptionPolicy.ANY
    lead = cache.priority_margin(gang, quota.name)
    return lead >= 0 if policy is PreemptionPolicy.LOWER_OR_NEWER else lead > 0


def _outranks(gang: Gang, other: Gang, policy: PreemptionPolicy) -> bool:
    if policy is PreemptionPolicy.LOWER_OR_NEWER and not (
        gang.outranks(other) or other.outranks(gang)
    ):
        return (gang.queued_at, gang.sequence) < (other.queued_at, other.sequence)
    return policy is PreemptionPolicy.ANY or gang.outranks(other)
