"""How well a queue could meet one need: from free quota, by preemption, or not at all."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from muster.core.cache.cache import Books
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.resources import FlavorResource
from muster.core.preemption.simulation import Bid, Victim

Need = tuple[FlavorResource, int]


class Mode(IntEnum):
    """How well a flavor would do, from worst to best."""

    UNSUITED = 0
    TOO_SMALL = 1  # even if nothing else ran
    BUSY = 2  # and the gang has no claim to what others are using
    NO_VICTIMS = 3  # it has a claim, and nobody that it may preempt
    PREEMPT = 4  # from its own queue
    RECLAIM = 5  # from borrowers alone
    FIT = 6


class Grade(NamedTuple):
    mode: Mode
    reach: int = 0  # how far up the tree it has to borrow; 0 if it does not


def grade(
    books: Books,
    queue: Queue,
    gang: Gang,
    find_victims: Callable[[Bid], list[Victim]] | None,
    need: Need,
) -> Grade:
    (fr, amount), account, policy = need, books.tree.queues[queue.name], queue.preemption
    source = account.source(fr, amount)
    if amount <= account.available(fr):
        return Grade(Mode.FIT, source.height)
    if amount > account.ceiling(fr):
        return Grade(Mode.TOO_SMALL)
    shares_fairly = account.fair_sharing and policy.in_cohort is not PreemptionPolicy.NONE
    if not (amount <= account.capacity[fr] or source.parent or policy.to_borrow or shares_fairly):
        return Grade(Mode.BUSY, source.height)
    victims = find_victims and find_victims(
        Bid(gang, queue, account, {fr: amount}, frozenset([fr]))
    )
    if not victims:
        return Grade(Mode.NO_VICTIMS, source.height)
    own = any(victim.holding.admission.queue == account.name for victim in victims)
    with books.without((victim.holding for victim in victims), on_nodes=False):
        reach = account.source(fr, amount).height
    return Grade(Mode.PREEMPT if own else Mode.RECLAIM, reach)
