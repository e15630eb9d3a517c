"""Preemption without fair sharing: take back what is ours, and beyond that go by priority."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from muster.core.cache.cache import AdmissionState, AdmittedWorkload
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import EvictionReason
from muster.core.preemption.simulation import Bid, Trial


class _Claim(IntEnum):
    """What gives the newcomer a right to a candidate's room, the best right first."""

    NEARER = 0  # the quota belongs to a part of the tree that the newcomer is in, and it is not
    COHORT = 1
    QUEUE = 2


class _Candidate(NamedTuple):
    holding: AdmittedWorkload
    claim: _Claim
    borrowers: tuple[QuotaNode, ...]  # all of these must be borrowing when it is taken


def could_reclaim(bid: Bid) -> bool:
    """With no victim in its own queue, it must be within some branch's quota, or free to borrow."""
    usage = bid.usage
    for branch in bid.account.path_to_root[:-1]:
        if branch.owns(usage):
            return True
        usage = branch.passed_up(usage)
    return bid.queue.preemption.to_borrow


def take_by_entitlement(trial: Trial) -> bool:
    candidates = sorted(
        _candidates(trial),
        key=lambda c: (c.holding.state is AdmissionState.ADMITTED, c.claim, trial.order(c.holding)),
    )
    for borrowing in _passes(trial, {candidate.claim for candidate in candidates}):
        for admitted, claim, borrowers in candidates:
            reason = _cause(trial, admitted, claim)
            if borrowing and claim is _Claim.COHORT and reason is EvictionReason.RECLAIM:
                continue
            if all(quota.borrows(trial.bid.contested) for quota in borrowers):
                trial.take(admitted, reason)
                if trial.fits(borrowing=borrowing):
                    trial.spare_the_needless(borrowing=borrowing)
                    return True
        trial.restart()
    return False


def _candidates(trial: Trial) -> Iterator[_Candidate]:
    ours, usage = trial.bid.account, trial.bid.usage
    for admitted in trial.candidates(ours):
        yield _Candidate(admitted, _Claim.QUEUE, ())
    claim = _Claim.COHORT
    for branch, cohort in zip(ours.path_to_root, ours.path_to_root[1:], strict=False):
        if branch.owns(usage):
            claim = _Claim.NEARER
        usage = branch.passed_up(usage)
        for sibling in cohort.children:
            if sibling is not branch and sibling.borrows(trial.bid.contested):
                for leaf in sibling.leaves:
                    borrowers = leaf.path_to_root[: leaf.path_to_root.index(cohort)]
                    yield from (_Candidate(h, claim, borrowers) for h in trial.candidates(leaf))


def _passes(trial: Trial, claims: set[_Claim]) -> tuple[bool, ...]:
    """Whether the newcomer may end up borrowing, in each pass over the candidates.

    Not borrowing opens more candidates to it, and borrowing gives it more room.
    """
    quota, policy = trial.bid.account, trial.bid.queue.preemption
    below_quota = all(quota.used[s] < quota.capacity[s] for s in trial.bid.contested)
    if claims <= {_Claim.QUEUE} or not (policy.to_borrow or below_quota):
        return (True,)
    if not policy.to_borrow and _Claim.NEARER not in claims:
        return (False, True)
    return (True, False)


def _cause(trial: Trial, admitted: AdmittedWorkload, claim: _Claim) -> EvictionReason:
    if claim is _Claim.QUEUE:
        return EvictionReason.PRIORITY
    policy, priority = trial.bid.queue.preemption, admitted.gang.priority_against(trial.bid.gang)
    low_enough = trial.bid.gang.outranks(admitted.gang) and (
        policy.to_borrow_up_to is None or priority <= policy.to_borrow_up_to
    )
    if claim is _Claim.COHORT and policy.to_borrow and low_enough:
        return EvictionReason.BORROWER
    return EvictionReason.RECLAIM
