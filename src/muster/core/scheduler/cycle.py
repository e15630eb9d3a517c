"""One round of serving the lines: the best offer is accepted, again and again."""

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
        self.tried = False  # whether any gang has been made an offer, or refused one
        self._cache = cache
        self._queues = queues
        self._assumed = assumed
        self._planner = planner
        self._hints = RequeueHints(cache, assumed, planner)
        self._fresh: set[PendingQueue] = set()  # lines whose offer is still good
        self._withheld: list[tuple[QuotaNode, Usage]] = []

    def schedule_first(self, uid: str) -> None:
        gang = self._queues.gangs.get(uid)
        if gang and not isinstance(queue := route(self._cache, gang), WaitReason):
            with attributed_to(gang):
                nomination = self._nominate(queue, gang)
            if is_viable(nomination):
                self._admit(nomination)

    def run(self, effort: int) -> None:
        """An offer only gets worse as others are accepted, so only the winner needs renewing."""
        nominations = NominationOrder()
        fresh, withheld = self._fresh, self._withheld
        asking = self._queues.take_dirty(self._hints.still_inadmissible)
        while (asking or nominations) and effort > 0:
            if asking:
                pending = asking.pop()
                match self._try_head(pending):
                    case Nomination() as offer:
                        nominations.add(offer)
                        fresh.add(pending)
                    case WaitReason() if not pending.queue.strict:
                        asking.append(pending)
                        effort -= 1
                continue
            offer = nominations.pop()
            pending = self._queues.by_name[offer.quota.name]
            if pending not in fresh:
                asking.append(pending)
                continue
            fresh.clear()
            if offer.viable:
                self._admit(offer)
                asking.append(pending)
                effort -= 1
            else:
                withheld.append((offer.quota, offer.withheld()))
                offer.quota.charge(withheld[-1][1])
        self._charge_withheld(-1)
        self._queues.mark_dirty(
            *asking, *(self._queues.by_name[offer.quota.name] for offer in nominations)
        )

    def _try_head(self, pending: PendingQueue) -> Nomination | WaitReason | None:
        """What the head of a line could get. If that is nothing, it is parked with the reason."""
        if (eq_class := pending.first_active()) is None or self._behind_a_preemptor(
            pending, eq_class.head
        ):
            return None
        with attributed_to(eq_class.head):
            return self._try_class(pending, eq_class)

    def _try_class(
        self, pending: PendingQueue, eq_class: EquivalenceClass
    ) -> Nomination | WaitReason:
        gang = eq_class.head
        if known := self._hints.still_inadmissible(pending, eq_class):
            self._queues.mark_inadmissible(pending, gang, known)
            return known
        nomination = self._nominate(pending.queue, gang)
        blockers = blockers_of(nomination)
        self._queues.note_blockers(eq_class, blockers)
        eq_class.remember(nomination)
        if not is_viable(nomination):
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
        if min_run_time_ends < math.inf:
            self._planner.requeue_at(pending.queue.name, min_run_time_ends)
            reason = reasons.min_run_time(reason) if reason.code.is_transient else reason
        self._charge_withheld(-1)
        if reason.code is WaitCode.QUOTA and (keeper := self._withholder(pending, gang)):
            reason = reasons.withheld(reason, self._cache.config.queues[keeper.name])
        if not reason.code.is_for_capacity and self._planner.confirm(pending, gang):
            reason = reasons.nodes("those that are kept for it")
        self._queues.mark_inadmissible(pending, gang, reason)
        if reason.code.is_for_capacity and self._planner.consider(pending, gang):
            self._fresh.clear()
        self._charge_withheld(+1)
        return reason

    def _withholder(self, pending: PendingQueue, gang: Gang) -> QuotaNode | None:
        """A strict queue without which the gang would have its quota."""
        root = self._cache.tree.queues[pending.queue.name].root
        keeper = next((quota for quota, _ in self._withheld if quota.root is root), None)
        if keeper is None or isinstance(
            nomination := self._nominate(pending.queue, gang), WaitReason
        ):
            return None
        lacks_quota = nomination.flavors.reason and nomination.flavors.reason.code is WaitCode.QUOTA
        return None if lacks_quota else keeper

    def _charge_withheld(self, sign: int) -> None:
        for quota, usage in self._withheld:
            quota.charge(usage, sign)

    def _nominate(self, queue: Queue, gang: Gang) -> Nomination | WaitReason:
        self.tried = True
        return nominate(self._cache, queue, gang, self._assumed.pending_victims())

    def _behind_a_preemptor(self, pending: PendingQueue, gang: Gang) -> bool:
        promised = (self._cache.workloads[uid] for uid in self._assumed.preemptions)
        return pending.queue.strict and any(
            admitted.admission.queue == pending.queue.name and admitted.gang.precedes(gang)
            for admitted in promised
        )

    def _admit(self, nomination: Nomination) -> None:
        self._planner.release(nomination.gang.uid)
        self._queues.remove(nomination.gang.uid)
        self._queues.on_usage_increased(nomination.quota.name)
        with attributed_to(nomination.gang):
            self._assumed.assume(nomination, self._cache.now)
        if nomination.victims:
            self._queues.reason_changed[nomination.gang.uid] = None
        if nomination.entitlement is Entitlement.SPARE:
            # Its queue's earlier gangs may have been within quota until now, and are not any more.
            self._cache.cluster.freed.anywhere |= self._cache.tree.has_overlapping_trees
