"""The scheduler: deciding which gangs are admitted, and which are preempted for them.

The scheduler is told of every change to the queue config and to the Workloads, and `schedule` looks
only at the queues that those changes affect. It does no I/O and has no clock, so the same calls
always give the same decisions.
"""

import math
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core import reasons
from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import PREEMPTIONS, Admission, Eviction, EvictionReason
from muster.core.model.gang import Gang
from muster.core.model.queues import QueueConfig, StopPolicy
from muster.core.model.wait_reason import WaitReason
from muster.core.planning.planner import Planner
from muster.core.queue.pending import PendingQueues, route
from muster.core.scheduler import quota_holders, scale_up
from muster.core.scheduler.assumed import Assumed
from muster.core.scheduler.cycle import Cycle
from muster.core.scheduler.flavor_migration import FlavorMigrator
from muster.core.scheduler.rebuild import has_no_use_for_its_admission
from muster.core.scheduler.resize import Resizer
from muster.core.workload import checks
from muster.core.workload.info import Readiness, WorkloadInfo


class Scheduler:
    def __init__(self) -> None:
        self.cache = Cache()
        self.tried = False  # whether the last `schedule` tried to nominate a gang
        self.pending = PendingQueues(self.cache)
        self._assumed = Assumed(self.cache)
        # Preemptors whose pending preemption was lost to a restart or to a config change.
        self._go_first: dict[str, None] = {}
        self._holders: dict[str, WorkloadInfo] = {}  # see `quota_holders`
        self.planner = Planner(self.cache, self.pending)
        self._resizer = Resizer(self.cache, self.pending, self._assumed, self.planner.reservations)
        self._migrator = FlavorMigrator(
            self.cache, self.pending, self._assumed, self.planner.reservations
        )

    def configure(self, config: QueueConfig) -> None:
        if config == self.cache.config:
            return
        configs = {uid: self._config_of_preemption(uid) for uid in self._assumed.preemptions}
        queues_before = self.cache.config.queues
        changed = self.cache.configure(config) | self.pending.misrouted()
        self.planner.reset(sorted(changed))
        # The queues of the spare tree decide which nodes other trees' gangs may have.
        tree = self.cache.tree
        if tree.has_overlapping_trees and any(each.name in changed for each in tree.spare_queues):
            self.cache.cluster.freed.anywhere = True
        self.pending.reroute(changed)
        for uid, before in configs.items():
            if self._config_of_preemption(uid) != before:
                gang = self.cache.workloads[uid].gang
                self._withdraw(uid)
                self._put_back(gang)
                self._go_first[uid] = None
        for holder in list(self._holders.values()):
            self.refresh(holder)
        self._assumed.changed |= dict.fromkeys(self._holders)
        for name in changed & queues_before.keys() & config.queues.keys():
            if queues_before[name].checks != config.queues[name].checks:
                waiting = (g for each in self.pending.by_name[name].classes() for g in each.gangs)
                self.pending.reason_changed |= {gang.uid: None for gang in waiting}
                self._assumed.changed |= {each.gang.uid: None for each in self.cache.in_queue(name)}
        self._resizer.growth_due = True
        self._migrator.configure()
        stops = {each.stop for each in config.queues.values()}
        stops |= {each.stop for each in config.local_queues.values()}
        may_evict = StopPolicy.DRAIN in stops or tree.inactive
        evictable = self.cache.workloads if may_evict else self._assumed.evictions
        self._assumed.changed |= {uid: None for uid in evictable if self.eviction(uid)}

    def load(self, infos: Iterable[WorkloadInfo]) -> None:
        """Take in all Workloads, at the start of a leader session."""
        for info in infos:
            self.upsert(info)
            self._migrator.load(info)
            if info.start_estimate.reserved and (info.is_queued or info.reserved_quota):
                self.planner.previously_reserved.add(info.gang.uid)
            if info.evicted in PREEMPTIONS and not info.finished:
                self._go_first |= dict.fromkeys(info.gang.preempted_by[:1])

    def upsert(self, info: WorkloadInfo) -> None:
        """Take in a Workload that is new or has changed."""
        gang = info.gang
        if (refusal := info.scale_up_refusal) and refusal.retry_at > self.cache.now:
            self.cache.scale_ups.remember(gang, refusal)
        if info.admission and not info.finished:
            self._holders.pop(gang.uid, None)
            self._upsert_admitted(info, info.admission)
        elif info.reserved_quota and not info.finished:
            self._upsert_holder(info, info.reserved_quota)
        elif not info.is_queued:
            self.remove(gang.uid)
        elif gang.uid in self._holders or gang != self._as_pending(gang.uid):
            self.remove(gang.uid)
            self.pending.add(gang)

    def refresh(self, info: WorkloadInfo) -> None:
        """Take in a Workload that is unchanged but reads differently, as when its job is gone.

        An assumed admission is kept, because its write may be in flight and would still apply.
        """
        if info.gang.uid not in self._assumed.admissions:
            self.upsert(info)

    def remove(self, uid: str) -> None:
        self._holders.pop(uid, None)
        self._withdraw(uid)

    def _withdraw(self, uid: str) -> None:
        self.planner.release(uid)
        self.pending.remove(uid)
        if admitted := self._assumed.forget(uid):
            self._resizer.on_change(uid)
            self._freed(admitted)

    def unassume(self, uid: str) -> None:
        """Drop an assumed admission whose write was refused. The next `upsert` queues the gang."""
        if uid in self._assumed.admissions:
            self._withdraw(uid)
            if holder := self._holders.get(uid):
                self.upsert(holder)

    def mark_stuck(self, uid: str) -> None:
        """From its next `upsert` on, this victim counts as one that will not stop in time."""
        self._assumed.stuck_victims.add(uid)

    def assumed_admission(self, uid: str) -> Admission | None:
        """An admission that is yet to be written."""
        return self.cache.workloads[uid].admission if uid in self._assumed.admissions else None

    def eviction(self, uid: str) -> Eviction | None:
        if (admitted := self.cache.workloads.get(uid)) is None:
            return None
        if (holder := self._holders.get(uid)) and holder.reserved_quota:
            lapse = quota_holders.eviction(self.cache, holder, holder.reserved_quota)
            return self._assumed.evictions.get(uid) or lapse
        config, gang = self.cache.config, admitted.gang
        queue = config.queues.get(admitted.admission.queue)
        if queue and queue.stop is StopPolicy.DRAIN:
            return Eviction(EvictionReason.QUEUE_STOPPED)
        local = config.local_queue(gang.namespace, gang.local_queue)
        if local and local.stop is StopPolicy.DRAIN:
            return Eviction(EvictionReason.LOCAL_QUEUE_STOPPED)
        if has_no_use_for_its_admission(self.cache, admitted):
            return Eviction(EvictionReason.CHANGED, detail="its queue has no quota for its pods")
        return self._assumed.evictions.get(uid)

    def reason(self, uid: str) -> WaitReason | None:
        if uid in self._assumed.preemptions:
            return reasons.preempting()
        return self.pending.reason(uid)

    def lost_nodes(self, uid: str) -> frozenset[str] | None:
        """The assigned nodes that keep a gang from being whole; None if it can be whole."""
        return self._resizer.lost_nodes(uid)

    def refused_nodes(self, uid: str) -> frozenset[str]:
        return self._resizer.refused_nodes.of(uid)

    def mark_refused(self, uid: str, nodes: frozenset[str], now: float) -> None:
        """kube-scheduler will not bind this running gang's pods there, so try them elsewhere."""
        self._resizer.refused_nodes.add(uid, nodes, now)
        self.cache.cluster.needs_recheck[uid] = None

    def is_mischarged(self, uid: str) -> bool:
        return self._resizer.is_mischarged(uid)

    def is_undercharged(self, uid: str) -> bool:
        """Whether the gang's pods request more than it is charged, and its quota has no more."""
        return self._resizer.is_undercharged(uid)

    def due_at(self) -> float:
        """When `schedule` should be called, even if nothing else happens."""
        if self.pending.is_dirty or self.cache.cluster.freed or self.cache.scale_ups.changed:
            return -math.inf
        expiries = (preemption.expires_at for preemption in self._assumed.preemptions.values())
        retry_at = min(self._resizer.refused_nodes.due_at(), self._migrator.due_at())
        timers = self.planner.due_at(), self.cache.past_usage.due_at(), self.cache.scale_ups.due_at
        return min(*timers, *expiries, retry_at)

    def take_reason_changes(self) -> list[str]:
        """The gangs whose reason may have changed since this was last called."""
        changed, self.pending.reason_changed = self.pending.reason_changed, {}
        return list(changed)

    def schedule(self, now: float, effort: int = 200) -> list[str]:
        """Run one cycle. Returns the UIDs of the gangs whose next action may have changed.

        The cycle stops after `effort` gangs, so that it does not hold its thread for long. `due_at`
        then asks for another at once.
        """
        cluster = self.cache.cluster
        cluster.sync()
        cluster.start_cycle(now)
        self.cache.advance(now)
        if now >= self.cache.past_usage.due_at():
            self.cache.sample_usage()
            self.pending.on_past_usage_changed()
        self.planner.requeue_due(now)
        scale_up.review(self.cache, self.pending, self._assumed)
        self._resizer.repair()
        self._complete_preemptions(now)
        self._go_first |= dict.fromkeys(self._migrator.review())
        self.planner.review_nodes(cluster.freed.altered)
        if cluster.freed:
            # A guarantee is counted over all nodes, so room on one may free up any other.
            cluster.freed.anywhere |= bool(self.cache.tree.with_guarantees)
            self._resizer.growth_due = True
            self.pending.on_capacity_freed(cluster.take_freed())
        cycle = Cycle(self.cache, self.pending, self._assumed, self.planner)
        while self._go_first:
            cycle.schedule_first(self._go_first.popitem()[0])
        cycle.run(effort)
        self.tried = cycle.tried
        if not self.pending.is_dirty:
            freed = self._resizer.growth_due or self.planner.reservations.changed
            self._migrator.migrate(freed=freed)
            self._resizer.grow()
        changed, self._assumed.changed = self._assumed.changed, {}
        return list(changed)

    def _complete_preemptions(self, now: float) -> None:
        for admitted in self._assumed.complete_preemptions(now):
            self.pending.on_usage_decreased(admitted.admission.queue)
            if admitted.gang.uid not in self.cache.workloads:
                self._put_back(admitted.gang)

    def _put_back(self, gang: Gang) -> None:
        """A preemptor that gives up keeps what quota it held before."""
        if holder := self._holders.get(gang.uid):
            self.upsert(holder)
        else:
            self.pending.add(gang)

    def _config_of_preemption(self, uid: str) -> object:
        """The parts of the config that a pending preemption depends on."""
        admitted, config = self.cache.workloads[uid], self.cache.config
        quota = self.cache.tree.queues.get(admitted.admission.queue)
        leaves = quota.root.leaves if quota else []
        tree = {node.name: node.spec for leaf in leaves for node in leaf.path_to_root}
        cohorts = config.cohorts if quota and quota.parent else None
        flavors = {fr.flavor: config.flavors.get(fr.flavor) for fr in admitted.usage}
        return route(self.cache, admitted.gang), tree, cohorts, flavors, config.fair_sharing

    def _as_pending(self, uid: str) -> Gang | None:
        """The gang as the scheduler knows it, if its Workload should still be pending."""
        if uid in self._assumed.admissions or uid in self._assumed.preemptions:
            return self.cache.workloads[uid].gang
        return self.pending.gangs.get(uid)

    def _upsert_holder(self, info: WorkloadInfo, quota: Admission) -> None:
        cache, assumed, uid = self.cache, self._assumed, info.gang.uid
        before, self._holders[uid] = self._holders.get(uid), info
        holder, known = quota_holders.as_charged(cache, info, quota), cache.workloads.get(uid)
        is_victim = uid in assumed.evictions
        needs_nodes = quota_holders.needs_nodes(cache, info, quota) and not is_victim
        is_same = before and (before.gang, before.checks.updates) == (
            info.gang,
            info.checks.updates,
        )
        is_planned = uid in assumed.admissions or uid in assumed.preemptions
        if (
            needs_nodes
            and is_same
            and (is_planned or (uid in self.pending.gangs and known == holder))
        ):
            return
        self._charge(replace(holder, state=AdmissionState.EVICTED) if is_victim else holder)
        if needs_nodes:
            self.pending.add(replace(info.gang, holds_quota=True))
            if info.checks.updates:  # its checks have brought nodes, which nobody else is to take
                self._go_first[uid] = None

    def _upsert_admitted(self, info: WorkloadInfo, admission: Admission) -> None:
        uid = info.gang.uid
        if uid in self._assumed.stuck_victims:
            state = AdmissionState.STUCK
        elif info.is_leaving or uid in self._assumed.evictions:
            state = AdmissionState.EVICTED
        else:
            state = AdmissionState.ADMITTED
        usage = admission.usage(info.gang)
        admitted = AdmittedWorkload(
            self._within_checks(info, admission),
            admission,
            usage,
            info.admitted_at,
            state,
            info.checkpoint_at,
            quarantined=info.quarantined,
            started=info.readiness is not Readiness.STARTING,
        )
        self._charge(admitted)

    def _within_checks(self, info: WorkloadInfo, admission: Admission) -> Gang:
        gang, queue = info.gang, self.cache.config.queues.get(admission.queue)
        if not (queue and (limits := checks.growth_limits(admission.checks_in(queue), info))):
            return gang
        own = gang.count_limits or {}
        lowest = {role: min(most, own.get(role, most)) for role, most in limits.items()}
        return replace(gang, count_limits={**own, **lowest})

    def _charge(self, admitted: AdmittedWorkload) -> None:
        """Charge what a Workload shows, in place of all that was assumed of it."""
        uid = admitted.gang.uid
        known = self.cache.workloads.get(uid)
        self.planner.release(uid)
        self.pending.remove(uid)
        self._assumed.admissions.discard(uid)
        self._assumed.preemptions.pop(uid, None)
        self.cache.add(admitted)
        self._resizer.on_change(uid)
        if known is None:
            self.pending.on_usage_increased(admitted.admission.queue)
        elif _scheduling_inputs(known) != _scheduling_inputs(admitted):
            self._freed(known)
        elif known.admission.nodes and admitted.admission.awaits_checks:
            self._freed(known)  # the nodes that were planned for it

    def _freed(self, admitted: AdmittedWorkload) -> None:
        self.planner.freed(admitted)
        self.pending.on_usage_decreased(admitted.admission.queue)
        self.cache.cluster.note_freed(admitted.gang, admitted.admission)
        self._resizer.growth_due = True


def _scheduling_inputs(admitted: AdmittedWorkload) -> object:
    """The parts of an admitted workload that can affect waiting gangs."""
    gang = admitted.gang
    urgency = gang.priority, gang.boost, gang.preemptable
    return admitted.usage, urgency, gang.run_time, admitted.admission.queue, admitted.state
