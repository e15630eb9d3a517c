"""What a waiting gang could get now, and which of several such gangs goes first."""

from collections.abc import Collection
from typing import TypeGuard

from msgspec import Struct

from muster.core.amounts import Usage
from muster.core.flavors import Choice, Mode
from muster.core.gang import Gang
from muster.core.preemption import Victim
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


def is_viable(result: Offer | Reason | None) -> TypeGuard[Offer]:
    return isinstance(result, Offer) and result.viable


def first_served(offers: Collection[Offer]) -> Offer:
    """Those that borrow least, then by priority and age; or, under fair sharing, by share."""
    fair = [offer for offer in offers if offer.account.fair_sharing]
    others = [offer for offer in offers if not offer.account.fair_sharing]
    return min(
        (*others, *_champions(fair, depth=0)),
        key=lambda offer: (
            0 if offer.account.fair_sharing else offer.choice.reach,
            offer.gang.rank,
        ),
    )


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
