"""Choosing which gangs must make room for another.

Victims are taken one by one, in the policy's order, until the newcomer fits; then every one that
turns out to be unnecessary is spared. If it would not fit even so, nobody is taken.
"""

import math
from collections.abc import Container, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.model.queues import PreemptionPolicy
from muster.core.preemption.across_trees import less_entitled, take_across_trees
from muster.core.preemption.classic import could_reclaim, take_by_entitlement
from muster.core.preemption.fair_sharing import could_take_by_share, take_by_share
from muster.core.preemption.simulation import Bid, Trial, Victim, may_outrank


class Verdict(NamedTuple):
    victims: list[Victim]  # none if preemption cannot, or need not, help
    reprieve: float = math.inf  # when a gang that was spared for its minimum run time has had it


def has_prospects(cache: Cache, bid: Bid) -> bool:
    """False if it could preempt nobody, as far as that shows without trying any gang."""
    return _has_prospects_in_tree(cache, bid) or any(less_entitled(cache, bid))


def _has_prospects_in_tree(cache: Cache, bid: Bid) -> bool:
    quota, policy = bid.account, bid.queue.preemption
    could_take = could_take_by_share if quota.fair_sharing else could_reclaim
    return may_outrank(cache, bid.gang, quota, policy.in_queue) or (
        policy.in_cohort is not PreemptionPolicy.NONE and could_take(bid)
    )


def choose_victims(cache: Cache, bid: Bid, pending_victims: Iterable[AdmittedWorkload]) -> Verdict:
    """`spoken_for` are leaving for an earlier preemptor, whose promise stands in their place."""
    gone = {admitted.gang.uid: admitted for admitted in pending_victims}
    with cache.without(gone.values(), on_nodes=bid.has_room is not None):
        if not has_prospects(cache, bid) or bid.is_met():
            return Verdict([])
        if not any(less_entitled(cache, bid)):
            return _in_tree(cache, bid, gone)
        trial = Trial(cache, bid, gone, largest_first=False)
        try:
            return _in_any_tree(trial, gone)
        finally:
            trial.restart()


def _in_any_tree(trial: Trial, gone: Container[str]) -> Verdict:
    """Its own tree gives only what the less entitled gangs of other trees cannot."""
    cache, own = trial.books, Verdict([])
    if not take_across_trees(trial):
        own = _in_tree(cache, trial.bid, gone)
        if not own.victims:
            return Verdict([], min(own.reprieve, trial.reprieve))
    with cache.without(victim.holding for victim in own.victims):
        trial.spare(trial.victims[::-1])
    return Verdict([*trial.victims, *own.victims], min(own.reprieve, trial.reprieve))


def _in_tree(cache: Cache, bid: Bid, gone: Container[str]) -> Verdict:
    """Those that hold the quota which it lacks may not be all that are in its way on the nodes."""
    for_nodes = replace(bid, for_nodes=True)
    widest = replace(for_nodes, contested=frozenset(bid.usage))
    reprieve = math.inf
    for each in (bid, for_nodes) if bid.contested == widest.contested else (bid, for_nodes, widest):
        if not _has_prospects_in_tree(cache, each):
            break
        trial = Trial(cache, each, gone, largest_first=False)
        victims, reprieve = _attempt(trial), min(reprieve, trial.reprieve)
        if len(victims) > 1:
            # Among equals the newest go first, unless larger ones would make for fewer victims.
            fewer = _attempt(Trial(cache, each, gone, largest_first=True))
            if fewer and _harm(fewer) < _harm(victims):
                victims = fewer
        if victims or not trial.lacked_nodes:
            return Verdict(victims, reprieve)
    return Verdict([], reprieve)


def _attempt(trial: Trial) -> list[Victim]:
    take = take_by_share if trial.bid.account.fair_sharing else take_by_entitlement
    try:
        return list(trial.victims) if take(trial) else []
    finally:
        trial.restart()


def _harm(victims: list[Victim]) -> tuple[float, int]:
    """The highest priority that is stopped, then how many gangs are."""
    stopped = [v.holding.gang.priority + v.holding.gang.boost for v in victims if v.must_stop]
    return max(stopped, default=float("-inf")), len(stopped)
