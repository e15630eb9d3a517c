"""One round of serving the lines: the best offer is accepted, again and again."""

import math

from muster.core import reasons
from muster.core.cache.assumed import Assumed
from muster.core.cache.cache import Cache
from muster.core.cache.entitlement import Entitlement
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.gang import Gang
from muster.core.model.queues import Queue
from muster.core.model.resources import Usage
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.planning.planner import Planner
from muster.core.queue.cluster_queue import EquivalenceClass, PendingQueue, Shortage
from muster.core.queue.pending import PendingQueues, route
from muster.core.scheduler.errors import blaming
from muster.core.scheduler.nominate import make_offer
from muster.core.scheduler.nomination import Offer, is_viable, snags_of
from muster.core.scheduler.ordering import Contest
from muster.core.scheduler.requeue_hints import RequeueHints


class Serving:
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

    def out_of_turn(self, uid: str) -> None:
        gang = self._queues.gangs.get(uid)
        if gang and not isinstance(queue := route(self._cache, gang), WaitReason):
            with blaming(gang):
                offer = self._offer(queue, gang)
            if is_viable(offer):
                self._accept(offer)

    def in_turn(self, effort: int) -> None:
        """An offer only gets worse as others are accepted, so only the winner needs renewing."""
        offers = Contest()
        fresh, withheld = self._fresh, self._withheld
        asking = self._queues.take_dirty(self._hints.still_inadmissible)
        while (asking or offers) and effort > 0:
            if asking:
                pending = asking.pop()
                match self._ask(pending):
                    case Offer() as offer:
                        offers.add(offer)
                        fresh.add(pending)
                    case WaitReason() if not pending.queue.strict:
                        asking.append(pending)
                        effort -= 1
                continue
            offer = offers.pop()
            pending = self._queues.by_name[offer.account.name]
            if pending not in fresh:
                asking.append(pending)
                continue
            fresh.clear()
            if offer.viable:
                self._accept(offer)
                asking.append(pending)
                effort -= 1
            else:
                withheld.append((offer.account, offer.withheld()))
                offer.account.charge(withheld[-1][1])
        self._charge_withheld(-1)
        self._queues.mark_dirty(
            *asking, *(self._queues.by_name[offer.account.name] for offer in offers)
        )

    def _ask(self, pending: PendingQueue) -> Offer | WaitReason | None:
        """What the head of a line could get. If that is nothing, it is parked with the reason."""
        if (eq_class := pending.first_active()) is None or self._behind_a_promise(
            pending, eq_class.head
        ):
            return None
        with blaming(eq_class.head):
            return self._answer(pending, eq_class)

    def _answer(self, pending: PendingQueue, eq_class: EquivalenceClass) -> Offer | WaitReason:
        gang = eq_class.head
        if known := self._hints.still_inadmissible(pending, eq_class):
            self._queues.mark_inadmissible(pending, gang, known)
            return known
        offer = self._offer(pending.queue, gang)
        snags = snags_of(offer)
        self._queues.note_blockers(eq_class, snags)
        eq_class.remember(offer)
        if not is_viable(offer):
            offer = self._planner.ready(gang) or offer
        if isinstance(offer, WaitReason):
            return self._turn_down(pending, gang, offer, snags.reprieve)
        if offer.viable or offer.choice.reason is None:
            if not (allowed := self._planner.backfill.allowed(eq_class, offer)):
                self._queues.mark_inadmissible(pending, gang, reasons.reserved())
            return allowed or reasons.reserved()
        if snags.only_quota and offer.choice.reason.code is WaitCode.QUOTA:
            eq_class.shortage = Shortage(snags.lacking, offer.choice.reason)
        reason = self._turn_down(pending, gang, offer.choice.reason, snags.reprieve)
        return offer if offer.withholds else reason

    def _turn_down(
        self, pending: PendingQueue, gang: Gang, reason: WaitReason, reprieve: float
    ) -> WaitReason:
        if reprieve < math.inf:
            self._planner.alarm(pending.queue.name, reprieve)
            reason = reasons.min_run_time(reason) if reason.code.is_transient else reason
        self._charge_withheld(-1)
        if reason.code is WaitCode.QUOTA and (keeper := self._withholder(pending, gang)):
            reason = reasons.withheld(reason, keeper.name)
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
        if keeper is None or isinstance(offer := self._offer(pending.queue, gang), WaitReason):
            return None
        lacks_quota = offer.choice.reason and offer.choice.reason.code is WaitCode.QUOTA
        return None if lacks_quota else keeper

    def _charge_withheld(self, sign: int) -> None:
        for quota, usage in self._withheld:
            quota.charge(usage, sign)

    def _offer(self, queue: Queue, gang: Gang) -> Offer | WaitReason:
        self.tried = True
        return make_offer(self._cache, queue, gang, self._assumed.pending_victims())

    def _behind_a_promise(self, pending: PendingQueue, gang: Gang) -> bool:
        promised = (self._cache.workloads[uid] for uid in self._assumed.preemptions)
        return pending.queue.strict and any(
            admitted.admission.queue == pending.queue.name and admitted.gang.precedes(gang)
            for admitted in promised
        )

    def _accept(self, offer: Offer) -> None:
        self._planner.release(offer.gang.uid)
        self._queues.remove(offer.gang.uid)
        self._queues.on_usage_increased(offer.account.name)
        with blaming(offer.gang):
            self._assumed.assume(offer, self._cache.now)
        if offer.victims:
            self._queues.reason_changed[offer.gang.uid] = None
        if offer.entitlement is Entitlement.SPARE:
            # Its queue's earlier gangs may have been within quota until now, and are not any more.
            self._cache.cluster.gains.anywhere |= self._cache.tree.has_overlapping_trees
