"""How well a queue could meet one need: from free quota, by preemption, or not at all."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from muster.core.cache.cache import Cache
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
    cache: Cache,
    queue: Queue,
    gang: Gang,
    find_victims: Callable[[Bid], list[Victim]] | None,
    need: Need,
) -> Grade:
    (fr, amount), quota, policy = need, cache.tree.queues[queue.name], queue.preemption
    source = quota.source(fr, amount)
    if amount <= quota.available(fr):
        return Grade(Mode.FIT, source.height)
    if amount > quota.potential_available(fr):
        return Grade(Mode.TOO_SMALL)
    shares_fairly = quota.fair_sharing and policy.in_cohort is not PreemptionPolicy.NONE
    if not (amount <= quota.capacity[fr] or source.parent or policy.to_borrow or shares_fairly):
        return Grade(Mode.BUSY, source.height)
    victims = find_victims and find_victims(Bid(gang, queue, quota, {fr: amount}, frozenset([fr])))
    if not victims:
        return Grade(Mode.NO_VICTIMS, source.height)
    own = any(victim.holding.admission.queue == quota.name for victim in victims)
    with cache.without((victim.holding for victim in victims), on_nodes=False):
        reach = quota.source(fr, amount).height
    return Grade(Mode.PREEMPT if own else Mode.RECLAIM, reach)
