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
from muster.core.queue.cluster_queue import Batch, Line, Shortage
from muster.core.queue.pending import WaitingRoom, destination
from muster.core.scheduler.errors import blaming
from muster.core.scheduler.nominate import make_offer
from muster.core.scheduler.nomination import Offer, is_viable, snags_of
from muster.core.scheduler.ordering import Contest
from muster.core.scheduler.requeue_hints import Foregone


class Serving:
    def __init__(self, cache: Cache, room: WaitingRoom, assumed: Assumed, planner: Planner) -> None:
        self.tried = False  # whether any gang has been made an offer, or refused one
        self._cache = cache
        self._room = room
        self._assumed = assumed
        self._planner = planner
        self._foregone = Foregone(cache, assumed, planner)
        self._fresh: set[Line] = set()  # lines whose offer is still good
        self._withheld: list[tuple[QuotaNode, Usage]] = []

    def out_of_turn(self, uid: str) -> None:
        gang = self._room.gangs.get(uid)
        if gang and not isinstance(queue := destination(self._cache, gang), WaitReason):
            with blaming(gang):
                offer = self._offer(queue, gang)
            if is_viable(offer):
                self._accept(offer)

    def in_turn(self, effort: int) -> None:
        """An offer only gets worse as others are accepted, so only the winner needs renewing."""
        offers = Contest()
        fresh, withheld = self._fresh, self._withheld
        asking = self._room.take_stirred(self._foregone.reason)
        while (asking or offers) and effort > 0:
            if asking:
                line = asking.pop()
                match self._ask(line):
                    case Offer() as offer:
                        offers.add(offer)
                        fresh.add(line)
                    case WaitReason() if not line.queue.strict:
                        asking.append(line)
                        effort -= 1
                continue
            offer = offers.pop()
            line = self._room.lines[offer.account.name]
            if line not in fresh:
                asking.append(line)
                continue
            fresh.clear()
            if offer.viable:
                self._accept(offer)
                asking.append(line)
                effort -= 1
            else:
                withheld.append((offer.account, offer.withheld()))
                offer.account.charge(withheld[-1][1])
        self._charge_withheld(-1)
        self._room.stir(*asking, *(self._room.lines[offer.account.name] for offer in offers))

    def _ask(self, line: Line) -> Offer | WaitReason | None:
        """What the head of a line could get. If that is nothing, it is parked with the reason."""
        if (batch := line.next_up()) is None or self._behind_a_promise(line, batch.head):
            return None
        with blaming(batch.head):
            return self._answer(line, batch)

    def _answer(self, line: Line, batch: Batch) -> Offer | WaitReason:
        gang = batch.head
        if known := self._foregone.reason(line, batch):
            self._room.park(line, gang, known)
            return known
        offer = self._offer(line.queue, gang)
        snags = snags_of(offer)
        self._room.note(batch, snags)
        batch.remember(offer)
        if not is_viable(offer):
            offer = self._planner.ready(gang) or offer
        if isinstance(offer, WaitReason):
            return self._turn_down(line, gang, offer, snags.reprieve)
        if offer.viable or offer.choice.reason is None:
            if not (allowed := self._planner.backfill.allowed(batch, offer)):
                self._room.park(line, gang, reasons.reserved())
            return allowed or reasons.reserved()
        if snags.only_quota and offer.choice.reason.code is WaitCode.QUOTA:
            batch.shortage = Shortage(snags.lacking, offer.choice.reason)
        reason = self._turn_down(line, gang, offer.choice.reason, snags.reprieve)
        return offer if offer.withholds else reason

    def _turn_down(self, line: Line, gang: Gang, reason: WaitReason, reprieve: float) -> WaitReason:
        if reprieve < math.inf:
            self._planner.alarm(line.queue.name, reprieve)
            reason = reasons.min_run_time(reason) if reason.code.is_transient else reason
        self._charge_withheld(-1)
        if reason.code is WaitCode.QUOTA and (keeper := self._withholder(line, gang)):
            reason = reasons.withheld(reason, keeper.name)
        if not reason.code.is_for_capacity and self._planner.confirm(line, gang):
            reason = reasons.nodes("those that are kept for it")
        self._room.park(line, gang, reason)
        if reason.code.is_for_capacity and self._planner.consider(line, gang):
            self._fresh.clear()
        self._charge_withheld(+1)
        return reason

    def _withholder(self, line: Line, gang: Gang) -> QuotaNode | None:
        """A strict queue without which the gang would have its quota."""
        root = self._cache.tree.queues[line.queue.name].root
        keeper = next((quota for quota, _ in self._withheld if quota.root is root), None)
        if keeper is None or isinstance(offer := self._offer(line.queue, gang), WaitReason):
            return None
        lacks_quota = offer.choice.reason and offer.choice.reason.code is WaitCode.QUOTA
        return None if lacks_quota else keeper

    def _charge_withheld(self, sign: int) -> None:
        for quota, usage in self._withheld:
            quota.charge(usage, sign)

    def _offer(self, queue: Queue, gang: Gang) -> Offer | WaitReason:
        self.tried = True
        return make_offer(self._cache, queue, gang, self._assumed.pending_victims())

    def _behind_a_promise(self, line: Line, gang: Gang) -> bool:
        promised = (self._cache.workloads[uid] for uid in self._assumed.preemptions)
        return line.queue.strict and any(
            admitted.admission.queue == line.queue.name and admitted.gang.precedes(gang)
            for admitted in promised
        )

    def _accept(self, offer: Offer) -> None:
        self._planner.release(offer.gang.uid)
        self._room.remove(offer.gang.uid)
        self._room.filled(offer.account.name)
        with blaming(offer.gang):
            self._assumed.assume(offer, self._cache.now)
        if offer.victims:
            self._room.reworded[offer.gang.uid] = None
        if offer.entitlement is Entitlement.SPARE:
            # Its queue's earlier gangs may have been within quota until now, and are not any more.
            self._cache.cluster.gains.anywhere |= self._cache.tree.has_overlapping_trees
