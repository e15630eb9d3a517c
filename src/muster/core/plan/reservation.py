"""When the running gangs will end, and so when a waiting one can start."""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster.core.amounts import Usage
from muster.core.bargaining import make_offer
from muster.core.books import Books, Holding, Tenure
from muster.core.gang import Admission, Gang
from muster.core.offers import Offer
from muster.core.queues import Queue
from muster.core.seating import is_free, seat
from muster.core.tree import Account

SHORTEST_OVERRUN = 60.0


class End(NamedTuple):
    at: float
    sure: bool  # otherwise it is a guess, which dates a reservation but frees nothing for others


def run_time(books: Books, gang: Gang) -> float:
    return books.setup.assumed_run_time if gang.run_time is None else gang.run_time


def end_of(books: Books, holding: Holding) -> End:
    """One that has overrun is expected to overrun by up to as much again."""
    if holding.tenure is Tenure.LEAVING:
        return End(books.now, sure=True)
    due = holding.since + run_time(books, holding.gang)
    if due >= books.now:
        return End(due, sure=holding.gang.run_time is not None)
    overrun = max(books.now - due, SHORTEST_OVERRUN)
    return End(due + 2 ** math.floor(math.log2(overrun) + 1), sure=False)


class Reservation(Struct, frozen=True, eq=False):
    offer: Offer  # as it will be then
    nodes: frozenset[str]
    at: float
    made_at: float

    @property
    def gang(self) -> Gang:
        return self.offer.gang

    @property
    def admission(self) -> Admission:
        return self.offer.choice.admission

    @property
    def usage(self) -> Usage:
        return self.offer.choice.usage

    @property
    def precedence(self) -> tuple[int, tuple[object, ...]]:
        """Among reservations. It is one order for all, so that none wait for each other."""
        return self.offer.choice.reach, self.gang.rank

    def is_free(self, books: Books) -> bool:
        return self.offer.account.fits(self.usage) and is_free(books, self.gang, self.admission)

    def stands(self, books: Books) -> bool:
        """Whether its room will still be there at its time."""
        with _Future(books, self.offer.account, everyone=bool(self.gang.job)) as future:
            future.lift(bisect_right(future.ends, self.at, key=lambda end: end[0]))
            return self.is_free(books)

    def contends(self, books: Books, account: Account, other: Holding) -> bool:
        """Whether the two draw on the same quota, nodes or ResourceQuota."""
        ours, namespace = self.offer.account, self.gang.namespace
        return (
            (ours.root is account.root and not self.usage.keys().isdisjoint(other.usage))
            or any(not self.nodes.isdisjoint(each.nodes) for each in other.admission.assignments)
            or (other.gang.namespace == namespace and namespace in books.site.allowances)
        )

    def yields_to(self, other: Gang, queue: Queue) -> bool:
        """Whether another gang of its own queue comes first."""
        return other.rank < self.gang.rank if queue.strict else other.priority > self.gang.priority

    def binds(self, books: Books, offer: Offer) -> bool:
        """Whether the offer might be in its way, and is to a gang with no better right."""
        ours, theirs, choice = self.offer.account, offer.account, offer.choice
        if not self.contends(books, theirs, Holding(offer.gang, choice.admission, choice.usage, 0)):
            return False
        if ours is theirs:
            return not self.yields_to(offer.gang, offer.queue)
        if offer.victims and not choice.reach:
            return False  # a queue may always take back its own
        if ours.root is theirs.root and ours.fair_sharing:
            branch, rival = ours.branches(theirs)
            share = offer.standing[len(rival.lineage) - 2][1]
            return (branch.share(), self.gang.rank) < (share, offer.gang.rank)
        return self.precedence < (choice.reach, offer.gang.rank)


def earliest(books: Books, queue: Queue, gang: Gang) -> Reservation | None:
    """None if there would be no room for it even once every running gang had ended."""
    least = replace(gang, roles=tuple(replace(role, count=role.least) for role in gang.roles))
    if not any(role.count for role in least.roles):
        least = gang
    account, meek = books.tree.queues[queue.name], queue.meek()
    with _Future(books, account, everyone=bool(gang.job)) as future:

        def offer_after(count: int) -> Offer | None:
            future.lift(count)
            offer = make_offer(books, meek, least, ())
            return offer if isinstance(offer, Offer) and offer.viable else None

        # Galloping, since the answer is mostly near and each step lifts gangs off the books.
        low, high = 0, min(1, len(future.ends))
        while not offer_after(high):
            if high == len(future.ends):
                return None
            low, high = high + 1, min(2 * high + 1, len(future.ends))
        count = bisect_left(range(high), True, low, key=lambda count: bool(offer_after(count)))
        at = future.ends[count - 1][0] if count else books.now
        if (offer := offer_after(count)) is None:
            return None
        admission = seat(books, least, offer.choice.admission, future.freed_on_nodes())
    if not isinstance(admission, Admission):
        admission = offer.choice.admission
    nodes = frozenset(node for each in admission.assignments for node in each.nodes)
    offer = replace(
        offer, gang=gang, queue=queue, choice=replace(offer.choice, admission=admission)
    )
    return Reservation(offer, nodes, at, books.now)


class _Future:
    """The books as they will be once the first so many gangs have ended."""

    def __init__(self, books: Books, account: Account, *, everyone: bool) -> None:
        """The gangs of other trees matter only to one that needs nodes."""
        relatives = (each for leaf in account.root.leaves for each in books.in_queue(leaf.name))
        self.ends = sorted(
            (end_of(books, each).at, each.gang.uid, each)
            for each in (books.holdings.values() if everyone else relatives)
            if each.tenure is not Tenure.IMMOVABLE
        )
        self._books = books
        self._lifted = 0

    def __enter__(self) -> "_Future":
        return self

    def __exit__(self, *_: object) -> None:
        self.lift(0)

    def lift(self, count: int) -> None:
        for _, _, holding in self.ends[self._lifted : count]:
            self._books.charge(holding, -1)
        for _, _, holding in self.ends[count : self._lifted]:
            self._books.charge(holding, +1)
        self._lifted = count

    def freed_on_nodes(self) -> dict[str, float]:
        """How much of each node's room is yet to come. Taking that keeps the least idle."""
        freed: dict[str, float] = {}
        for _, _, holding in self.ends[: self._lifted]:
            for each in holding.admission.assignments:
                for node, count in each.nodes.items():
                    share = self._books.site.floor.share(node, each.amounts) * count
                    freed[node] = freed.get(node, 0) + share / (each.count or 1)
        return freed
