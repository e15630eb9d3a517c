"""What a gang's required levels mean for an admission, once the cluster has moved on."""

from muster.core.cache.cache import Cache
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.nomination.topology_assigner import topologies_of
from muster.core.placement.pod_info import NodeCounts
from muster.core.placement.topology import orders
from muster.core.placement.topology.groups import Group, groups_of
from muster.core.placement.topology.strays import strays
from muster.core.placement.topology.vacant_ranks import needless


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


def needless_vacancies(cache: Cache, gang: Gang, admission: Admission) -> NodeCounts:
    """Those that no rank can take. The ranks that are next need domains for their own slices."""
    # A role's count follows the end of a rank only once its Workload has been written.
    if not (roles := {r.name: r for r in gang.roles if r.ranks and r.count <= r.ranks.left}):
        return {}
    bound, assumed = cache.cluster.bound(gang), cache.cluster.assumed_pods(gang)
    found = (
        (a.role, needless(roles[a.role], a, bound.get(a.role, {}), assumed[a.role]))
        for a in admission.assignments
        if a.role in roles and a.role in assumed and a.order
    )
    return {role: nodes for role, nodes in found if nodes}
