"""What a gang's required levels mean for an admission, once the cluster has moved on."""

from muster.core.cache.cache import Cache
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.nomination.topology_assigner import topologies_of
from muster.core.placement.topology import orders
from muster.core.placement.topology.groups import Group, groups_of
from muster.core.placement.topology.strays import strays


def required_groups(cache: Cache, gang: Gang, admission: Admission) -> list[Group]:
    """The groups that require a level, each with the nodes that the admission gives its ranks."""
    if not gang.requires_domain:
        return []
    topologies = topologies_of(cache.config, gang, admission.queue, admission.assignments)
    roles, pods = {role.name: role for role in gang.roles}, cache.cluster.pods_on_nodes(gang)
    assignments = (each for each in admission.assignments if each.role in topologies)
    kept = {each.role: orders.kept(roles[each.role], each, pods) for each in assignments}
    return [group for group in groups_of(gang, topologies, kept) if group.is_binding]


def stray_nodes(cache: Cache, gang: Gang, admission: Admission) -> dict[str, set[str]]:
    """By role, the admission's nodes that are not in the domain that its pods have to share."""
    found: dict[str, set[str]] = {}
    for group in required_groups(cache, gang, admission):
        bound = cache.cluster.bound(gang)
        settled = {node for role in group.members for node in bound.get(role, ())}
        if nodes := set(strays(cache.cluster.nodes, group, settled)):
            found |= dict.fromkeys(group.members, nodes)
    return found
