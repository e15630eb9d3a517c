"""One scheduling cycle: nominate the head of each dirty queue, admit the best, and repeat."""

import math

from muster.core import reasons
from muster.core.cache.cache import Cache
from muster.core.cache.entitlement import Entitlement
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.gang import Gang
from muster.core.model.queues import Queue
from muster.core.model.resources import Usage
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.nomination.nominate import nominate
from muster.core.nomination.nomination import Nomination, blockers_of, is_viable
from muster.core.planning.planner import Planner
from muster.core.queue.cluster_queue import EquivalenceClass, PendingQueue, Shortage
from muster.core.queue.pending import PendingQueues, route
from muster.core.scheduler.assumed import Assumed
from muster.core.scheduler.errors import attributed_to
from muster.core.scheduler.ordering import NominationOrder
from muster.core.scheduler.requeue_hints import RequeueHints


class Cycle:
    def __init__(
        self, cache: Cache, queues: PendingQueues, assumed: Assumed, planner: Planner
    ) -> None:
        self.tried = False  # whether any gang went through `nominate`
        self._cache = cache
        self._queues = queues
        self._assumed = assumed
        self._planner = planner
        self._hints = RequeueHints(cache, assumed, planner)
        self._fresh: set[PendingQueue] = set()  # queues nominated since the cache last changed
        # Charged for blocked StrictFIFO heads, until the cycle ends.
        self._withheld: list[tuple[QuotaNode, Usage]] = []

    def schedule_first(self, uid: str) -> None:
        """Try one gang ahead of all queues, as is owed to a preemptor that lost its room."""
        gang = self._queues.gangs.get(uid)
        if gang and not isinstance(queue := route(self._cache, gang), WaitReason):
            with attributed_to(gang):
                nomination = self._nominate(queue, gang)
            if is_viable(nomination):
                self._admit(nomination)

    def run(self, effort: int) -> None:
        """Admit gangs until none fits, or until `effort` gangs were admitted or rejected.

        Admitting one gang can only make the other nominations worse. So a stale nomination is
        computed again only when it comes out on top.
        """
        nominations = NominationOrder()
        fresh, withheld = self._fresh, self._withheld
        to_try = self._queues.take_dirty(self._hints.still_inadmissible)
        while (to_try or nominations) and effort > 0:
            if to_try:
                pending = to_try.pop()
                match self._try_head(pending):
                    case Nomination() as nomination:
                        nominations.add(nomination)
                        fresh.add(pending)
                    case WaitReason() if not pending.queue.strict:
                        to_try.append(pending)
                        effort -= 1
                continue
            nomination = nominations.pop()
            pending = self._queues.by_name[nomination.quota.name]
            if pending not in fresh:  # stale, so nominate this queue's head again
                to_try.append(pending)
                continue
            fresh.clear()
            if nomination.viable:
                self._admit(nomination)
                to_try.append(pending)
                effort -= 1
            else:  # a blocked StrictFIFO head, which keeps those ranked after it from borrowing
                usage = nomination.withheld()
                nomination.quota.charge(usage)
                withheld.append((nomination.quota, usage))
        self._charge_withheld(-1)
        unfinished = (self._queues.by_name[each.quota.name] for each in nominations)
        self._queues.mark_dirty(*to_try, *unfinished)

    def _try_head(self, pending: PendingQueue) -> Nomination | WaitReason | None:
        """What the head of a queue could get. If that is nothing, it is marked inadmissible."""
        eq_class = self._planner.next_class(pending)
        if eq_class is None or self._behind_a_preemptor(pending, eq_class.head):
            return None
        with attributed_to(eq_class.head):
            return self._try_class(pending, eq_class)

    def _try_class(
        self, pending: PendingQueue, eq_class: EquivalenceClass
    ) -> Nomination | WaitReason:
        gang = eq_class.head
        if same_reason := self._hints.still_inadmissible(pending, eq_class):
            self._queues.mark_inadmissible(pending, gang, same_reason)
            return same_reason
        nomination = self._nominate(pending.queue, gang)
        blockers = blockers_of(nomination)
        self._queues.note_blockers(eq_class, blockers)
        eq_class.remember(nomination)
        if not is_viable(nomination):
            # Bin packing can miss a fit that the gang's reservation has already found.
            nomination = self._planner.ready(gang) or nomination
        if isinstance(nomination, WaitReason):
            return self._reject(pending, gang, nomination, blockers.min_run_time_ends)
        if nomination.viable or nomination.flavors.reason is None:
            if not (allowed := self._planner.backfill.allowed(eq_class, nomination)):
                self._queues.mark_inadmissible(pending, gang, reasons.reserved())
            return allowed or reasons.reserved()
        if blockers.only_quota and nomination.flavors.reason.code is WaitCode.QUOTA:
            eq_class.shortage = Shortage(blockers.missing_quota, nomination.flavors.reason)
        reason = self._reject(pending, gang, nomination.flavors.reason, blockers.min_run_time_ends)
        return nomination if nomination.withholds else reason

    def _reject(
        self, pending: PendingQueue, gang: Gang, reason: WaitReason, min_run_time_ends: float
    ) -> WaitReason:
        """Mark the gang inadmissible, and let the planner reserve room for its queue."""
        if min_run_time_ends < math.inf:
            self._planner.requeue_at(pending.queue.name, min_run_time_ends)
            reason = reasons.min_run_time(reason) if reason.code.is_transient else reason
        self._charge_withheld(-1)
        if reason.code is WaitCode.QUOTA and (withholder := self._withholder(pending, gang)):
            reason = reasons.withheld(reason, self._cache.config.queues[withholder.name])
        if not reason.code.is_for_capacity and self._planner.confirm(pending, gang):
            reason = reasons.nodes("those that are kept for it")
        self._queues.mark_inadmissible(pending, gang, reason)
        if reason.code.is_for_capacity and self._planner.consider(pending, gang):
            self._fresh.clear()
        self._charge_withheld(+1)
        return reason

    def _withholder(self, pending: PendingQueue, gang: Gang) -> QuotaNode | None:
        """The StrictFIFO queue whose withheld quota is all that the gang lacks, if there is one."""
        root = self._cache.tree.queues[pending.queue.name].root
        withholder = next((quota for quota, _ in self._withheld if quota.root is root), None)
        if withholder is None:
            return None
        nomination = self._nominate(pending.queue, gang)
        if isinstance(nomination, WaitReason):
            return None
        lacks_quota = nomination.flavors.reason and nomination.flavors.reason.code is WaitCode.QUOTA
        return None if lacks_quota else withholder

    def _charge_withheld(self, sign: int) -> None:
        for quota, usage in self._withheld:
            quota.charge(usage, sign)

    def _nominate(self, queue: Queue, gang: Gang) -> Nomination | WaitReason:
        self.tried = True
        return nominate(self._cache, queue, gang, self._assumed.pending_victims(), scale_up=True)

    def _behind_a_preemptor(self, pending: PendingQueue, gang: Gang) -> bool:
        """In a StrictFIFO queue, no gang passes a preemptor that waits for its victims."""
        preemptors = (self._cache.workloads[uid] for uid in self._assumed.preemptions)
        queue, precedes = pending.queue.name, self._cache.past_usage.precedes
        return pending.queue.strict and any(
            admitted.admission.queue == queue and precedes(queue, admitted.gang, gang)
            for admitted in preemptors
        )

    def _admit(self, nomination: Nomination) -> None:
        # A victim that holds quota alone may be waiting for nodes.
        for gang in (nomination.gang, *(each.workload.gang for each in nomination.victims)):
            self._planner.release(gang.uid)
            self._queues.remove(gang.uid)
        self._queues.on_usage_increased(nomination.quota.name)
        self._queues.add_entry_penalty(
            nomination.quota.name, nomination.gang, nomination.flavors.usage
        )
        with attributed_to(nomination.gang):
            self._assumed.assume(nomination, self._cache.now)
        if nomination.victims:
            self._queues.reason_changed[nomination.gang.uid] = None
        if nomination.entitlement is Entitlement.SPARE:
            # The queue now borrows, so its earlier gangs may have lost their entitlement, and may
            # have become victims for other trees.
            self._cache.cluster.freed.anywhere |= self._cache.tree.has_overlapping_trees
