"""Trying out a set of victims on the books, and the rules that both policies share."""

import math
from collections.abc import Callable, Container

from msgspec import Struct

from muster.core.amounts import Slot, Usage
from muster.core.books import Books, Holding, Tenure
from muster.core.gang import Cause, Gang
from muster.core.queues import Queue, Victims
from muster.core.tree import Account


class Bid(Struct, frozen=True):
    """A gang that wants more than is free."""

    gang: Gang
    queue: Queue
    account: Account
    usage: Usage
    contested: frozenset[Slot]
    has_room: Callable[[], bool] | None = None  # on nodes and in its namespace, as the books stand

    def is_met(self) -> bool:
        return self.account.fits(self.usage) and (self.has_room is None or self.has_room())


class Victim(Struct, frozen=True):
    holding: Holding
    cause: Cause

    @property
    def must_stop(self) -> bool:
        """False if it is leaving anyway, or is itself still waiting for its victims."""
        return self.holding.tenure is Tenure.ADMITTED


class Trial:
    def __init__(self, books: Books, bid: Bid, gone: Container[str], largest_first: bool) -> None:
        self.books = books
        self.bid = bid
        self.victims: list[Victim] = []
        self.reprieve = math.inf  # when a gang that was spared for its minimum run time has had it
        self._gone = gone
        self._largest_first = largest_first
        self._entitled = bid.account.owns(bid.usage)

    def candidates(self, account: Account) -> list[Holding]:
        """The gangs of one queue that the policy allows to be taken, in the order to take them."""
        own = account is self.bid.account
        policy = self.bid.queue.preemption.in_queue if own else self.bid.queue.preemption.in_cohort
        if not (own or self._may_reclaim(account)):
            return []
        if not may_outrank(self.books, self.bid.gang, account, policy):
            return []
        candidates = [
            holding
            for holding in self.books.in_queue(account.name)
            if _outranks(self.bid.gang, holding.gang, policy)
            and (holding.gang.preemptable or holding.tenure is not Tenure.ADMITTED)
            and not self.bid.contested.isdisjoint(holding.usage)
            and holding.tenure is not Tenure.IMMOVABLE
            and holding.gang.uid not in self._gone
            and not self._would_loop(holding.gang, entitled=own or self._entitled)
            and not self._too_young(holding)
        ]
        return sorted(candidates, key=self.order)

    def order(self, holding: Holding) -> tuple[bool, bool, int, float, float, str]:
        """Those that lose nothing, then other queues', the lowest priority, the least loss."""
        return (
            holding.tenure is Tenure.ADMITTED,
            holding.admission.queue == self.bid.queue.name,
            holding.gang.priority,
            -self._size(holding) if self._largest_first else 0,
            -holding.saved_at,
            holding.gang.uid,
        )

    def charge(self, holding: Holding, sign: int = 1) -> None:
        self.books.charge(holding, sign, on_nodes=self.bid.has_room is not None)

    def take(self, holding: Holding, cause: Cause) -> None:
        self.charge(holding, -1)
        self.victims.append(Victim(holding, cause))

    def fits(self, *, borrowing: bool = True) -> bool:
        return (borrowing or self.bid.account.owns(self.bid.usage)) and self.bid.is_met()

    def spare_the_needless(self, *, borrowing: bool = True) -> None:
        for victim in self.victims[-2::-1]:
            self.charge(victim.holding)
            if self.fits(borrowing=borrowing):
                self.victims.remove(victim)
            else:
                self.charge(victim.holding, -1)

    def restart(self) -> None:
        while self.victims:
            self.charge(self.victims.pop().holding)

    def _may_reclaim(self, account: Account) -> bool:
        return self.books.setup.queues[account.name].reclaimable and account.borrows(
            self.bid.contested
        )

    def _too_young(self, holding: Holding) -> bool:
        books = self.books
        guaranteed = books.setup.queues[holding.admission.queue].timing.min_run_time
        until = holding.since + guaranteed
        if not guaranteed or holding.tenure is not Tenure.ADMITTED or until <= books.now:
            return False
        self.reprieve = min(self.reprieve, until)
        return True

    def _would_loop(self, other: Gang, *, entitled: bool) -> bool:
        """A gang does not strike back at one that displaced it; if entitled, it may do so once.

        Priorities, quotas and shares can chase each other in a circle. Everyone in such a circle
        comes to have displaced everyone else, directly or not, and so it stops here.
        """
        gang = self.bid.gang
        return other.uid in gang.displaced_by and (not entitled or gang.uid in other.displaced_by)

    def _size(self, holding: Holding) -> float:
        usage = self.bid.usage
        return sum(holding.usage.get(slot, 0) / usage[slot] for slot in sorted(self.bid.contested))


def may_outrank(books: Books, gang: Gang, account: Account, policy: Victims) -> bool:
    """False if the policy lets it take no gang of that queue, whichever they are."""
    lowest = books.lowest_priority(account.name)
    if policy is Victims.LOWER_OR_NEWER:
        return lowest <= gang.priority
    return policy is Victims.ANY or (policy is Victims.LOWER_PRIORITY and lowest < gang.priority)


def _outranks(gang: Gang, other: Gang, policy: Victims) -> bool:
    if policy is Victims.LOWER_OR_NEWER and gang.priority == other.priority:
        return (gang.queued_at, gang.sequence) < (other.queued_at, other.sequence)
    return policy is Victims.ANY or gang.priority > other.priority
