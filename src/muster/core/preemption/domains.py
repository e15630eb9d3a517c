"""Which domain to free for a preemptor: the one whose victims would come to the least harm.

This only proposes victims. The queue's policy then takes them, or refuses to.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from muster.core.cache.cache import AdmissionState, AdmittedWorkload
from muster.core.model.topology import Path
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.preemption.domain_room import Demand, DomainRoom
from muster.core.preemption.simulation import Simulation


class Harm(NamedTuple):
    """Of the gangs that must stop. Those of other queues go before the preemptor's own."""

    highest: tuple[bool, float] = (False, -math.inf)  # whether of its own queue, and the priority
    gangs: float = 0
    work_lost: float = 0

    @classmethod
    def of(cls, simulation: Simulation, admitted: AdmittedWorkload) -> "Harm":
        if admitted.state is not AdmissionState.ADMITTED:
            return cls()
        preemptor = simulation.preemptor
        own = admitted.admission.queue == preemptor.queue.name
        lost = (simulation.cache.now - admitted.saved_at) * simulation.size(admitted)
        return cls((own, admitted.gang.priority_against(preemptor.gang)), 1, lost)

    @classmethod
    def total(cls, harms: Iterable["Harm"]) -> "Harm":
        highest, gangs, work_lost = zip(cls(), *harms, strict=True)
        return cls(max(highest), sum(gangs), sum(work_lost))


class Proposal(NamedTuple):
    harm: Harm
    victims: list[AdmittedWorkload]
    candidates: list[AdmittedWorkload]  # all that have pods in the domain
    nodes: Mapping[str, Path]


class _Candidate(NamedTuple):
    workload: AdmittedWorkload
    harm: Harm
    pods: list[PodInfo]  # those in one domain


def propose(
    simulation: Simulation, demand: Demand, candidates: Iterable[AdmittedWorkload]
) -> list[Proposal]:
    """One for each domain in which the candidates could make room, the least harmful first."""
    cluster = simulation.cache.cluster
    domains = demand.domains(cluster.nodes)
    domain_of = {node: n for n, nodes in enumerate(domains) for node in nodes}
    inside: list[list[_Candidate]] = [[] for _ in domains]
    for admitted in candidates:
        pods, harm = defaultdict[int, list[PodInfo]](list), Harm.of(simulation, admitted)
        for pod in cluster.pods_on_nodes(admitted.gang):
            if pod.node in domain_of:
                pods[domain_of[pod.node]].append(pod)
        for n, here in pods.items():
            inside[n].append(_Candidate(admitted, harm, here))
    proposals = []
    for nodes, in_order in zip(domains, inside, strict=True):
        room = DomainRoom(cluster.nodes, demand, nodes)
        if (victims := _needed(cluster.nodes, room, in_order)) is None:
            continue
        if 1 < len(victims) < len(in_order):
            together = _needed(cluster.nodes, room, _part_by_part(demand, nodes, in_order))
            victims = min(victims, together or victims, key=_harm)
        proposals.append(Proposal(_harm(victims), _gangs(victims), _gangs(in_order), nodes))
    return sorted(proposals, key=lambda each: each.harm)


def _needed(
    index: NodeIndex, room: DomainRoom, in_order: Sequence[_Candidate]
) -> list[_Candidate] | None:
    """Take candidates until there is room, and put back those that are not needed."""

    def charge(candidate: _Candidate, sign: int) -> None:
        for pod in candidate.pods:
            index.charge(pod, sign)
        room.read(pod.node for pod in candidate.pods)

    taken = []
    for candidate in in_order:
        if room.is_enough:
            break
        charge(candidate, -1)
        taken.append(candidate)
    is_possible, needed = room.is_enough, []
    for candidate in reversed(taken):
        charge(candidate, +1)
        if is_possible and not room.is_enough:
            charge(candidate, -1)
            needed.append(candidate)
    for candidate in needed:
        charge(candidate, +1)
    return needed if is_possible else None


def _part_by_part(
    demand: Demand, nodes: Mapping[str, Path], candidates: Iterable[_Candidate]
) -> list[_Candidate]:
    """The candidates of the node that is cheapest to empty, then those of the next, and so on.

    If there are slices, the parts are the slices' domains. A gang is shared among its parts.
    """
    depth = demand.slice_depth
    parts = defaultdict[object, list[tuple[_Candidate, Harm]]](list)
    for each in candidates:
        keys = dict.fromkeys(nodes[p.node][:depth] if depth else p.node for p in each.pods)
        for key in keys:
            parts[key].append((each, each.harm._replace(gangs=each.harm.gangs / len(keys))))
    cheapest_first = sorted(parts.values(), key=lambda part: Harm.total(h for _, h in part))
    return list({each.workload.gang.uid: each for each, _ in chain(*cheapest_first)}.values())


def _harm(victims: Iterable[_Candidate]) -> Harm:
    return Harm.total(each.harm for each in victims)


def _gangs(candidates: Iterable[_Candidate]) -> list[AdmittedWorkload]:
    return [each.workload for each in candidates]
