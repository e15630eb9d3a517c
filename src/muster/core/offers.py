"""What a waiting gang could get now, and which of several such gangs goes first."""

from bisect import bisect_left
from collections.abc import Callable, Collection
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from muster.core.amounts import Usage
from muster.core.books import Books, Holding, Tenure
from muster.core.flavors import Choice, Mode, choose_flavors
from muster.core.gang import Gang, Role
from muster.core.preemption import Bid, Victim, choose_victims
from muster.core.queues import Queue, Victims
from muster.core.reasons import Reason
from muster.core.tree import Account, Share


class Offer(Struct, frozen=True):
    gang: Gang
    queue: Queue
    account: Account
    choice: Choice
    victims: tuple[Victim, ...] = ()
    # Under fair sharing, for each node from the root's child down to the queue, were it admitted:
    # whether the node borrows what the gang uses, and its share.
    standing: tuple[tuple[bool, Share], ...] = ()

    @property
    def viable(self) -> bool:
        return self.choice.mode is Mode.FIT or bool(self.victims)

    @property
    def withholds(self) -> bool:
        """Whether a gang that cannot start keeps those ranked after it from borrowing its room.

        The head of a strict queue does, unless it could take the room back from them anyway.
        """
        return (
            self.queue.strict
            and self.account.parent is not None
            and self.choice.mode >= Mode.NO_VICTIMS
            and self.queue.preemption.in_cohort is not Victims.ANY
        )

    def withheld(self) -> Usage:
        """As much of what it needs as its queue could come to use."""
        withheld = {}
        for slot, amount in self.choice.usage.items():
            quota = self.queue.quotas[slot]
            extra = quota.borrowing_limit if self.choice.reach else 0
            room = amount if extra is None else quota.nominal + extra - self.account.used[slot]
            withheld[slot] = max(min(amount, room), 0)
        return withheld


def make_offer(
    books: Books, queue: Queue, gang: Gang, spoken_for: Collection[Holding]
) -> Offer | Reason:
    """The whole gang if it can be had, else as much of it as it is willing to start with."""
    account = books.tree.queues[queue.name]

    def find_victims(bid: Bid) -> list[Victim]:
        return choose_victims(books, bid, spoken_for) if queue.preemption.enabled else []

    def attempt(roles: tuple[Role, ...]) -> Offer | Reason:
        choice = choose_flavors(books, queue, replace(gang, roles=roles), find_victims)
        if isinstance(choice, Reason):
            return choice
        victims = []
        if Mode.NO_VICTIMS <= choice.mode < Mode.FIT:
            victims = find_victims(Bid(gang, queue, account, choice.usage, choice.contested))
        if any(victim.holding.tenure is Tenure.PROMISED for victim in victims):
            victims = []  # a promise is never broken; its holder is preempted as it is admitted
        standing = _standing(account, choice.usage) if books.setup.fair_sharing else ()
        return Offer(gang, queue, account, choice, tuple(victims), standing)

    offer = attempt(gang.roles)
    if _viable(offer) or not any(role.min_count for role in gang.roles):
        return offer
    part = _shrink(gang.roles, attempt)
    if isinstance(part, Reason) or part.viable:
        return part
    # It is told of the least that would do, and withholds what the whole gang has a claim to.
    if isinstance(offer, Reason):
        return replace(part, choice=replace(part.choice, mode=Mode.BUSY))
    return replace(offer, choice=replace(offer.choice, reason=part.choice.reason))


def _viable(offer: Offer | Reason) -> bool:
    return isinstance(offer, Offer) and offer.viable


def _shrink(
    roles: tuple[Role, ...], attempt: Callable[[tuple[Role, ...]], Offer | Reason]
) -> Offer | Reason:
    """Give up as few pods as possible, from each role in proportion to what it can spare."""
    spare = [max(role.count - (role.min_count or role.count), 0) for role in roles]
    total = sum(spare)

    @cache
    def short_of(pods: int) -> Offer | Reason:
        cuts = (each * pods // (total or 1) for each in spare)
        return attempt(
            tuple(replace(r, count=r.count - cut) for r, cut in zip(roles, cuts, strict=True))
        )

    return short_of(bisect_left(range(total), True, key=lambda pods: _viable(short_of(pods))))


def _standing(account: Account, usage: Usage) -> tuple[tuple[bool, Share], ...]:
    account.charge(usage)
    standing = tuple((node.borrows(usage), node.share()) for node in account.lineage[-2::-1])
    account.charge(usage, -1)
    return standing


def first_served(offers: Collection[Offer], *, fair: bool) -> Offer:
    """Those that borrow least, then by priority and age. Fair sharing goes by share instead."""
    if not fair:
        return min(offers, key=lambda offer: (offer.choice.reach, offer.gang.rank))
    return min(_champions(offers, depth=0), key=lambda offer: offer.gang.rank)


def _champions(offers: Collection[Offer], depth: int) -> list[Offer]:
    """The winner within each subtree that starts this far below a root."""
    subtrees: dict[Account, list[Offer]] = {}
    for offer in offers:
        subtrees.setdefault(offer.account.lineage[-1 - depth], []).append(offer)
    return [
        min(_champions(rivals, depth + 1), key=lambda o: (o.standing[depth], o.gang.rank))
        if len(rivals) > 1
        else rivals[0]
        for rivals in subtrees.values()
    ]
