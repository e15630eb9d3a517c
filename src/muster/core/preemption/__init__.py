"""Choosing which gangs must make room for another.

Victims are taken one by one, in the policy's order, until the newcomer fits; then every one that
turns out to be unnecessary is spared. If it would not fit even so, nobody is taken.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from muster.core.books import Books, Holding
from muster.core.preemption.classic import could_reclaim, take_by_entitlement
from muster.core.preemption.fair import could_take_by_share, take_by_share
from muster.core.preemption.trial import Bid, Trial, Victim, may_outrank
from muster.core.queues import Victims

__all__ = ["Bid", "Verdict", "Victim", "choose_victims", "has_prospects", "may_outrank"]


class Verdict(NamedTuple):
    victims: list[Victim]  # none if preemption cannot, or need not, help
    reprieve: float = math.inf  # when a gang that was spared for its minimum run time has had it


def has_prospects(books: Books, bid: Bid) -> bool:
    """False if it could preempt nobody, as far as that shows without a look at any gang."""
    account, policy = bid.account, bid.queue.preemption
    could_take = could_take_by_share if account.fair_sharing else could_reclaim
    return may_outrank(books, bid.gang, account, policy.in_queue) or (
        policy.in_cohort is not Victims.NONE and could_take(bid)
    )


def choose_victims(books: Books, bid: Bid, spoken_for: Iterable[Holding]) -> Verdict:
    """`spoken_for` are leaving for an earlier preemptor, whose promise stands in their place."""
    gone = {holding.gang.uid: holding for holding in spoken_for}
    with books.without(gone.values(), on_nodes=bid.has_room is not None):
        if not has_prospects(books, bid) or bid.is_met():
            return Verdict([])
        trial = Trial(books, bid, gone, largest_first=False)
        victims = _attempt(trial)
        if len(victims) > 1:
            # Among equals the newest go first, unless larger ones would make for fewer victims.
            fewer = _attempt(Trial(books, bid, gone, largest_first=True))
            if fewer and _harm(fewer) < _harm(victims):
                victims = fewer
        return Verdict(victims, trial.reprieve)


def _attempt(trial: Trial) -> list[Victim]:
    take = take_by_share if trial.bid.account.fair_sharing else take_by_entitlement
    try:
        return list(trial.victims) if take(trial) else []
    finally:
        trial.restart()


def _harm(victims: list[Victim]) -> tuple[float, int]:
    """The highest priority that is stopped, then how many gangs are."""
    stopped = [victim.holding.gang.priority for victim in victims if victim.must_stop]
    return max(stopped, default=float("-inf")), len(stopped)
