"""Preemption across quota trees: nodes are taken from gangs that have a lesser entitlement."""

from collections.abc import Iterator

from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.cache.entitlement import Entitlement, entitlement, entitlement_if_admitted
from muster.core.model.admission import EvictionReason
from muster.core.preemption.simulation import Preemptor, Simulation


def less_entitled(cache: Cache, preemptor: Preemptor) -> Iterator[AdmittedWorkload]:
    """Between two trees that both have quota, neither takes from the other."""
    tree = cache.tree
    if not (
        preemptor.has_room
        and preemptor.queue.preemption.across_trees
        and tree.has_overlapping_trees
    ):
        return
    ours = entitlement_if_admitted(preemptor.quota, preemptor.usage)
    if preemptor.quota.is_spare and ours is not Entitlement.OWN:
        return
    for quota in tree.queues.values() if preemptor.quota.is_spare else tree.spare_queues:
        if (
            quota.is_spare != preemptor.quota.is_spare
            and cache.config.queues[quota.name].reclaimable
        ):
            for admitted in cache.in_queue(quota.name):
                if admitted.gang.job and entitlement(quota, admitted.usage) < ours:
                    yield admitted


def take_across_trees(simulation: Simulation) -> bool:
    """Whether that is enough. If not, all that could be taken stay taken."""
    cache, preemptor = simulation.cache, simulation.preemptor

    def theirs(admitted: AdmittedWorkload) -> Entitlement:
        return entitlement(cache.tree.queues[admitted.admission.queue], admitted.usage)

    ours = entitlement_if_admitted(preemptor.quota, preemptor.usage)
    candidates = simulation.in_order(filter(simulation.may_take, less_entitled(cache, preemptor)))
    for admitted in sorted(candidates, key=lambda each: (simulation.order(each)[0], theirs(each))):
        if theirs(admitted) < ours:  # its queue may have come down to its quota meanwhile
            simulation.take(admitted, EvictionReason.RECLAIM)
            if simulation.fits():
                return True
    return False
