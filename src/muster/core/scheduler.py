"""Deciding who is admitted, and who makes room.

The scheduler is told of every change to the setup and to the ledger, and `decide` looks only at the
lines that those changes concern. It does no I/O and has no clock: the same calls always give the
same decisions.
"""

import math
from collections.abc import Iterable

from muster.core import mending, reasons
from muster.core.amounts import Usage
from muster.core.bargaining import make_offer
from muster.core.books import Books, Holding, Tenure
from muster.core.commitments import Commitments
from muster.core.gang import PREEMPTIONS, Admission, Cause, Eviction, Gang
from muster.core.offers import Offer, first_served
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
        self._stunted: dict[str, None] = {}  # running gangs that would take more pods
        self._growth_due = False

    def configure(self, setup: Setup) -> None:
        if setup == self.books.setup:
            return
        terms = {uid: self._terms_of_promise(uid) for uid in self._open.promises}
        self.books.configure(setup)
        self.room.reroute()
        for uid, before in terms.items():
            if self._terms_of_promise(uid) != before:
                gang = self.books.holdings[uid].gang
                self.forget(uid)
                self.room.add(gang)
                self._owed[uid] = None
        self._growth_due = True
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
            self._stunted.pop(uid, None)
            self._growth_due = True
            self.books.site.roomier |= bool(holding.gang.job)

    def grant(self, uid: str) -> Admission | None:
        """An admission that is yet to be written."""
        return self.books.holdings[uid].admission if uid in self._open.granted else None

    def eviction(self, uid: str) -> Eviction | None:
        if (holding := self.books.holdings.get(uid)) is None:
            return None
        setup, gang = self.books.setup, holding.gang
        if (queue := setup.queues.get(holding.admission.queue)) and queue.stop is Stop.DRAIN:
            return Eviction(Cause.QUEUE_STOPPED)
        local = setup.local_queue(gang.namespace, gang.local_queue)
        if local and local.stop is Stop.DRAIN:
            return Eviction(Cause.LOCAL_QUEUE_STOPPED)
        return self._open.evictions.get(uid)

    def reason(self, uid: str) -> Reason | None:
        return reasons.preempting() if uid in self._open.promises else self.room.reason(uid)

    def stranded(self, uid: str) -> frozenset[str] | None:
        """If a gang cannot be whole where it is: the nodes of its plan that are to blame."""
        holding, site = self.books.holdings.get(uid), self.books.site
        if holding is None or uid in site.shaken or uid in self._open.granted:
            return None
        bad = frozenset(
            node for nodes in site.bad_vacancies(holding.gang).values() for node in nodes
        )
        return bad if bad or (holding.gang.flexible and mending.is_short(holding)) else None

    def due_at(self) -> float:
        """When `decide` should be called, even if nothing else happens."""
        if self.room.restless or self.books.site.roomier:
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
        site = self.books.site
        site.settle()
        self._repair()
        self._settle_promises(now)
        if site.roomier:
            site.roomier, self._growth_due = False, True
            self.room.uncrowd()
        while self._owed:
            self._repay(self._owed.popitem()[0], now)
        self._serve(now, effort)
        if self._growth_due and not self.room.restless:
            self._grow()
        news, self._open.news = self._open.news, {}
        return list(news)

    def _repair(self) -> None:
        """A running gang is made whole again before anybody else is served."""
        site = self.books.site
        for holding in self._amendable(site.shaken):
            gang = holding.gang
            if gang.flexible and (repaired := mending.repair(self.books, holding)):
                self._open.amend(holding, repaired)
            elif gang.flexible or site.bad_vacancies(gang) or gang.namespace in site.allowances:
                self._open.news[gang.uid] = None
        site.shaken.clear()

    def _grow(self) -> None:
        """Pods above a gang's minimum get what no waiting gang can use."""
        self._growth_due, shaken = False, dict(self.books.site.shaken)
        for holding in sorted(self._amendable(self._stunted), key=lambda each: each.gang.rank):
            if grown := mending.grow(self.books, holding):
                self._open.amend(holding, grown)
                self.room.filled(grown.queue)
        self.books.site.shaken = shaken

    def _amendable(self, uids: Iterable[str]) -> list[Holding]:
        """One whose last admission is still being written comes up again once it has been."""
        found = (self.books.holdings.get(uid) for uid in uids if uid not in self._open.granted)
        return [holding for holding in found if holding and holding.tenure is Tenure.ADMITTED]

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
            offer = first_served(offers.values())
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
        misses = self.books.site.misses
        offer = make_offer(self.books, line.queue, batch.head, self._open.spoken_for())
        if self.books.site.misses > misses:
            self.room.crowded[line] = None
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

    def _terms_of_promise(self, uid: str) -> object:
        """The parts of the setup that it was made under."""
        holding, setup = self.books.holdings[uid], self.books.setup
        account = self.books.tree.queues.get(holding.admission.queue)
        tree = (
            {node.name: node.spec for leaf in account.root.leaves for node in leaf.lineage}
            if account
            else {}
        )
        cohorts = setup.cohorts if account and account.parent else None
        flavors = {slot.flavor: setup.flavors.get(slot.flavor) for slot in holding.usage}
        return destination(self.books, holding.gang), tree, cohorts, flavors, setup.fair_sharing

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
        holding = Holding(record.gang, admission, usage, record.admitted_at, tenure)
        self.books.enter(holding)
        self._stunted.pop(uid, None)
        if record.gang.flexible and mending.can_grow(holding):
            self._stunted[uid] = self.books.site.shaken[uid] = None
            self._growth_due = True
        if known is None:
            self.room.filled(admission.queue)
        elif (known.usage, known.gang.priority, known.admission.queue, known.tenure) != (
            (usage, record.gang.priority, admission.queue, tenure)
        ):
            self.room.freed(known.admission.queue)
            self.books.site.roomier |= bool(record.gang.job)
            self._growth_due = True
