"""Moving a running gang to a flavor that its queue prefers, which Kueue calls concurrent admission.

The gang is evicted only if an ordinary nomination would now give it a better flavor, from room that
no waiting gang can use. That room is held while its pods stop, and then the gang is nominated ahead
of all others. Only the eviction's reason is stored, from which a new leader holds room again.
"""

import math
from collections.abc import Hashable

from msgspec.structs import replace

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.model.gang import PodControl
from muster.core.model.queues import Queue
from muster.core.model.resources import FlavorResource
from muster.core.model.wait_reason import WaitReason
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import Nomination, is_viable
from muster.core.planning.reservations import Reservations
from muster.core.queue.pending import PendingQueues, route
from muster.core.scheduler.assumed import PREEMPTION_TIMEOUT, Assumed
from muster.core.scheduler.errors import attributed_to
from muster.core.workload.info import WorkloadInfo

_NEXT = "/next"  # after the UIDs of a gang and its job, for the room that is held for it


class FlavorMigrator:
    def __init__(
        self, cache: Cache, queues: PendingQueues, assumed: Assumed, reservations: Reservations
    ) -> None:
        self._cache = cache
        self._queues = queues
        self._assumed = assumed
        self._reservations = reservations
        self._migrating: list[Queue] = []
        self._stopping: dict[str, float] = {}  # until when room is held for each gang, by UID
        self._min_run_time_ends = math.inf

    def due_at(self) -> float:
        expiries = (at for uid, at in self._stopping.items() if self._held(uid))
        return min(self._min_run_time_ends, *expiries, math.inf)

    def configure(self) -> None:
        self._migrating = [each for each in self._cache.config.queues.values() if each.migrate_to]
        for uid in self._stopping:
            self._release(uid)  # `review` holds it again, if the new config still allows that

    def load(self, info: WorkloadInfo) -> None:
        if info.evicted is EvictionReason.BETTER_FLAVOR and not info.finished:
            self._stopping[info.gang.uid] = info.evicted_at + PREEMPTION_TIMEOUT

    def review(self) -> list[str]:
        """Keep room for the gangs that are still stopping. Returns those that have stopped."""
        stopped = []
        for uid, expires_at in list(self._stopping.items()):
            admitted = self._cache.workloads.get(uid)
            if admitted is None or admitted.state is not AdmissionState.EVICTED:
                self._release(uid)
                del self._stopping[uid]
                stopped.append(uid)
            elif self._cache.now >= expires_at:
                self._release(uid)
            elif not self._held(uid) and (better := self._better(admitted)):
                self._hold(better)
        return stopped

    def migrate(self, *, freed: bool) -> None:
        """`freed` says whether there may be more room than at the last call."""
        if not (freed or self._cache.now >= self._min_run_time_ends):
            return
        self._min_run_time_ends = math.inf
        running = (
            admitted
            for queue in self._migrating
            for admitted in self._cache.in_queue(queue.name)
            if self._has_quota_to_move(admitted, queue) and self._may_stop(admitted, queue)
        )
        no_room: set[Hashable] = set()
        for admitted in sorted(running, key=lambda each: each.gang.rank):
            gang = admitted.gang
            pods = tuple((r.count, r.requests, r.constraints, r.topology) for r in gang.roles)
            shape = (gang.namespace, admitted.admission.queue, pods, *admitted.usage)
            if shape in no_room:
                continue
            if not (better := self._better(admitted)):
                no_room.add(shape)
                continue
            eviction = Eviction(EvictionReason.BETTER_FLAVOR, detail=min(better.admission.flavors))
            self._assumed.evict_for([], admitted, eviction)
            self._stopping[gang.uid] = self._cache.now + PREEMPTION_TIMEOUT
            self._hold(better)

    def _has_quota_to_move(self, admitted: AdmittedWorkload, queue: Queue) -> bool:
        """A quick test, which spares most gangs a nomination."""
        quota, order = self._cache.tree.queues[queue.name], queue.groups[0].flavors
        worst = _last_place(admitted.admission, order)
        return any(
            quota.fits({FlavorResource(flavor, fr.resource): amount})
            for flavor in queue.migrate_to[:worst]
            for fr, amount in admitted.usage.items()
            if fr.flavor != flavor
        )

    def _may_stop(self, admitted: AdmittedWorkload, queue: Queue) -> bool:
        """Nothing would bring back the pods of a job that is made of them."""
        gang = admitted.gang
        is_running = admitted.is_running and not admitted.quarantined
        restarts = gang.stoppable and gang.preemptable and gang.control is not PodControl.COMPOSED
        if not (is_running and restarts) or gang.uid in self._assumed.admissions:
            return False
        if (protected_until := admitted.admitted_at + queue.timing.min_run_time) > self._cache.now:
            self._min_run_time_ends = min(self._min_run_time_ends, protected_until)
            return False
        return True

    def _better(self, admitted: AdmittedWorkload) -> AdmittedWorkload | None:
        """The gang as it would be admitted if it were waiting, if that is worth a restart."""
        cache, gang = self._cache, admitted.gang
        queue = route(cache, gang)
        if isinstance(queue, WaitReason) or queue.name != admitted.admission.queue:
            return None
        reserved = self._reservations.respected(*self._reservations.by_queue.values())
        # Under its own UID it would be kept to its domain, and to what its checks gave it.
        anew = replace(gang, uid=gang.uid + _NEXT)
        with attributed_to(gang), reserved, cache.without([admitted]):
            nomination = nominate(cache, queue.without_preemption(), anew, ())
        if not (is_viable(nomination) and _is_improvement(admitted, nomination)):
            return None
        return AdmittedWorkload(
            replace(anew, job=gang.job and gang.job + _NEXT),
            nomination.flavors.admission,
            nomination.flavors.usage,
            cache.now,
            AdmissionState.AWAITING_VICTIMS,
        )

    def _held(self, uid: str) -> bool:
        return uid + _NEXT in self._cache.workloads

    def _hold(self, room: AdmittedWorkload) -> None:
        self._cache.add(room)
        self._queues.on_usage_increased(room.admission.queue)

    def _release(self, uid: str) -> None:
        if room := self._cache.remove(uid + _NEXT):
            self._queues.on_usage_decreased(room.admission.queue)
            self._cache.cluster.note_freed(room.gang, room.admission)


def _is_improvement(admitted: AdmittedWorkload, nomination: Nomination) -> bool:
    """All its pods get flavors that it may move to, and better ones than the worst that it has.

    So every move is up the queue's order, and a gang cannot go round in a circle.
    """
    queue, gang, new = nomination.queue, admitted.gang, nomination.flavors.admission
    if not queue.migrate_to or new.checks_in(queue):  # a check may take hours, or refuse
        return False
    order, before = queue.groups[0].flavors, admitted.admission.counts(gang)
    worst = min(_last_place(admitted.admission, order), len(queue.migrate_to))
    keeps_its_size = all(n >= before.get(role, 0) for role, n in new.counts(gang).items())
    return keeps_its_size and _last_place(new, order) < worst


def _last_place(admission: Admission, order: tuple[str, ...]) -> int:
    """Where its worst flavor stands in the order. One that the queue has dropped is last."""
    places = (order.index(name) if name in order else len(order) for name in admission.flavors)
    return max(places, default=0)
