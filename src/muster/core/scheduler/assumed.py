"""Decisions that are charged in the cache, but not yet written to their Workloads.

An admission is charged as soon as it is decided, while quota is freed only when a Workload shows
that it is. So whichever writes survive a crash, the stored admissions are within quota, and the
rest is decided again.

A preemptor is charged while its victims still are. This pending preemption keeps other gangs from
taking the room that the victims free.
"""

from msgspec import Struct
from msgspec.structs import replace

from muster import defaults
from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import Admission, Eviction
from muster.core.model.gang import Gang
from muster.core.nomination.node_assigner import assign_nodes
from muster.core.nomination.nomination import Nomination
from muster.core.nomination.required_domains import stray_nodes

# Seconds that a preemptor waits for its victims before it looks elsewhere. It is a little more than
# the longest grace period that they get by default.
PREEMPTION_TIMEOUT = defaults.MAX_TERMINATION_GRACE_PERIOD + 60.0
# Seconds after the victims are gone, for a ResourceQuota to catch up or claims to be released.
QUOTA_SYNC_DELAY = 5.0


class PendingPreemption(Struct, frozen=True):
    victims: frozenset[str]
    expires_at: float


class Assumed:
    """Assumed admissions, evictions and pending preemptions, each by the gang's UID."""

    def __init__(self, cache: Cache) -> None:
        self.admissions: set[str] = set()
        self.evictions: dict[str, Eviction] = {}
        self.preemptions: dict[str, PendingPreemption] = {}
        self.stuck_victims: set[str] = set()
        self.changed: dict[str, None] = {}  # gangs whose next action may have changed
        self._cache = cache

    def assume(self, nomination: Nomination, now: float) -> None:
        """Admit the nominated gang, or evict its victims and keep their room for it."""
        gang, usage = nomination.gang, nomination.flavors.usage
        if gang.holds_quota:
            gang, usage = replace(gang, holds_quota=False), self._cache.workloads[gang.uid].usage
        admitted = AdmittedWorkload(gang, nomination.flavors.admission, usage, now)
        if not nomination.victims:
            self._assume_admission(admitted, now)
            return
        for victim in nomination.victims:
            # A victim that is already leaving is evicted too: a finalizer on its job may be keeping
            # its pods alive.
            self._cache.add(replace(victim.workload, state=AdmissionState.EVICTED))
            eviction = Eviction(victim.reason, gang, preemptor_queue=admitted.admission.queue)
            self.evictions.setdefault(victim.workload.gang.uid, eviction)
            self.changed[victim.workload.gang.uid] = None
        self._cache.add(replace(admitted, state=AdmissionState.AWAITING_VICTIMS))
        awaited = frozenset(victim.workload.gang.uid for victim in nomination.victims)
        self.preemptions[gang.uid] = PendingPreemption(awaited, now + PREEMPTION_TIMEOUT)

    def update(self, admitted: AdmittedWorkload, admission: Admission) -> None:
        """Move or resize a running gang. What it gives up stays charged until that is written."""
        old, new = admitted.usage, admission.usage(admitted.gang)
        usage = {fr: max(old.get(fr, 0), new.get(fr, 0)) for fr in (*old, *new)}
        self._assume_admission(
            replace(admitted, admission=admission, usage=usage), admitted.admitted_at
        )

    def evict_for(self, uids: list[str], victim: AdmittedWorkload, eviction: Eviction) -> None:
        """Evict a gang that is in the way of these. Those that await victims await it too."""
        uid = victim.gang.uid
        self._cache.add(replace(victim, state=AdmissionState.EVICTED))
        self.evictions.setdefault(uid, eviction)
        self.changed[uid] = None
        for each in self.preemptions.keys() & uids:
            preemption = self.preemptions[each]
            self.preemptions[each] = replace(preemption, victims=preemption.victims | {uid})

    def complete_preemptions(self, now: float) -> list[AdmittedWorkload]:
        """Admit each preemptor whose room is free, and drop each that has timed out.

        Returns both.
        """
        ended = []
        for uid, preemption in list(self.preemptions.items()):
            admitted = self._cache.workloads[uid]
            if not self.pending_victims():
                delay = QUOTA_SYNC_DELAY * self._is_freed_late(admitted.gang)
                preemption = replace(preemption, expires_at=min(preemption.expires_at, now + delay))
                self.preemptions[uid] = preemption
            if admission := self._room_for(admitted, preemption):
                del self.preemptions[uid]
                self._assume_admission(
                    replace(admitted, admission=replace(admission, preempted=True)), now
                )
            elif now >= preemption.expires_at:
                for victim in self._still_leaving(preemption):
                    self.stuck_victims.add(victim.gang.uid)
                    self._cache.add(replace(victim, state=AdmissionState.STUCK))
                self.forget(uid)
            else:
                continue
            ended.append(admitted)
        return ended

    def pending_victims(self) -> list[AdmittedWorkload]:
        """The victims of all pending preemptions that are still charged."""
        return [
            victim
            for preemption in self.preemptions.values()
            for victim in self._still_leaving(preemption)
        ]

    def forget(self, uid: str) -> AdmittedWorkload | None:
        self.admissions.discard(uid)
        self.stuck_victims.discard(uid)
        self.evictions.pop(uid, None)
        self.preemptions.pop(uid, None)
        return self._cache.remove(uid)

    def _assume_admission(self, admitted: AdmittedWorkload, now: float) -> None:
        self._cache.add(replace(admitted, state=AdmissionState.ADMITTED, admitted_at=now))
        self.admissions.add(admitted.gang.uid)
        self.changed[admitted.gang.uid] = None

    def _is_freed_late(self, gang: Gang) -> bool:
        cluster = self._cache.cluster
        has_devices = any(map(cluster.nodes.devices.concerns, cluster.assumed(gang)))
        return has_devices or gang.namespace in cluster.quotas

    def _still_leaving(self, preemption: PendingPreemption) -> list[AdmittedWorkload]:
        victims = (self._cache.workloads.get(uid) for uid in sorted(preemption.victims))
        return [victim for victim in victims if victim and victim.state is AdmissionState.EVICTED]

    def _room_for(
        self, admitted: AdmittedWorkload, preemption: PendingPreemption
    ) -> Admission | None:
        """The preemptor's admission if it can start now, on its assigned nodes or on free ones."""
        cache, gang = self._cache, admitted.gang
        victims_gone = not self._still_leaving(preemption)
        # Other preemptors are charged beside their own victims, so that room counts twice.
        others = [
            cache.workloads[uid] for uid in self.preemptions if victims_gone and uid != gang.uid
        ]
        with cache.without(others):
            as_assigned = victims_gone and cache.cluster.can_place(gang)
            with cache.without([admitted]):
                if not cache.tree.queues[admitted.admission.queue].fits(admitted.usage):
                    return None
        if as_assigned and not stray_nodes(cache, gang, admitted.admission):
            return admitted.admission
        with cache.without([admitted]):
            placed = assign_nodes(cache, gang, admitted.admission)
        return placed if isinstance(placed, Admission) else None
