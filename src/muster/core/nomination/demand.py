"""The roles of a gang for which a domain is freed by preemption, or is reserved."""

from muster.core.cache.cache import Cache
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.model.topology import Path, Topology
from muster.core.nomination.node_assigner import needs_checks, pod_infos
from muster.core.nomination.topology_assigner import topology_groups
from muster.core.placement.topology.groups import NO_TOPOLOGY
from muster.core.placement.topology.layout import paths_of
from muster.core.preemption.domain_room import Demand

MOST_NAMED = 3


def largest_demand(cache: Cache, gang: Gang, admission: Admission) -> Demand | None:
    """Of the groups that require a level, or if there are none, of those that prefer one."""
    levels = {role.name: role.topology.level for role in gang.roles if role.topology}
    if not (levels and gang.job) or needs_checks(cache, gang, admission):
        return None
    groups, roles = topology_groups(cache, gang, admission), pod_infos(gang, admission.assignments)
    required, demands = any(group.is_binding for group in groups), []
    for group in groups:
        members = [
            (pods, [s for s in group.members[pods.role].slices if s.required == required])
            for pods in roles
            if pods.role in group.members
        ]
        preferred = (group.topology.depth(levels.get(role, "")) or 0 for role in group.members)
        depth = group.depth if required else max(preferred)
        if members and (depth or any(slices for _, slices in members)):
            demands.append(Demand(group, depth, members))
    return max(demands, key=lambda each: each.pods, default=None)


def domains_in_words(cache: Cache, gang: Gang, admission: Admission) -> str:
    topology, paths = domains_of(cache, gang, admission)
    names = (f"{topology.title(len(path))} {topology.name_of(path)}" for path in paths[:MOST_NAMED])
    more = f" and {len(paths) - MOST_NAMED} more" if len(paths) > MOST_NAMED else ""
    return ", ".join(names) + more


def domains_of(cache: Cache, gang: Gang, admission: Admission) -> tuple[Topology, list[Path]]:
    """An admission's domains at the level that the gang asks for, if any, with their topology."""
    if (demand := largest_demand(cache, gang, admission)) is None:
        return NO_TOPOLOGY, []
    topology, depth = demand.group.topology, demand.depth or demand.slice_depth
    paths = paths_of(cache.cluster.nodes, topology, admission.nodes)
    return topology, sorted({path[:depth] for path in paths})
