"""Choosing the victims that make room for a preemptor.

Victims are taken one by one, in the policy's order, until the preemptor fits. Then each one that
turns out to be unnecessary is put back. If the preemptor cannot be made to fit, nobody is taken.
If its pods are to share a domain, the gangs that are in the way in one domain are taken first.
"""

import math
from collections.abc import Container, Iterable
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.queues import PreemptionPolicy
from muster.core.preemption.across_trees import less_entitled, take_across_trees
from muster.core.preemption.classic import could_reclaim, take_classic
from muster.core.preemption.domain_room import Demand, DomainRoom
from muster.core.preemption.domains import Harm, Proposal, propose
from muster.core.preemption.fair_sharing import could_take_by_share, take_by_share
from muster.core.preemption.simulation import Preemptor, Simulation, Victim, may_outrank

MOST_DOMAINS = 8  # whose victims are put to the policy, for one preemptor


class Result(NamedTuple):
    victims: list[Victim]  # none if preemption cannot, or need not, help
    # The earliest time at which a candidate that its minimum run time protected can be taken.
    min_run_time_ends: float = math.inf


def may_find_victims(cache: Cache, preemptor: Preemptor) -> bool:
    """A cheap check, without a simulation. False means that there are surely no victims."""
    return _may_find_victims_in_tree(cache, preemptor) or any(less_entitled(cache, preemptor))


def _may_find_victims_in_tree(cache: Cache, preemptor: Preemptor) -> bool:
    quota, policy = preemptor.quota, preemptor.queue.preemption
    could_take = could_take_by_share if quota.fair_sharing else could_reclaim
    return may_outrank(cache, preemptor.gang, quota, policy.in_queue) or (
        policy.in_cohort is not PreemptionPolicy.NONE and could_take(preemptor)
    )


def choose_victims(
    cache: Cache, preemptor: Preemptor, pending_victims: Iterable[AdmittedWorkload]
) -> Result:
    """`pending_victims` count as gone, because an earlier preemptor is charged in their place."""
    gone = {admitted.gang.uid: admitted for admitted in pending_victims}
    with cache.without(gone.values(), on_nodes=preemptor.has_room is not None):
        if not may_find_victims(cache, preemptor) or preemptor.is_met():
            return Result([])
        if preemptor.demand:
            return _for_demand(cache, preemptor, preemptor.demand, gone)
        return _anywhere(cache, preemptor, gone)


def _anywhere(cache: Cache, preemptor: Preemptor, gone: Container[str]) -> Result:
    if not any(less_entitled(cache, preemptor)):
        return _in_tree(cache, preemptor, gone)
    simulation = Simulation(cache, preemptor, gone, largest_first=False)
    try:
        return _in_any_tree(simulation, gone)
    finally:
        simulation.restart()


def _for_demand(cache: Cache, preemptor: Preemptor, demand: Demand, gone: Container[str]) -> Result:
    """Free the domain that costs the least. A domain that is only preferred must cost no more.

    If the policy refuses the best domains, victims are taken anywhere. Those that are not put back
    are then in the first domain that came free.
    """
    widest = replace(preemptor, for_nodes=True, contested=frozenset(preemptor.usage))
    simulation = Simulation(cache, widest, gone, largest_first=False)
    own = simulation.candidates(preemptor.quota)
    queues = (leaf for leaf in preemptor.quota.root.leaves if leaf is not preemptor.quota)
    others = [
        *simulation.in_order(filter(simulation.may_take, less_entitled(cache, preemptor))),
        *simulation.in_order(chain.from_iterable(map(simulation.candidates, queues))),
    ]
    everyone = sorted([*others, *own], key=lambda each: each.state is AdmissionState.ADMITTED)
    if not (proposals := propose(simulation, demand, everyone)) and demand.group.is_binding:
        return Result([], simulation.min_run_time_ends)
    victims = _in_best_domain(simulation, demand, proposals, gone)
    if not victims and own and others:  # other queues give way only as far as they borrow
        victims = _in_best_domain(simulation, demand, propose(simulation, demand, own), gone)
    if not (victims and demand.group.is_binding):
        result = _anywhere(cache, preemptor, gone)
        if not victims or (result.victims and _harm(result.victims) < _harm(victims)):
            return result
    return Result(victims, simulation.min_run_time_ends)


def _in_best_domain(
    simulation: Simulation, demand: Demand, proposals: list[Proposal], gone: Container[str]
) -> list[Victim]:
    """A domain can cost more than was proposed: for quota, or for the pods' other constraints."""

    def harm(victims: list[Victim]) -> Harm:
        return Harm.total(Harm.of(simulation, victim.workload) for victim in victims)

    best: list[Victim] = []
    for proposal in proposals[:MOST_DOMAINS]:
        if best and harm(best)[:2] <= proposal.harm[:2]:
            break
        confined = _confined(simulation, demand, proposal)
        victims = _anywhere(simulation.cache, confined, gone).victims
        if victims and (not best or harm(victims) < harm(best)):
            best = victims
    return best


def _confined(simulation: Simulation, demand: Demand, proposal: Proposal) -> Preemptor:
    """The preemptor with one domain to go to. It takes victims elsewhere only if it lacks quota."""
    cache, preemptor = simulation.cache, simulation.preemptor
    room, can_place = DomainRoom(cache.cluster.nodes, demand, proposal.nodes), preemptor.has_room
    with cache.without(proposal.victims, on_nodes=False):
        lacks_quota = not preemptor.quota.fits(preemptor.usage)
    return replace(
        preemptor,
        has_room=lambda: room.read(proposal.nodes).is_enough and (can_place is None or can_place()),
        first={each.gang.uid for each in proposal.victims},
        among=None if lacks_quota else {each.gang.uid for each in proposal.candidates},
    )


def _in_any_tree(simulation: Simulation, gone: Container[str]) -> Result:
    """Take less entitled gangs of other trees first, and from its own tree only what is missing."""
    cache, own = simulation.cache, Result([])
    if not take_across_trees(simulation):
        own = _in_tree(cache, simulation.preemptor, gone)
        if not own.victims:
            return Result([], min(own.min_run_time_ends, simulation.min_run_time_ends))
    with cache.without(victim.workload for victim in own.victims):
        simulation.reprieve(simulation.victims[::-1])
    min_run_time_ends = min(own.min_run_time_ends, simulation.min_run_time_ends)
    return Result([*simulation.victims, *own.victims], min_run_time_ends)


def _in_tree(cache: Cache, preemptor: Preemptor, gone: Container[str]) -> Result:
    """Look among the gangs that use the contested quota, and widen that while nodes are lacking.

    A gang that uses none of that quota may still be in the way on the nodes.
    """
    for_nodes = replace(preemptor, for_nodes=True)
    widest = replace(for_nodes, contested=frozenset(preemptor.usage))
    searches = [preemptor] if preemptor.for_nodes else [preemptor, for_nodes]
    if widest.contested != preemptor.contested:
        searches.append(widest)
    min_run_time_ends = math.inf
    for each in searches:
        if not _may_find_victims_in_tree(cache, each):
            break
        simulation = Simulation(cache, each, gone, largest_first=False)
        victims = _attempt(simulation)
        min_run_time_ends = min(min_run_time_ends, simulation.min_run_time_ends)
        if len(victims) > 1:
            # Among equals the newest go first, unless larger ones would make for fewer victims.
            fewer = _attempt(Simulation(cache, each, gone, largest_first=True))
            if fewer and _harm(fewer) < _harm(victims):
                victims = fewer
        if victims or not simulation.lacked_nodes:
            return Result(victims, min_run_time_ends)
    return Result([], min_run_time_ends)


def _attempt(simulation: Simulation) -> list[Victim]:
    take = take_by_share if simulation.preemptor.quota.fair_sharing else take_classic
    try:
        return list(simulation.victims) if take(simulation) else []
    finally:
        simulation.restart()


def _harm(victims: list[Victim]) -> tuple[float, int]:
    """The highest priority among the gangs that must stop, then their number."""
    stopped = [v.workload.gang.priority + v.workload.gang.boost for v in victims if v.must_stop]
    return max(stopped, default=float("-inf")), len(stopped)
