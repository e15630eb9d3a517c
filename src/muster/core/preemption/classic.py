"""Kueue's classic preemption: reclaim the queue's own quota, and beyond that go by priority."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from muster.core.cache.cache import AdmissionState, AdmittedWorkload
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import EvictionReason
from muster.core.preemption.simulation import Preemptor, Simulation


class _Ground(IntEnum):
    """What gives the preemptor a right to a candidate's room, the best right first."""

    NEARER = 0  # the preemptor fits in the quota of a subtree that the candidate is outside of
    COHORT = 1  # the candidate borrows in the same cohort
    QUEUE = 2  # the candidate is in the preemptor's own queue


class _Candidate(NamedTuple):
    workload: AdmittedWorkload
    ground: _Ground
    borrowers: tuple[QuotaNode, ...]  # all of these must be borrowing when it is taken


def could_reclaim(preemptor: Preemptor) -> bool:
    """Whether other queues may be preempted: it fits in some subtree's quota, or may borrow."""
    usage = preemptor.usage
    for branch in preemptor.quota.path_to_root[:-1]:
        if branch.owns(usage):
            return True
        usage = branch.passed_up(usage)
    return preemptor.queue.preemption.to_borrow


def take_classic(simulation: Simulation) -> bool:
    """Take victims until the preemptor fits. Returns whether it does."""

    def order(candidate: _Candidate) -> tuple[object, ...]:
        admitted = candidate.workload
        must_stop = admitted.state is AdmissionState.ADMITTED
        return (
            simulation.can_wait(admitted),
            must_stop,
            candidate.ground,
            simulation.order(admitted),
        )

    candidates = sorted(_candidates(simulation), key=order)
    for borrowing in _passes(simulation, {candidate.ground for candidate in candidates}):
        for admitted, ground, borrowers in candidates:
            reason = _reason(simulation, admitted, ground)
            if borrowing and ground is _Ground.COHORT and reason is EvictionReason.RECLAIM:
                continue
            if all(quota.borrows(simulation.preemptor.contested) for quota in borrowers):
                simulation.take(admitted, reason)
                if simulation.fits(borrowing=borrowing):
                    simulation.fill_back(borrowing=borrowing)
                    return True
        simulation.restart()
    return False


def _candidates(simulation: Simulation) -> Iterator[_Candidate]:
    ours, usage = simulation.preemptor.quota, simulation.preemptor.usage
    for admitted in simulation.candidates(ours):
        yield _Candidate(admitted, _Ground.QUEUE, ())
    ground = _Ground.COHORT
    for branch, cohort in zip(ours.path_to_root, ours.path_to_root[1:], strict=False):
        if branch.owns(usage):
            ground = _Ground.NEARER
        usage = branch.passed_up(usage)
        for sibling in cohort.children:
            if sibling is not branch and sibling.borrows(simulation.preemptor.contested):
                for leaf in sibling.leaves:
                    borrowers = leaf.path_to_root[: leaf.path_to_root.index(cohort)]
                    for admitted in simulation.candidates(leaf):
                        yield _Candidate(admitted, ground, borrowers)


def _passes(simulation: Simulation, grounds: set[_Ground]) -> tuple[bool, ...]:
    """For each pass over the candidates, whether the preemptor may end up borrowing.

    Without borrowing it may take more candidates; with borrowing it needs fewer.
    """
    quota, policy = simulation.preemptor.quota, simulation.preemptor.queue.preemption
    below_quota = all(quota.used[fr] < quota.capacity[fr] for fr in simulation.preemptor.contested)
    if grounds <= {_Ground.QUEUE} or not (policy.to_borrow or below_quota):
        return (True,)
    if not policy.to_borrow and _Ground.NEARER not in grounds:
        return (False, True)
    return (True, False)


def _reason(simulation: Simulation, admitted: AdmittedWorkload, ground: _Ground) -> EvictionReason:
    if ground is _Ground.QUEUE:
        return EvictionReason.PRIORITY
    gang, policy = simulation.preemptor.gang, simulation.preemptor.queue.preemption
    threshold = policy.to_borrow_up_to
    low_enough = gang.outranks(admitted.gang) and (
        threshold is None or admitted.gang.priority_against(gang) <= threshold
    )
    if ground is _Ground.COHORT and policy.to_borrow and low_enough:
        return EvictionReason.BORROWER
    return EvictionReason.RECLAIM
