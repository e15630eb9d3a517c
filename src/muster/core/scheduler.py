"""Deciding who is admitted, and who makes room.

The scheduler is told of every change to the setup and to the ledger, and `decide` looks only at the
lines that those changes concern. It does no I/O and has no clock: the same calls always give the
same decisions.
"""

import math
from collections.abc import Iterable

from muster.core import reasons
from muster.core.amounts import Usage
from muster.core.books import Books, Holding, Tenure
from muster.core.commitments import Commitments
from muster.core.gang import PREEMPTIONS, Admission, Cause, Eviction, Gang
from muster.core.offers import Offer, first_served, make_offer
from muster.core.queues import Setup, Stop
from muster.core.reasons import Reason
from muster.core.record import Owner, Record
from muster.core.tree import Account
from muster.core.waiting import Line, WaitingRoom, destination


class Scheduler:
    def __init__(self) -> None:
        self.books = Books()
        self.room = WaitingRoom(self.books)
        self._open = Commitments(self.books)
        self._owed: dict[str, None] = {}  # preemptors that have lost their promise, and go first

    def configure(self, setup: Setup) -> None:
        if setup == self.books.setup:
            return
        for uid in list(self._open.promises):
            gang = self.books.holdings[uid].gang
            self.forget(uid)
            self.room.add(gang)
            self._owed[uid] = None
        self.books.configure(setup)
        self.room.reroute()
        self._open.news |= {uid: None for uid in self.books.holdings if self.eviction(uid)}

    def recall(self, records: Iterable[Record]) -> None:
        """Take in the whole ledger, after a start."""
        for record in records:
            self.observe(record)
            if record.evicted in PREEMPTIONS and not record.finished:
                self._owed |= dict.fromkeys(record.gang.displaced_by[:1])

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
        if record.gang.uid not in self._open.granted:
            self.observe(record)

    def forget(self, uid: str) -> None:
        self.room.remove(uid)
        if holding := self._open.drop(uid):
            self.room.freed(holding.admission.queue)

    def grant(self, uid: str) -> Admission | None:
        """An admission that is yet to be written."""
        return self.books.holdings[uid].admission if uid in self._open.granted else None

    def eviction(self, uid: str) -> Eviction | None:
        if (holding := self.books.holdings.get(uid)) is None:
            return None
        setup, gang = self.books.setup, holding.gang
        if (queue := setup.queues.get(holding.admission.queue)) and queue.stop is Stop.DRAIN:
            return Eviction(Cause.QUEUE_STOPPED)
        local = setup.local_queues.get((gang.namespace, gang.local_queue))
        if local and local.stop is Stop.DRAIN:
            return Eviction(Cause.LOCAL_QUEUE_STOPPED)
        return self._open.evictions.get(uid)

    def reason(self, uid: str) -> Reason | None:
        return reasons.preempting() if uid in self._open.promises else self.room.reason(uid)

    def due_at(self) -> float:
        """When `decide` should be called, even if nothing else happens."""
        if self.room.restless:
            return -math.inf
        return min((p.expires_at for p in self._open.promises.values()), default=math.inf)

    def take_reworded(self) -> list[str]:
        """The gangs whose reason may have changed since this was last called."""
        reworded, self.room.reworded = self.room.reworded, {}
        return list(reworded)

    def decide(self, now: float, effort: int = 200) -> list[str]:
        """The gangs that now have a grant or an eviction, by UID.

        It stops after `effort` gangs, so as not to hog its thread; `due_at` then says so.
        """
        self._settle_promises(now)
        while self._owed:
            self._repay(self._owed.popitem()[0], now)
        self._serve(now, effort)
        news, self._open.news = self._open.news, {}
        return list(news)

    def _serve(self, now: float, effort: int) -> None:
        """Accept the best of the lines' offers, again and again.

        An offer only gets worse as others are accepted. So it is enough to renew the one that is
        about to win, and not all of them each time.
        """
        offers: dict[Line, Offer] = {}
        fresh: set[Line] = set()
        withheld: list[tuple[Account, Usage]] = []
        asking = self.room.take_stirred()
        while (asking or offers) and effort > 0:
            if asking:
                line = asking.pop()
                match self._ask(line):
                    case Offer() as offer:
                        offers[line] = offer
                        fresh.add(line)
                    case Reason() if not line.queue.strict:
                        asking.append(line)
                        effort -= 1
                continue
            offer = first_served(offers.values(), fair=bool(self.books.setup.fair_sharing))
            line = self.room.lines[offer.account.name]
            del offers[line]
            if line not in fresh:
                asking.append(line)
                continue
            fresh.clear()
            if offer.viable:
                self._accept(offer, now)
                asking.append(line)
                effort -= 1
            else:
                withheld.append((offer.account, offer.withheld()))
                offer.account.charge(withheld[-1][1])
        for account, usage in withheld:
            account.charge(usage, -1)
        self.room.stir(*asking, *offers)

    def _ask(self, line: Line) -> Offer | Reason | None:
        """What the head of a line could get. If that is nothing, it is parked with the reason."""
        if (batch := line.next_up()) is None or self._behind_a_promise(line, batch.head):
            return None
        offer = make_offer(self.books, line.queue, batch.head, self._open.spoken_for())
        if isinstance(offer, Reason):
            self.room.park(line, batch.head, offer)
            return offer
        if offer.viable or offer.choice.reason is None:
            return offer
        self.room.park(line, batch.head, offer.choice.reason)
        return offer if offer.withholds else offer.choice.reason

    def _behind_a_promise(self, line: Line, gang: Gang) -> bool:
        promised = (self.books.holdings[uid] for uid in self._open.promises)
        return line.queue.strict and any(
            holding.admission.queue == line.queue.name and holding.gang.rank < gang.rank
            for holding in promised
        )

    def _accept(self, offer: Offer, now: float) -> None:
        self.room.remove(offer.gang.uid)
        self.room.filled(offer.account.name)
        self._open.accept(offer, now)
        if offer.victims:
            self.room.reworded[offer.gang.uid] = None

    def _repay(self, uid: str, now: float) -> None:
        gang = self.room.gangs.get(uid)
        if gang and not isinstance(queue := destination(self.books, gang), Reason):
            offer = make_offer(self.books, queue, gang, self._open.spoken_for())
            if isinstance(offer, Offer) and offer.viable:
                self._accept(offer, now)

    def _settle_promises(self, now: float) -> None:
        for holding in self._open.settle_promises(now):
            self.room.freed(holding.admission.queue)
            if holding.gang.uid not in self.books.holdings:
                self.room.add(holding.gang)

    def _undecided_in_ledger(self, uid: str) -> Gang | None:
        """The gang as we know it, if the ledger should be showing it as waiting."""
        if uid in self._open.granted or uid in self._open.promises:
            return self.books.holdings[uid].gang
        return self.room.gangs.get(uid)

    def _hold(self, record: Record, admission: Admission) -> None:
        uid = record.gang.uid
        if record.owner is Owner.ORPHANED or uid in self._open.overstaying:
            tenure = Tenure.IMMOVABLE
        elif record.evicted or record.deleting or record.owner.gone or uid in self._open.evictions:
            tenure = Tenure.LEAVING
        else:
            tenure = Tenure.ADMITTED
        usage = admission.usage(record.gang)
        known = self.books.holdings.get(uid)
        self.room.remove(uid)
        self._open.granted.discard(uid)
        self._open.promises.pop(uid, None)
        self.books.enter(Holding(record.gang, admission, usage, record.admitted_at, tenure))
        if known is None:
            self.room.filled(admission.queue)
        elif (known.usage, known.gang.priority, known.admission.queue, known.tenure) != (
            (usage, record.gang.priority, admission.queue, tenure)
        ):
            self.room.freed(known.admission.queue)
