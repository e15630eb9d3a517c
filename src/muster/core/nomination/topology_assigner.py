"""Which flavors suit a role's topology request, and which topology it is then placed by."""

from collections.abc import Sequence

from msgspec.structs import replace

from muster.core import reasons
from muster.core.cache.cache import AdmissionState, Cache
from muster.core.model.admission import HEADROOM, Admission, Assignment
from muster.core.model.gang import Gang, Role
from muster.core.model.level_words import ANY_TOPOLOGY, no_such_level, why_unknown
from muster.core.model.queues import Flavor, Queue, QueueConfig, ResourceGroup
from muster.core.model.topology import Topology, TopologyRequest
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.placement.diagnosis import diagnose_nodes
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.topology import orders
from muster.core.placement.topology.diagnosis import never_fits, with_unlabelled
from muster.core.placement.topology.groups import Group, groups_of
from muster.core.placement.topology.layout import in_topology


def topology_groups(cache: Cache, gang: Gang, admission: Admission) -> list[Group]:
    """The roles that are placed by topology, with the nodes that a running gang keeps."""
    admitted = cache.workloads.get(gang.uid)
    runs = admitted and admitted.state is AdmissionState.ADMITTED
    running = admitted.admission.assignments if admitted and runs else ()
    by_role = {each.role: each for each in running}
    by_role |= {a.role: a for a in admission.assignments if a.count or a.role not in by_role}
    if not (topologies := topologies_of(cache.config, gang, admission.queue, [*by_role.values()])):
        return []
    roles, pods = {r.name: r for r in gang.roles}, cache.cluster.pods_on_nodes(gang)
    kept = {a.role: orders.kept(roles[a.role], a, pods) for a in running if a.role in topologies}
    return groups_of(gang, topologies, kept)


def topology_mismatches(
    config: QueueConfig, queue: Queue, group: ResourceGroup, role: Role
) -> dict[str, str]:
    """Why not, for those of a resource group's flavors that the role may not take.

    These are Kueue's rules, except where they would leave a role that could run with no flavor.
    """
    request, flavors = role.topology, [config.flavors[name] for name in group.flavors]
    if request is None:
        kept_for_others = [flavor.name for flavor in flavors if flavor.topology]
        if len(kept_for_others) == len(flavors) or role.name == HEADROOM:
            return {}
        return dict.fromkeys(kept_for_others, "is for jobs that ask for a topology")
    lacks = {f.name: _lacks(config.topology_of(request, [f.name]), request) for f in flavors}
    if all(lacks.values()):
        # The flavor of its other resources may have the topology.
        others = (name for each in queue.groups for name in each.flavors)
        is_met = any(not _lacks(config.topology_of(request, [name]), request) for name in others)
        is_plain = not any(flavor.topology for flavor in flavors)
        if request.topology or not request.is_binding or (is_met and is_plain):
            return {}
    return {name: text for name, text in lacks.items() if text}


def without_levels(
    config: QueueConfig, gang: Gang, queue: str, assignments: Sequence[Assignment]
) -> tuple[WaitReason, str] | None:
    """The reason and the role, if a role requires a level that is not to be had."""
    binding = {r.name: r.topology for r in gang.roles if r.topology and r.topology.is_binding}
    topologies = topologies_of(config, gang, queue, assignments) if binding else {}
    for role in (each.role for each in assignments if each.count and each.role in binding):
        if lacks := _lacks(topologies.get(role), binding[role]):
            request = binding[role]
            detail = f"{'the cluster' if request.topology else 'its flavor'} {lacks}"
            if request.topology == ANY_TOPOLOGY:
                detail = why_unknown(request.level, config.topologies.values()) or detail
            elif own := config.topologies.get(request.topology):
                unknown = (each for each in request.levels if own.depth(each) is None)
                detail = no_such_level(next(unknown), [own])
            return reasons.no_node(detail), role
    return None


def no_domain(
    cache: Cache, gang: Gang, flavors: Sequence[Flavor], roles: Sequence[PodInfo]
) -> WaitReason | None:
    """Why no domain could hold some of the roles even if empty, whichever flavors they got."""
    requests = {r.name: r.topology for r in gang.roles if r.topology and r.topology.is_binding}
    choices = {flavor.topology: flavor.name for flavor in flavors} if requests else {}
    by_role: dict[str, list[WaitReason | None]] = {}
    for flavor in choices.values():
        found = {role: cache.config.topology_of(r, [flavor]) for role, r in requests.items()}
        suited = {role: t for role, t in found.items() if t and not _lacks(t, requests[role])}
        for group in groups_of(gang, suited, {}):
            reason = never_fits(cache.cluster.nodes, group, roles)
            for role in group.members:
                by_role.setdefault(role, []).append(reason)
    too_large = (each[0] for each in by_role.values() if all(each))
    return next(too_large, None) or _too_few_labelled(cache, gang, flavors, roles)


def _too_few_labelled(
    cache: Cache, gang: Gang, flavors: Sequence[Flavor], roles: Sequence[PodInfo]
) -> WaitReason | None:
    """If every flavor has one topology, it confines the roles that require no level too."""
    topologies, index = {flavor.topology for flavor in flavors}, cache.cluster.nodes
    if len(topologies) != 1 or (topology := topologies.pop()) is None:
        return None
    confined = {r.name: topology for r in gang.roles if not (r.topology and r.topology.topology)}
    own = [pods for pods in roles if pods.role in confined and pods.requests]
    for pods in in_topology(own, groups_of(gang, confined, {})):
        if (reason := diagnose_nodes(index, pods)).code is WaitCode.NO_NODE:
            return with_unlabelled(index, reason, topology.levels)
    return None


def topologies_of(
    config: QueueConfig, gang: Gang, queue: str, assignments: Sequence[Assignment]
) -> dict[str, Topology]:
    requests, found = {role.name: role.topology for role in gang.roles}, {}
    for each in (each for each in assignments if each.role in requests):
        request, flavors = requests[each.role], [*each.flavors.values()]
        if request and not flavors:  # it requests no resource, so any flavor would do
            flavors += (name for other in assignments for name in other.flavors.values())
            flavors += (name for group in config.queues[queue].groups for name in group.flavors)
        if topology := config.topology_of(request, flavors):
            found[each.role] = topology
    sharing: dict[tuple[str, str], list[str]] = {}
    for role, topology in found.items():
        if (own := requests[role]) and own.group and own.required and topology.depth(own.level):
            sharing.setdefault((own.group, own.level), []).append(role)
    for (_, level), roles in sharing.items():
        found |= dict.fromkeys(roles, _shared([found[role] for role in roles], level))
    return found


def _shared(topologies: Sequence[Topology], level: str) -> Topology:
    """One for roles that have to share a domain, though their flavors' topologies may differ.

    It is the one that has the most levels above that domain, with the levels below that all have.
    """
    deepest = max(topologies, key=lambda each: each.depth(level) or 0)
    depth = deepest.depth(level) or 0
    below = [each for each in deepest.levels[depth:] if all(each in t.levels for t in topologies)]
    return replace(deepest, levels=(*deepest.levels[:depth], *below))


def _lacks(topology: Topology | None, request: TopologyRequest) -> str:
    missing = [each for each in request.levels if not topology or topology.depth(each) is None]
    if missing:
        known = f", only {', '.join(topology.levels)}" if topology and not request.topology else ""
        return f"has no topology with the level {missing[0]}{known}"
    return "" if topology else "has no topology"
