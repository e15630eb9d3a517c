"""Decisions that stand in the books, and that the ledger does not show yet.

A grant is charged at once, while quota comes back only when the ledger says so. Whichever of the
writes survive a crash, then, the ledger is within quota, and the rest is decided again.

A preemptor gets a promise: it is charged while its victims still are, so that nobody else can take
what they free.
"""

from msgspec import Struct
from msgspec.structs import replace

from muster import defaults
from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import Admission, Eviction
from muster.core.nomination.node_assigner import assign_nodes
from muster.core.nomination.nomination import Nomination

# Seconds that a preemptor waits for its victims before it looks elsewhere. It is a little more than
# the longest grace period that they get by default.
PREEMPTION_TIMEOUT = defaults.MAX_TERMINATION_GRACE_PERIOD + 60.0
QUOTA_SYNC_DELAY = 5.0  # after they have gone, for a ResourceQuota's count to catch up


class PendingPreemption(Struct, frozen=True):
    victims: frozenset[str]
    expires_at: float


class Assumed:
    """Everything is keyed by the gang's UID."""

    def __init__(self, cache: Cache) -> None:
        self.admissions: set[str] = set()
        self.evictions: dict[str, Eviction] = {}
        self.preemptions: dict[str, PendingPreemption] = {}
        self.stuck_victims: set[str] = set()
        self.changed: dict[str, None] = {}  # gangs with something new to be written
        self._cache = cache

    def assume(self, nomination: Nomination, now: float) -> None:
        gang = nomination.gang
        admitted = AdmittedWorkload(
            gang, nomination.flavors.admission, nomination.flavors.usage, now
        )
        if not nomination.victims:
            self._assume_admission(admitted, now)
            return
        for victim in nomination.victims:
            # Even one that is leaving is told, as a finalizer on its job may be keeping its pods.
            self._cache.add(replace(victim.workload, state=AdmissionState.EVICTED))
            self.evictions.setdefault(victim.workload.gang.uid, Eviction(victim.reason, gang))
            self.changed[victim.workload.gang.uid] = None
        self._cache.add(replace(admitted, state=AdmissionState.AWAITING_VICTIMS))
        awaited = frozenset(victim.workload.gang.uid for victim in nomination.victims)
        self.preemptions[gang.uid] = PendingPreemption(awaited, now + PREEMPTION_TIMEOUT)

    def update(self, admitted: AdmittedWorkload, admission: Admission) -> None:
        """Move or resize a running gang. What that gives up stays charged until it is written."""
        old, new = admitted.usage, admission.usage(admitted.gang)
        usage = {fr: max(old.get(fr, 0), new.get(fr, 0)) for fr in (*old, *new)}
        self._assume_admission(
            replace(admitted, admission=admission, usage=usage), admitted.admitted_at
        )

    def complete_preemptions(self, now: float) -> list[AdmittedWorkload]:
        """Admit each preemptor whose room is free. Returns the promises that have ended."""
        ended = []
        for uid, preemption in list(self.preemptions.items()):
            admitted = self._cache.workloads[uid]
            if not self.pending_victims():
                lingers = QUOTA_SYNC_DELAY * (admitted.gang.namespace in self._cache.cluster.quotas)
                preemption = replace(
                    preemption, expires_at=min(preemption.expires_at, now + lingers)
                )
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
        """The victims that are on their way out."""
        return [
            h for preemption in self.preemptions.values() for h in self._still_leaving(preemption)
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

    def _still_leaving(self, preemption: PendingPreemption) -> list[AdmittedWorkload]:
        victims = (self._cache.workloads.get(uid) for uid in sorted(preemption.victims))
        return [victim for victim in victims if victim and victim.state is AdmissionState.EVICTED]

    def _room_for(
        self, admitted: AdmittedWorkload, preemption: PendingPreemption
    ) -> Admission | None:
        """It takes the seats that it was promised, or others that nobody was."""
        cache, gang = self._cache, admitted.gang
        cleared = not self._still_leaving(preemption)
        # Other promises stand beside their victims, and so count twice until those are gone.
        others = [cache.workloads[uid] for uid in self.preemptions if cleared and uid != gang.uid]
        with cache.without(others):
            as_promised = cleared and cache.cluster.can_place(gang)
            with cache.without([admitted]):
                if not cache.tree.queues[admitted.admission.queue].fits(admitted.usage):
                    return None
        if as_promised:
            return admitted.admission
        with cache.without([admitted]):
            seated = assign_nodes(cache, gang, admitted.admission)
        return seated if isinstance(seated, Admission) else None
