"""One round of serving the lines: the best offer is accepted, again and again."""

from muster.core.amounts import Usage
from muster.core.bargaining import make_offer
from muster.core.books import Books
from muster.core.commitments import Commitments
from muster.core.gang import Gang
from muster.core.offers import Offer, first_served
from muster.core.queues import Queue
from muster.core.reasons import Reason
from muster.core.tree import Account
from muster.core.waiting import Line, WaitingRoom, destination


class Undecidable(Exception):
    """A fault in muster, met while looking at one gang. The books can no longer be trusted."""

    def __init__(self, gang: Gang) -> None:
        super().__init__(f"cannot decide on {gang}")
        self.uid = gang.uid


class Serving:
    def __init__(
        self, books: Books, room: WaitingRoom, commitments: Commitments, now: float
    ) -> None:
        self._books = books
        self._room = room
        self._open = commitments
        self._now = now

    def out_of_turn(self, uid: str) -> None:
        gang = self._room.gangs.get(uid)
        if gang and not isinstance(queue := destination(self._books, gang), Reason):
            offer = self._offer(queue, gang)
            if isinstance(offer, Offer) and offer.viable:
                self._accept(offer)

    def in_turn(self, effort: int) -> None:
        """An offer only gets worse as others are accepted, so only the winner needs renewing."""
        offers: dict[Line, Offer] = {}
        fresh: set[Line] = set()
        withheld: list[tuple[Account, Usage]] = []
        asking = self._room.take_stirred()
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
            line = self._room.lines[offer.account.name]
            del offers[line]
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
        for account, usage in withheld:
            account.charge(usage, -1)
        self._room.stir(*asking, *offers)

    def _ask(self, line: Line) -> Offer | Reason | None:
        """What the head of a line could get. If that is nothing, it is parked with the reason."""
        if (batch := line.next_up()) is None or self._behind_a_promise(line, batch.head):
            return None
        misses = self._books.site.misses
        offer = self._offer(line.queue, batch.head)
        if self._books.site.misses > misses:
            self._room.crowded[line] = None
        if isinstance(offer, Reason):
            self._room.park(line, batch.head, offer)
            return offer
        if offer.viable or offer.choice.reason is None:
            return offer
        self._room.park(line, batch.head, offer.choice.reason)
        return offer if offer.withholds else offer.choice.reason

    def _offer(self, queue: Queue, gang: Gang) -> Offer | Reason:
        try:
            return make_offer(self._books, queue, gang, self._open.spoken_for())
        except Exception as error:
            raise Undecidable(gang) from error

    def _behind_a_promise(self, line: Line, gang: Gang) -> bool:
        promised = (self._books.holdings[uid] for uid in self._open.promises)
        return line.queue.strict and any(
            holding.admission.queue == line.queue.name and holding.gang.rank < gang.rank
            for holding in promised
        )

    def _accept(self, offer: Offer) -> None:
        self._room.remove(offer.gang.uid)
        self._room.filled(offer.account.name)
        self._open.accept(offer, self._now)
        if offer.victims:
            self._room.reworded[offer.gang.uid] = None
