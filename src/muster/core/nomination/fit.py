"""How well a queue could meet one need: from free quota, by preemption, or not at all."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

from muster.core.cache.cache import Cache
from muster.core.model.gang import Gang
from muster.core.model.queues import PreemptionPolicy, Queue
from muster.core.model.resources import FlavorResource
from muster.core.preemption.simulation import Preemptor, Victim

Need = tuple[FlavorResource, int]


class FitMode(IntEnum):
    """How well a flavor meets a need, from worst to best."""

    UNSUITED = 0  # its taints or node labels rule the pods out
    TOO_SMALL = 1  # even if nothing else ran
    NO_FIT = 2  # not now, and the gang has no right to what others use
    NO_VICTIMS = 3  # the gang has such a right, but there is nobody that it may preempt
    PREEMPT = 4  # with victims from its own queue
    RECLAIM = 5  # with victims from borrowing queues alone
    FIT = 6


class Fit(NamedTuple):
    mode: FitMode
    borrow_level: int = 0  # how far up the tree it has to borrow; 0 if it does not


def fit_of(
    cache: Cache,
    queue: Queue,
    gang: Gang,
    find_victims: Callable[[Preemptor], list[Victim]] | None,
    need: Need,
) -> Fit:
    (fr, amount), quota, policy = need, cache.tree.queues[queue.name], queue.preemption
    source = quota.source(fr, amount)
    if amount <= quota.available(fr):
        return Fit(FitMode.FIT, source.height)
    if amount > quota.potential_available(fr):
        return Fit(FitMode.TOO_SMALL)
    shares_fairly = quota.fair_sharing and policy.in_cohort is not PreemptionPolicy.NONE
    if not (amount <= quota.capacity[fr] or source.parent or policy.to_borrow or shares_fairly):
        return Fit(FitMode.NO_FIT, source.height)
    victims = None
    if find_victims:
        victims = find_victims(Preemptor(gang, queue, quota, {fr: amount}, frozenset([fr])))
    if not victims:
        return Fit(FitMode.NO_VICTIMS, source.height)
    own = any(victim.workload.admission.queue == quota.name for victim in victims)
    with cache.without((victim.workload for victim in victims), on_nodes=False):
        borrow_level = quota.source(fr, amount).height
    return Fit(FitMode.PREEMPT if own else FitMode.RECLAIM, borrow_level)
