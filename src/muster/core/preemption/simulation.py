"""Trying out a set of victims on the books, and the rules that both policies share."""

import math
from collections.abc import Callable, Container, Iterable

from msgspec import Struct

from muster.core.cache.cache import Books, Holding, Tenure
from muster.core.cache.quota_tree import Account
from muster.core.model.admission import EvictionReason
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.resources import FlavorResource, Usage

_Place = tuple[bool, bool, int, float, float, str]


class Bid(Struct, frozen=True):
    """A gang that wants more than is free."""

    gang: Gang
    queue: Queue
    account: Account
    usage: Usage
    contested: frozenset[FlavorResource]
    has_room: Callable[[], bool] | None = None  # on nodes and in its namespace, as the books stand
    for_nodes: bool = False  # so a gang that holds none of the contested quota may be in its way

    def is_met(self) -> bool:
        return self.account.fits(self.usage) and (self.has_room is None or self.has_room())


class Victim(Struct, frozen=True):
    holding: Holding
    cause: EvictionReason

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
        self.lacked_nodes = False  # at some point it had its quota, and no room
        self._places: dict[str, _Place] = {}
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
        return self.in_order(
            holding
            for holding in self.books.in_queue(account.name)
            if _outranks(self.bid.gang, holding.gang, policy)
            and (self.bid.for_nodes or not self.bid.contested.isdisjoint(holding.usage))
            and self.may_take(holding)
        )

    def may_take(self, holding: Holding) -> bool:
        """Whatever the policy. A gang's own opt-out cannot keep what belongs to another queue."""
        own = holding.admission.queue == self.bid.queue.name
        return (
            (holding.gang.preemptable or not own or holding.tenure is not Tenure.ADMITTED)
            and holding.tenure is not Tenure.IMMOVABLE
            and holding.gang.uid not in self._gone
            and not self._would_loop(holding.gang, entitled=own or self._entitled)
            and not self._too_young(holding)
        )

    def in_order(self, holdings: Iterable[Holding]) -> list[Holding]:
        """Gangs that differ by a boost change places, so it shields none at another's cost."""
        ordered = sorted(holdings, key=self.order)
        if not any(holding.gang.boost for holding in ordered):
            return ordered
        peers: dict[object, list[Holding]] = {}
        for each in ordered:
            peers.setdefault((each.gang.namespace, self.order(each)[:3]), []).append(each)
        for group in peers.values():
            uids = (each.gang.uid for each in sorted(group, key=lambda each: each.gang.boost))
            self._places.update(zip(uids, list(map(self.order, group)), strict=True))
        return sorted(ordered, key=self.order)

    def order(self, holding: Holding) -> _Place:
        """Those that lose nothing, then other queues', the lowest priority, the least loss."""
        return self._places.get(holding.gang.uid) or (
            holding.tenure is Tenure.ADMITTED,
            holding.admission.queue == self.bid.queue.name,
            holding.gang.priority,
            -self._size(holding) if self._largest_first else 0,
            -holding.saved_at,
            holding.gang.uid,
        )

    def charge(self, holding: Holding, sign: int = 1) -> None:
        self.books.charge(holding, sign, on_nodes=self.bid.has_room is not None)

    def take(self, holding: Holding, reason: EvictionReason) -> None:
        self.charge(holding, -1)
        self.victims.append(Victim(holding, reason))

    def fits(self, *, borrowing: bool = True) -> bool:
        account, usage, has_room = self.bid.account, self.bid.usage, self.bid.has_room
        if not ((borrowing or account.owns(usage)) and account.fits(usage)):
            return False
        if has_room is None or has_room():
            return True
        self.lacked_nodes = True
        return False

    def spare_the_needless(self, *, borrowing: bool = True) -> None:
        """The last that was taken has just made it fit."""
        self.spare(self.victims[-2::-1], borrowing=borrowing)

    def spare(self, victims: Iterable[Victim], *, borrowing: bool = True) -> None:
        """Each in turn, if it still fits beside that one."""
        for victim in victims:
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
        return other.uid in gang.preempted_by and (not entitled or gang.uid in other.preempted_by)

    def _size(self, holding: Holding) -> float:
        usage = self.bid.usage
        return sum(holding.usage.get(fr, 0) / usage[fr] for fr in sorted(self.bid.contested))


def may_outrank(books: Books, gang: Gang, account: Account, policy: PreemptionPolicy) -> bool:
    """False if the policy lets it take no gang of that queue, whichever they are."""
    if policy in (PreemptionPolicy.NONE, PreemptionPolicy.ANY):
        return policy is PreemptionPolicy.ANY
    lead = books.greatest_lead(gang, account.name)
    return lead >= 0 if policy is PreemptionPolicy.LOWER_OR_NEWER else lead > 0


def _outranks(gang: Gang, other: Gang, policy: PreemptionPolicy) -> bool:
    if policy is PreemptionPolicy.LOWER_OR_NEWER and not (
        gang.outranks(other) or other.outranks(gang)
    ):
        return (gang.queued_at, gang.sequence) < (other.queued_at, other.sequence)
    return policy is PreemptionPolicy.ANY or gang.outranks(other)
