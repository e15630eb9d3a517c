"""The plan in time: who is owed room, when it will be there, and who may use it meanwhile.

In each queue, one gang that has waited long enough has a reservation, for the earliest time at
which the running gangs' limits leave room for it. A gang with no better right starts only if it
will be over by that time, or if it takes nothing that the reservation needs.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from muster.core.amounts import total
from muster.core.bargaining import make_offer
from muster.core.books import Books, Holding
from muster.core.gang import Gang
from muster.core.offers import Offer
from muster.core.plan.claims import Claim, claim_of
from muster.core.plan.reservation import Reservation, earliest, end_of, run_time
from muster.core.waiting import Batch, Line, WaitingRoom

__all__ = ["Planner", "Reservation"]

# Planning looks at every running gang, so a reservation is kept for a while, in seconds:
REPLAN_AFTER = 30.0  # at least, even if it could now be brought forward
REPLAN_ANYWAY_AFTER = 3600.0  # at most, since nodes and other people's pods come and go too
RETRY_AFTER = 300.0  # for a gang that no end of running gangs would make room for
MOST_TRIES = 4  # gangs of one line that are planned for in one go


class Planner:
    def __init__(self, books: Books, room: WaitingRoom) -> None:
        self.reservations: dict[str, Reservation] = {}  # by queue
        self._books = books
        self._room = room
        self._stale: dict[str, float] = {}  # when each of those is to be made again
        self._alarms: dict[str, float] = {}  # when each line is to be asked again
        self._futile: dict[str, float] = {}  # until when a gang is not planned for, by UID
        self._held_back: dict[str, dict[str, None]] = {}  # the queues that each one holds back
        self._claims: dict[str, tuple[int, Claim]] = {}  # with the books' edition

    def due_at(self) -> float:
        return min(self._alarms.values(), default=math.inf)

    def wake(self, now: float) -> None:
        for queue in [queue for queue, at in self._alarms.items() if at <= now]:
            del self._alarms[queue]
            self._room.rouse(queue)

    def reset(self) -> None:
        for queue in list(self.reservations):
            self._cancel(queue)
        self._futile.clear()

    def of(self, uid: str) -> Reservation | None:
        reservation = self.reservations.get(self._room.queue_of(uid))
        return reservation if reservation and reservation.gang.uid == uid else None

    def release(self, uid: str) -> None:
        """The gang is about to leave the waiting room."""
        self._futile.pop(uid, None)
        if reservation := self.of(uid):
            self._cancel(reservation.admission.queue)

    def freed(self, holding: Holding) -> None:
        """Only a gang that was expected to outlast a reservation can bring it forward."""
        if account := self._books.tree.queues.get(holding.admission.queue):
            for queue, reservation in self.reservations.items():
                early = end_of(self._books, holding).at >= reservation.at
                if early and reservation.contends(self._books, account, holding):
                    self._stale[queue] = reservation.made_at + REPLAN_AFTER
                    self.alarm(queue, self._stale[queue])

    def alarm(self, queue: str, at: float) -> None:
        if at < self._alarms.get(queue, math.inf):
            self._alarms[queue] = at

    def consider(self, line: Line, blocked: Gang) -> bool:
        """A gang cannot start, so its line may need a plan. Returns whether there is a new one."""
        queue, now = line.queue.name, self._books.now
        known = self.reservations.get(queue)
        if known and not known.yields_to(blocked, line.queue):
            if now < self._stale[queue]:
                self.alarm(queue, self._stale[queue])
                return False
            return self._plan(line, known.gang) or self.consider(line, blocked)
        if now < (ripe := self._ripe_at(line, blocked)):
            self.alarm(queue, ripe)
            return False
        return any(self._plan(line, gang) for gang in self._neediest(line, blocked))

    def ready(self, gang: Gang) -> Offer | None:
        """The room that is reserved for a gang, if all of it is free."""
        reservation = self.of(gang.uid)
        return reservation.offer if reservation and reservation.is_free(self._books) else None

    def confirm(self, gang: Gang) -> bool:
        """Whether a gang that now seems never to fit has a reservation that still stands."""
        reservation = self.of(gang.uid)
        if reservation and not reservation.stands(self._books):
            self.release(gang.uid)
        return self.of(gang.uid) is not None

    def backfill(self, line: Line, batch: Batch, offer: Offer) -> Offer | None:
        """What the reservations leave of an offer to a batch's head: for it, or for a peer.

        Behind a reservation the shortest goes first, which shortens the waits of all.
        """
        if not self.reservations:
            return offer
        others = [r for r in self.reservations.values() if self._room.batch_of(r.gang) is not batch]
        if own := self.of(offer.gang.uid):
            others = [each for each in others if each.precedence < own.precedence]
        offers = [offer]
        peer = None if own or line.queue.strict or offer.victims else batch.shortest
        if peer and peer is not offer.gang:
            behind = self.reservations.get(line.queue.name) in others
            offers.insert(0 if behind else 1, replace(offer, gang=peer))
        return next(filter(None, (self._around(each, others) for each in offers)), None)

    @contextmanager
    def respected(self, *reservations: Reservation) -> Iterator[None]:
        """Within this, the books show what these reservations need as taken."""
        claims = [self._claim(reservation) for reservation in reservations]
        for claim in claims:
            claim.stake(+1)
        try:
            yield
        finally:
            for claim in claims:
                claim.stake(-1)

    def _ripe_at(self, line: Line, gang: Gang) -> float:
        waited = gang.queued_at + line.queue.timing.reserve_after
        return max(waited, self._futile.get(gang.uid, -math.inf))

    def _neediest(self, line: Line, blocked: Gang) -> list[Gang]:
        """By priority, then by wait times size: small gangs find gaps, and large ones do not."""
        if line.queue.strict:
            return [blocked]
        now, whole = self._books.now, self._books.tree.queues[line.queue.name].lendable

        def need(gang: Gang) -> float:
            asked = total(role.requests * role.least for role in gang.roles)
            size = max((n / whole[name] for name, n in asked.items() if whole[name]), default=0)
            return size * (now - gang.queued_at)

        heads = (b.head for b in line.batches() if not b.reason or b.reason.wait.is_for_room)
        ripe = (
            g for g in heads if g.priority >= blocked.priority and self._ripe_at(line, g) <= now
        )
        return sorted(ripe, key=lambda gang: (-gang.priority, -need(gang), gang.rank))[:MOST_TRIES]

    def _plan(self, line: Line, gang: Gang) -> bool:
        """Packing is a search that can miss, so a known plan is not given up for a later one."""
        books, known = self._books, self.of(gang.uid)
        reservation = earliest(books, line.queue, gang)
        if known and (not reservation or reservation.at > known.at) and known.stands(books):
            reservation = replace(known, made_at=books.now)
        if reservation:
            self._reserve(reservation)
        else:
            self.release(gang.uid)
            self._futile[gang.uid] = self._books.now + RETRY_AFTER
        return reservation is not None

    def _around(self, offer: Offer, reservations: list[Reservation]) -> Offer | None:
        books, ends = self._books, self._books.now + run_time(self._books, offer.gang)
        outlasted = [each for each in reservations if ends > each.at]
        in_the_way: list[Reservation] = []
        while more := [each for each in outlasted if each.binds(books, offer)]:
            in_the_way += more
            outlasted = [each for each in outlasted if each not in more]
            with self.respected(*in_the_way):
                other = make_offer(books, offer.queue.meek(), offer.gang, ())
            if not (isinstance(other, Offer) and other.viable):
                self._hold_back(offer, in_the_way)
                return None
            offer = other
        return offer

    def _hold_back(self, offer: Offer, in_the_way: list[Reservation]) -> None:
        """If it has a reservation itself, others may use that room until the first has its own."""
        for each in in_the_way:
            self._held_back[each.admission.queue][offer.queue.name] = None
        own, until = self.of(offer.gang.uid), min(each.at for each in in_the_way)
        if own and own.at < until:
            self._reserve(replace(own, at=until))

    def _claim(self, reservation: Reservation) -> Claim:
        queue, edition = reservation.admission.queue, self._books.edition
        if queue not in self._claims or self._claims[queue][0] != edition:
            self._claims[queue] = edition, claim_of(self._books, reservation)
        return self._claims[queue][1]

    def _reserve(self, reservation: Reservation) -> None:
        queue, now = reservation.admission.queue, self._books.now
        if known := self.reservations.get(queue):
            self._room.reworded[known.gang.uid] = None
        self._claims.pop(queue, None)
        for other in self._held_back.pop(queue, {}):
            self._room.rouse(other)
        self.reservations[queue], self._held_back[queue] = reservation, {}
        self._room.reworded[reservation.gang.uid] = None
        overdue = max(reservation.at, now + REPLAN_AFTER)
        self._stale[queue] = min(overdue, now + REPLAN_ANYWAY_AFTER)
        self._alarms[queue] = self._stale[queue]

    def _cancel(self, queue: str) -> None:
        self._room.reworded[self.reservations.pop(queue).gang.uid] = None
        self._claims.pop(queue, None)
        del self._stale[queue]
        for each in (queue, *self._held_back.pop(queue)):
            self._room.rouse(each)
