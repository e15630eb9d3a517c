"""Which flavors suit a role's topology request, and which topology it is then placed by."""

from collections.abc import Sequence

from muster.core import reasons
from muster.core.cache.cache import AdmissionState, Cache
from muster.core.model.admission import HEADROOM, Admission, Assignment
from muster.core.model.gang import Gang, Role
from muster.core.model.level_words import ANY_TOPOLOGY, why_unknown
from muster.core.model.queues import Flavor, Queue, QueueConfig, ResourceGroup
from muster.core.model.topology import Topology, TopologyRequest
from muster.core.model.wait_reason import WaitReason
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.topology import orders
from muster.core.placement.topology.diagnosis import never_fits
from muster.core.placement.topology.groups import Group, groups_of


def topology_groups(cache: Cache, gang: Gang, admission: Admission) -> list[Group]:
    """The roles that are placed by topology, with the nodes that a running gang keeps."""
    topologies = topologies_of(cache.config, gang, admission.queue, admission.assignments)
    if not topologies:
        return []
    admitted, kept = cache.workloads.get(gang.uid), {}
    if admitted and admitted.state is AdmissionState.ADMITTED:
        roles, pods = {r.name: r for r in gang.roles}, cache.cluster.pods_on_nodes(gang)
        for each in admitted.admission.assignments:
            if each.role in topologies:
                kept[each.role] = orders.kept(roles[each.role], each, pods)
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
    return next((each[0] for each in by_role.values() if all(each)), None)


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
    return found


def _lacks(topology: Topology | None, request: TopologyRequest) -> str:
    missing = [each for each in request.levels if not topology or topology.depth(each) is None]
    if missing:
        return f"has no topology with the level {missing[0]}"
    return "" if topology else "has no topology"
