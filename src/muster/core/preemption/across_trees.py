"""Preemption across quota trees: nodes are taken from gangs that have a lesser entitlement."""

from collections.abc import Iterator

from muster.core.cache.cache import Books, Holding
from muster.core.cache.entitlement import Entitlement, entitlement, entitlement_if_admitted
from muster.core.model.admission import EvictionReason
from muster.core.preemption.simulation import Bid, Trial


def less_entitled(books: Books, bid: Bid) -> Iterator[Holding]:
    """Between two trees that both have quota, neither takes from the other."""
    tree = books.tree
    if not (bid.has_room and bid.queue.preemption.across_trees and tree.has_quota_elsewhere):
        return
    ours = entitlement_if_admitted(bid.account, bid.usage)
    if bid.account.is_spare and ours is not Entitlement.OWN:
        return
    for account in tree.queues.values() if bid.account.is_spare else tree.spare_queues:
        if (
            account.is_spare != bid.account.is_spare
            and books.setup.queues[account.name].reclaimable
        ):
            for holding in books.in_queue(account.name):
                if holding.gang.job and entitlement(account, holding.usage) < ours:
                    yield holding


def take_across_trees(trial: Trial) -> bool:
    """Whether that is enough. If not, all that could be taken stay taken."""
    books, bid = trial.books, trial.bid

    def theirs(holding: Holding) -> Entitlement:
        return entitlement(books.tree.queues[holding.admission.queue], holding.usage)

    ours = entitlement_if_admitted(bid.account, bid.usage)
    candidates = trial.in_order(filter(trial.may_take, less_entitled(books, bid)))
    for holding in sorted(candidates, key=lambda each: (trial.order(each)[0], theirs(each))):
        if theirs(holding) < ours:  # its queue may have come down to its quota meanwhile
            trial.take(holding, EvictionReason.RECLAIM)
            if trial.fits():
                return True
    return False
