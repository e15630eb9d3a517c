"""Deciding who is admitted, and who makes room.

The scheduler is told of every change to the setup and to the ledger, and `decide` looks only at the
lines that those changes concern. It does no I/O and has no clock: the same calls always give the
same decisions.
"""

import math
from collections.abc import Iterable

from muster.core import reasons
from muster.core.cache.assumed import Assumed
from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import PREEMPTIONS, Admission, Eviction, EvictionReason
from muster.core.model.gang import Gang
from muster.core.model.queues import QueueConfig, StopPolicy
from muster.core.model.wait_reason import WaitReason
from muster.core.planning.planner import Planner
from muster.core.queue.pending import PendingQueues, route
from muster.core.scheduler.cycle import Serving
from muster.core.scheduler.resize import Mender
from muster.core.workload.info import Record


class Scheduler:
    def __init__(self) -> None:
        self.books = Cache()
        self.tried = False  # whether the last `decide` looked for room for a gang that waits
        self.room = PendingQueues(self.books)
        self._assumed = Assumed(self.books)
        self._owed: dict[str, None] = {}  # preemptors that have lost their promise, and go first
        self.planner = Planner(self.books, self.room)
        self._mender = Mender(self.books, self.room, self._assumed, self.planner.register)

    def configure(self, config: QueueConfig) -> None:
        if config == self.books.config:
            return
        terms = {uid: self._terms_of_promise(uid) for uid in self._assumed.preemptions}
        changed = self.books.configure(config) | self.room.misrouted()
        self.planner.reset(sorted(changed))
        # The queues of the spare tree decide which nodes other trees' gangs may have.
        self.books.cluster.gains.anywhere |= self.books.tree.has_overlapping_trees and any(
            each.name in changed for each in self.books.tree.spare_queues
        )
        self.room.reroute(changed)
        for uid, before in terms.items():
            if self._terms_of_promise(uid) != before:
                gang = self.books.workloads[uid].gang
                self.forget(uid)
                self.room.add(gang)
                self._owed[uid] = None
        self._mender.growth_due = True
        stops = {each.stop for each in config.queues.values()}
        stops |= {each.stop for each in config.local_queues.values()}
        evictable = self.books.workloads if StopPolicy.DRAIN in stops else self._assumed.evictions
        self._assumed.changed |= {uid: None for uid in evictable if self.eviction(uid)}

    def recall(self, records: Iterable[Record]) -> None:
        """Take in the whole ledger, after a start."""
        for record in records:
            self.observe(record)
            if record.outlook.reserved and record.in_line:
                self.planner.incumbents.add(record.gang.uid)
            if record.evicted in PREEMPTIONS and not record.finished:
                self._owed |= dict.fromkeys(record.gang.preempted_by[:1])

    def observe(self, record: Record) -> None:
        gang = record.gang
        if record.admission and not record.finished:
            self._hold(record, record.admission)
        elif not record.in_line:
            self.forget(gang.uid)
        elif gang != self._undecided_in_ledger(gang.uid):
            self.forget(gang.uid)
            self.room.add(gang)

    def reconsider(self, record: Record) -> None:
        """The entry is unchanged, and reads differently: its job is gone, say.

        A grant stands all the same, because its write may be on its way and would still apply.
        """
        if record.gang.uid not in self._assumed.admissions:
            self.observe(record)

    def forget(self, uid: str) -> None:
        self.planner.release(uid)
        self.room.remove(uid)
        if admitted := self._assumed.forget(uid):
            self._mender.note(uid)
            self._freed(admitted)

    def revoke(self, uid: str) -> None:
        """A grant's write has been refused, so the next record of its gang takes its place."""
        if uid in self._assumed.admissions:
            self.forget(uid)

    def give_up_on(self, uid: str) -> None:
        """From when it is next observed, a gang is not expected to make room."""
        self._assumed.stuck_victims.add(uid)

    def grant(self, uid: str) -> Admission | None:
        """An admission that is yet to be written."""
        return self.books.workloads[uid].admission if uid in self._assumed.admissions else None

    def eviction(self, uid: str) -> Eviction | None:
        if (admitted := self.books.workloads.get(uid)) is None:
            return None
        config, gang = self.books.config, admitted.gang
        if (
            queue := config.queues.get(admitted.admission.queue)
        ) and queue.stop is StopPolicy.DRAIN:
            return Eviction(EvictionReason.QUEUE_STOPPED)
        local = config.local_queue(gang.namespace, gang.local_queue)
        if local and local.stop is StopPolicy.DRAIN:
            return Eviction(EvictionReason.LOCAL_QUEUE_STOPPED)
        return self._assumed.evictions.get(uid)

    def reason(self, uid: str) -> WaitReason | None:
        return reasons.preempting() if uid in self._assumed.preemptions else self.room.reason(uid)

    def stranded(self, uid: str) -> frozenset[str] | None:
        """If a gang cannot be whole where it is: the nodes of its plan that are to blame."""
        return self._mender.stranded(uid)

    def due_at(self) -> float:
        """When `decide` should be called, even if nothing else happens."""
        if self.room.is_dirty or self.books.cluster.gains:
            return -math.inf
        expiries = (preemption.expires_at for preemption in self._assumed.preemptions.values())
        return min(self.planner.due_at(), *expiries, math.inf)

    def take_reworded(self) -> list[str]:
        """The gangs whose reason may have changed since this was last called."""
        reworded, self.room.reason_changed = self.room.reason_changed, {}
        return list(reworded)

    def decide(self, now: float, effort: int = 200) -> list[str]:
        """The gangs that now have a grant or an eviction, by UID.

        It stops after `effort` gangs, so as not to hog its thread; `due_at` then says so.
        """
        site = self.books.cluster
        site.settle()
        self.books.advance(now)
        self.planner.wake(now)
        self._mender.repair()
        self._settle_promises(now)
        self.planner.review_nodes(site.gains.altered)
        if site.gains:
            site.gains.anywhere |= bool(
                self.books.tree.with_guarantees
            )  # they count all nodes together
            self._mender.growth_due = True
            self.room.on_capacity_freed(site.take_gains())
        serving = Serving(self.books, self.room, self._assumed, self.planner)
        while self._owed:
            serving.out_of_turn(self._owed.popitem()[0])
        serving.in_turn(effort)
        self.tried = serving.tried
        if not self.room.is_dirty:
            self._mender.grow()
        news, self._assumed.changed = self._assumed.changed, {}
        return list(news)

    def _settle_promises(self, now: float) -> None:
        for admitted in self._assumed.complete_preemptions(now):
            self.room.on_usage_decreased(admitted.admission.queue)
            if admitted.gang.uid not in self.books.workloads:
                self.room.add(admitted.gang)

    def _terms_of_promise(self, uid: str) -> object:
        """The parts of the setup that it was made under."""
        admitted, config = self.books.workloads[uid], self.books.config
        quota = self.books.tree.queues.get(admitted.admission.queue)
        tree = (
            {node.name: node.spec for leaf in quota.root.leaves for node in leaf.path_to_root}
            if quota
            else {}
        )
        cohorts = config.cohorts if quota and quota.parent else None
        flavors = {fr.flavor: config.flavors.get(fr.flavor) for fr in admitted.usage}
        return route(self.books, admitted.gang), tree, cohorts, flavors, config.fair_sharing

    def _undecided_in_ledger(self, uid: str) -> Gang | None:
        """The gang as we know it, if the ledger should be showing it as waiting."""
        if uid in self._assumed.admissions or uid in self._assumed.preemptions:
            return self.books.workloads[uid].gang
        return self.room.gangs.get(uid)

    def _hold(self, record: Record, admission: Admission) -> None:
        uid = record.gang.uid
        if uid in self._assumed.stuck_victims:
            state = AdmissionState.STUCK
        elif record.is_leaving or uid in self._assumed.evictions:
            state = AdmissionState.EVICTED
        else:
            state = AdmissionState.ADMITTED
        usage = admission.usage(record.gang)
        known = self.books.workloads.get(uid)
        self.planner.release(uid)
        self.room.remove(uid)
        self._assumed.admissions.discard(uid)
        self._assumed.preemptions.pop(uid, None)
        admitted = AdmittedWorkload(
            record.gang,
            admission,
            usage,
            record.admitted_at,
            state,
            record.checkpoint_at,
            quarantined=record.set_aside,
        )
        self.books.add(admitted)
        self._mender.note(uid)
        if known is None:
            self.room.on_usage_increased(admission.queue)
        elif _bearing(known) != _bearing(admitted):
            self._freed(known)

    def _freed(self, admitted: AdmittedWorkload) -> None:
        self.planner.freed(admitted)
        self.room.on_usage_decreased(admitted.admission.queue)
        self.books.cluster.note_freed(admitted.gang, admitted.admission)
        self._mender.growth_due = True


def _bearing(admitted: AdmittedWorkload) -> object:
    """What of a holding can make a difference to those that wait."""
    gang = admitted.gang
    urgency = gang.priority, gang.boost, gang.preemptable
    return admitted.usage, urgency, gang.run_time, admitted.admission.queue, admitted.state
