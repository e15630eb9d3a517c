"""Preemption under fair sharing: take from whoever has the largest share, while that is fair."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from muster.core.cache.cache import AdmittedWorkload
from muster.core.cache.quota_tree import NO_SHARE, QuotaNode, Share
from muster.core.model.admission import EvictionReason
from muster.core.model.queues import FairSharing
from muster.core.preemption.simulation import Bid, Trial

_Candidates = dict[QuotaNode, deque[AdmittedWorkload]]


def could_take_by_share(bid: Bid) -> bool:
    """False if no other branch borrows, or if its own would have a larger share than any."""
    with _supposing_admitted(bid):
        entitled = not bid.account.borrows(bid.contested)
        for ours, parent in pairwise(bid.account.path_to_root):
            least = NO_SHARE if entitled else ours.share()
            for theirs in parent.children:
                if theirs is not ours and theirs.share() >= least and theirs.borrows_anything():
                    return True
    return False


def take_by_share(trial: Trial) -> bool:
    leaves = trial.bid.account.root.leaves
    candidates = {leaf: deque(found) for leaf in leaves if (found := trial.candidates(leaf))}
    with _supposing_admitted(trial.bid):
        entitled = not trial.bid.account.borrows(trial.bid.contested)
    for turn, rule in enumerate(trial.bid.account.fair_sharing):
        passed_over: _Candidates = {}
        while leaf := _greediest(trial, candidates):
            admitted = candidates[leaf].popleft()
            if turn > 0 or not candidates[leaf]:  # a later rule takes one from a queue at most
                del candidates[leaf]
            if leaf is trial.bid.account:
                trial.take(admitted, EvictionReason.PRIORITY)
            elif entitled:
                trial.take(admitted, EvictionReason.RECLAIM)
            elif _is_fair(trial, leaf, admitted, rule):
                trial.take(admitted, EvictionReason.FAIR_SHARE)
            else:
                passed_over.setdefault(leaf, deque()).append(admitted)
                ours, theirs = _shares(trial, leaf)
                if ours > theirs:  # then no rule allows any of its gangs
                    passed_over[leaf] += candidates.pop(leaf, ())
                continue
            if trial.fits():
                trial.spare_the_needless()
                return _still_fair(trial)
        candidates = passed_over
    return False


@contextmanager
def _supposing_admitted(bid: Bid) -> Iterator[None]:
    bid.account.charge(bid.usage)
    try:
        yield
    finally:
        bid.account.charge(bid.usage, -1)


def _greediest(trial: Trial, candidates: _Candidates) -> QuotaNode | None:
    """From the root, follow the largest share down to a queue that has candidates left."""
    ours = trial.bid.account
    stocked = {quota for leaf in candidates for quota in leaf.path_to_root}

    def descend(quota: QuotaNode) -> QuotaNode | None:
        if not quota.children:
            return quota
        open_ = [
            child
            for child in quota.children
            if child in stocked and (child in ours.path_to_root or child.borrows_anything())
        ]
        # Of equal shares a cohort goes first, and then the queue with the best candidate.
        open_.sort(key=lambda c: (1, trial.order(candidates[c][0])) if c in candidates else (0,))
        open_.sort(key=QuotaNode.share, reverse=True)
        return next(filter(None, map(descend, open_)), None)

    with _supposing_admitted(trial.bid):
        return descend(ours.root) if candidates else None


def _shares(trial: Trial, leaf: QuotaNode) -> tuple[Share, Share]:
    ours, theirs = trial.bid.account.branches(leaf)
    with _supposing_admitted(trial.bid):
        return ours.share(), theirs.share()


def _is_fair(trial: Trial, leaf: QuotaNode, admitted: AdmittedWorkload, rule: FairSharing) -> bool:
    if rule is FairSharing.BELOW_INITIAL:
        ours, theirs = _shares(trial, leaf)
        return ours < theirs
    with trial.books.without([admitted], on_nodes=False):
        ours, theirs = _shares(trial, leaf)
        return ours <= theirs


def _still_fair(trial: Trial) -> bool:
    """Sparing our own victims raises our share again, so the final set is judged anew."""
    rules = trial.bid.account.fair_sharing
    for victim in trial.victims:
        if victim.cause is EvictionReason.FAIR_SHARE:
            leaf = trial.books.tree.queues[victim.holding.admission.queue]
            trial.charge(victim.holding)
            fair = any(_is_fair(trial, leaf, victim.holding, rule) for rule in rules)
            trial.charge(victim.holding, -1)
            if not fair:
                return False
    return True
