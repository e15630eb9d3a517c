"""Preemption without fair sharing: take back what is ours, and beyond that go by priority."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from muster.core.cache.cache import AdmissionState, AdmittedWorkload
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.admission import EvictionReason
from muster.core.preemption.simulation import Preemptor, Simulation


class _Ground(IntEnum):
    """What gives the newcomer a right to a candidate's room, the best right first."""

    NEARER = 0  # the quota belongs to a part of the tree that the newcomer is in, and it is not
    COHORT = 1
    QUEUE = 2


class _Candidate(NamedTuple):
    workload: AdmittedWorkload
    ground: _Ground
    borrowers: tuple[QuotaNode, ...]  # all of these must be borrowing when it is taken


def could_reclaim(preemptor: Preemptor) -> bool:
    """With no victim in its own queue, it must be within some branch's quota, or free to borrow."""
    usage = preemptor.usage
    for branch in preemptor.quota.path_to_root[:-1]:
        if branch.owns(usage):
            return True
        usage = branch.passed_up(usage)
    return preemptor.queue.preemption.to_borrow


def take_by_entitlement(simulation: Simulation) -> bool:
    candidates = sorted(
        _candidates(simulation),
        key=lambda c: (
            c.workload.state is AdmissionState.ADMITTED,
            c.ground,
            simulation.order(c.workload),
        ),
    )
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
                    yield from (
                        _Candidate(h, ground, borrowers) for h in simulation.candidates(leaf)
                    )


def _passes(simulation: Simulation, claims: set[_Ground]) -> tuple[bool, ...]:
    """Whether the newcomer may end up borrowing, in each pass over the candidates.

    Not borrowing opens more candidates to it, and borrowing gives it more room.
    """
    quota, policy = simulation.preemptor.quota, simulation.preemptor.queue.preemption
    below_quota = all(quota.used[s] < quota.capacity[s] for s in simulation.preemptor.contested)
    if claims <= {_Ground.QUEUE} or not (policy.to_borrow or below_quota):
        return (True,)
    if not policy.to_borrow and _Ground.NEARER not in claims:
        return (False, True)
    return (True, False)


def _reason(simulation: Simulation, admitted: AdmittedWorkload, ground: _Ground) -> EvictionReason:
    if ground is _Ground.QUEUE:
        return EvictionReason.PRIORITY
    policy, priority = (
        simulation.preemptor.queue.preemption,
        admitted.gang.priority_against(simulation.preemptor.gang),
    )
    low_enough = simulation.preemptor.gang.outranks(admitted.gang) and (
        policy.to_borrow_up_to is None or priority <= policy.to_borrow_up_to
    )
    if ground is _Ground.COHORT and policy.to_borrow and low_enough:
        return EvictionReason.BORROWER
    return EvictionReason.RECLAIM
