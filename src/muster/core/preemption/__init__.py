"""Choosing which gangs must make room for another.

Victims are taken one by one, in the policy's order, until the newcomer fits; then every one that
turns out to be unnecessary is spared. If it would not fit even so, nobody is taken.
"""

from collections.abc import Iterable

from muster.core.books import Books, Holding
from muster.core.preemption.classic import take_by_entitlement
from muster.core.preemption.fair import take_by_share
from muster.core.preemption.trial import Bid, Trial, Victim

__all__ = ["Bid", "Victim", "choose_victims"]


def choose_victims(books: Books, bid: Bid, spoken_for: Iterable[Holding]) -> list[Victim]:
    """Those that `bid` should preempt; none if preemption cannot, or need not, help.

    `spoken_for` are leaving for an earlier preemptor, whose promise already stands in their place.
    """
    gone = {holding.gang.uid: holding for holding in spoken_for}
    with books.without(gone.values()):
        if bid.account.fits(bid.usage) and bid.has_room():
            return []
        victims = _attempt(Trial(books, bid, gone, largest_first=False))
        if len(victims) > 1:
            # Among equals the newest go first, unless larger ones would make for fewer victims.
            fewer = _attempt(Trial(books, bid, gone, largest_first=True))
            if fewer and _harm(fewer) < _harm(victims):
                return fewer
        return victims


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
