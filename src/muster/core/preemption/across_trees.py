"""Preemption across quota trees: nodes are taken from gangs that have a lesser entitlement."""

from collections.abc import Iterator

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.cache.entitlement import Entitlement, entitlement, entitlement_if_admitted
from muster.core.model.admission import EvictionReason
from muster.core.preemption.simulation import Preemptor, Simulation


def less_entitled(cache: Cache, preemptor: Preemptor) -> Iterator[AdmittedWorkload]:
    """The workloads of other trees that the preemptor may take nodes from.

    Only the spare tree overlaps with others, so one side is always in it.
    """
    tree = cache.tree
    is_spare, policy = preemptor.quota.is_spare, preemptor.queue.preemption
    if not (preemptor.has_room and policy.across_trees and tree.has_overlapping_trees):
        return
    ours = entitlement_if_admitted(preemptor.quota, preemptor.usage)
    if is_spare and ours is not Entitlement.OWN:
        return
    for quota in tree.queues.values() if is_spare else tree.spare_queues:
        if quota.is_spare != is_spare and cache.config.queues[quota.name].reclaimable:
            for admitted in cache.in_queue(quota.name):
                if admitted.gang.job and entitlement(quota, admitted.usage) < ours:
                    yield admitted


def take_across_trees(simulation: Simulation) -> bool:
    """Take victims until the preemptor fits. Returns whether it does; if not, they stay taken."""
    cache, preemptor = simulation.cache, simulation.preemptor

    def theirs(admitted: AdmittedWorkload) -> Entitlement:
        return entitlement(cache.tree.queues[admitted.admission.queue], admitted.usage)

    ours = entitlement_if_admitted(preemptor.quota, preemptor.usage)
    candidates = simulation.in_order(filter(simulation.may_take, less_entitled(cache, preemptor)))
    for admitted in sorted(candidates, key=lambda each: (simulation.order(each)[0], theirs(each))):
        if theirs(admitted) < ours:  # earlier victims may have brought its queue within quota
            simulation.take(admitted, EvictionReason.RECLAIM)
            if simulation.fits():
                return True
    return False
