"""Preemption under fair sharing: take from whoever has the largest share, while that is fair."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

from muster.core.cache.cache import AdmittedWorkload
from muster.core.cache.quota_tree import NO_SHARE, QuotaNode, Share
from muster.core.model.admission import EvictionReason
from muster.core.model.queues import FairSharing
from muster.core.preemption.simulation import Preemptor, Simulation

_Candidates = dict[QuotaNode, deque[AdmittedWorkload]]


def could_take_by_share(preemptor: Preemptor) -> bool:
    """False if no other subtree borrows, or if the preemptor's would have the largest share."""
    with _as_if_admitted(preemptor):
        entitled = not preemptor.quota.borrows(preemptor.contested)
        for ours, parent in pairwise(preemptor.quota.path_to_root):
            least = NO_SHARE if entitled else ours.share()
            for theirs in parent.children:
                if theirs is not ours and theirs.share() >= least and theirs.borrows_anything():
                    return True
    return False


def take_by_share(simulation: Simulation) -> bool:
    """Take victims, under each rule in turn, until the preemptor fits. Returns whether it does."""
    preemptor = simulation.preemptor
    leaves = preemptor.quota.root.leaves
    candidates = {leaf: deque(found) for leaf in leaves if (found := simulation.candidates(leaf))}
    with _as_if_admitted(preemptor):
        entitled = not preemptor.quota.borrows(preemptor.contested)
    for index, rule in enumerate(preemptor.quota.fair_sharing):
        passed_over: _Candidates = {}
        while leaf := _largest_share(simulation, candidates):
            admitted = candidates[leaf].popleft()
            if index > 0 or not candidates[leaf]:  # a later rule takes at most one from a queue
                del candidates[leaf]
            if leaf is preemptor.quota:
                simulation.take(admitted, EvictionReason.PRIORITY)
            elif entitled:
                simulation.take(admitted, EvictionReason.RECLAIM)
            elif _is_fair(simulation, leaf, admitted, rule):
                simulation.take(admitted, EvictionReason.FAIR_SHARE)
            else:
                passed_over.setdefault(leaf, deque()).append(admitted)
                ours, theirs = _shares(simulation, leaf)
                if ours > theirs:  # then no rule allows any of its gangs
                    passed_over[leaf] += candidates.pop(leaf, ())
                continue
            if simulation.fits():
                simulation.fill_back()
                return _still_fair(simulation)
        candidates = passed_over
    return False


@contextmanager
def _as_if_admitted(preemptor: Preemptor) -> Iterator[None]:
    preemptor.quota.charge(preemptor.usage)
    try:
        yield
    finally:
        preemptor.quota.charge(preemptor.usage, -1)


def _largest_share(simulation: Simulation, candidates: _Candidates) -> QuotaNode | None:
    """From the root, follow the largest share down to a queue that has candidates left."""
    ours = simulation.preemptor.quota
    with_candidates = {quota for leaf in candidates for quota in leaf.path_to_root}

    def descend(quota: QuotaNode) -> QuotaNode | None:
        if not quota.children:
            return quota
        eligible = [
            child
            for child in quota.children
            if child in with_candidates and (child in ours.path_to_root or child.borrows_anything())
        ]
        # Of equal shares a cohort goes first, and then the queue with the best candidate.
        eligible.sort(
            key=lambda c: (1, simulation.order(candidates[c][0])) if c in candidates else (0,)
        )
        eligible.sort(key=QuotaNode.share, reverse=True)
        return next(filter(None, map(descend, eligible)), None)

    with _as_if_admitted(simulation.preemptor):
        return descend(ours.root) if candidates else None


def _shares(simulation: Simulation, leaf: QuotaNode) -> tuple[Share, Share]:
    ours, theirs = simulation.preemptor.quota.branches(leaf)
    with _as_if_admitted(simulation.preemptor):
        return ours.share(), theirs.share()


def _is_fair(
    simulation: Simulation, leaf: QuotaNode, admitted: AdmittedWorkload, rule: FairSharing
) -> bool:
    if rule is FairSharing.BELOW_INITIAL:
        ours, theirs = _shares(simulation, leaf)
        return ours < theirs
    with simulation.cache.without([admitted], on_nodes=False):
        ours, theirs = _shares(simulation, leaf)
        return ours <= theirs


def _still_fair(simulation: Simulation) -> bool:
    """Filling back the preemptor's own queue raises its share, so each victim is checked again."""
    rules = simulation.preemptor.quota.fair_sharing
    for victim in simulation.victims:
        if victim.reason is EvictionReason.FAIR_SHARE:
            leaf = simulation.cache.tree.queues[victim.workload.admission.queue]
            simulation.charge(victim.workload)
            fair = any(_is_fair(simulation, leaf, victim.workload, rule) for rule in rules)
            simulation.charge(victim.workload, -1)
            if not fair:
                return False
    return True
