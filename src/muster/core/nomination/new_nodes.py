"""Whether a gang that finds no room may be admitted without nodes, for an autoscaler to add them.

An autoscaler acts only on pods that exist and are pending, and only it knows what its pools could
hold. So the way to ask it is to admit the gang.
"""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from muster.core.cache.cache import Cache
from muster.core.cache.scale_ups import PodKind, pod_kinds
from muster.core.model.admission import Admission, Assignment
from muster.core.model.constraints import Selector, untolerated_taint
from muster.core.model.gang import Gang, Role
from muster.core.model.node_pools import NodePool
from muster.core.nomination.node_assigner import assign_nodes
from muster.core.nomination.required_domains import required_groups
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import room_for

# Gangs of one namespace that wait for new nodes at once. kube-scheduler binds their pods in any
# order, so a long backlog has to stay in its queue.
MOST_WAITING = 128
MOST_OBSTACLES = 3
NOT_IN_ONE_DOMAIN = (
    "pending pods cannot ask for nodes in one domain; give its queue a ProvisioningRequest check"
)


class Obstacle(NamedTuple):
    """Why a gang that has no room cannot wait for new nodes."""

    text: str
    depends_on_room: bool = False  # more room on the nodes that exist might let it


def obstacle(cache: Cache, gang: Gang, admission: Admission) -> Obstacle | None:
    """None if each role could get new nodes, or has room without them."""
    if required_groups(cache, gang, admission):
        return Obstacle(NOT_IN_ONE_DOMAIN)
    obstacles = {
        role.name: _of_role(cache, gang, kind, role, assignment)
        for kind, role, assignment in pod_kinds(gang, admission)
    }
    stuck = tuple(each for each in admission.assignments if obstacles.get(each.role))
    if obstacles and len(stuck) == len(obstacles):
        found = list(filter(None, obstacles.values()))
        return Obstacle(found[-1].text, any(each.depends_on_room for each in found))
    rest = assign_nodes(cache, gang, replace(admission, assignments=stuck))
    if isinstance(rest, Admission):
        return None
    return Obstacle((obstacles.get(rest.role) or rest.reason).text, depends_on_room=True)


def was_refused(cache: Cache, gang: Gang, admission: Admission) -> bool:
    return any(cache.scale_ups.refusal(kind) for kind, _, _ in pod_kinds(gang, admission))


def suitable(pools: Iterable[NodePool], role: Role, assignment: Assignment) -> list[NodePool]:
    """The pools whose labels and taints do not rule the role's pods out."""
    flavors = Selector.of(assignment.node_labels)
    tolerations = role.constraints.tolerations + assignment.tolerations
    return [
        pool
        for pool in pools
        if not untolerated_taint(pool.taints, tolerations)
        and any(pool.could_match(term & flavors) for term in role.constraints.node_terms)
    ]


def _of_role(
    cache: Cache, gang: Gang, kind: PodKind, role: Role, assignment: Assignment
) -> Obstacle | None:
    if assignment.update and assignment.update.brings_nodes:
        return Obstacle("the autoscaler has been asked for them already")
    if any(cache.config.flavors[name].autoscaled is False for name in kind.flavors):
        return Obstacle("its nodes are marked as not autoscaled")
    if not (pools := suitable(cache.scale_ups.pools, role, assignment)):
        return Obstacle("no node pool matches its flavor, node selector, affinity and tolerations")
    most = sum(pool.most_pods(role.requests) for pool in pools)
    pods = PodInfo.for_role(gang, role, assignment, "", assignment.count)
    if most < math.inf and (not most or most + _room_on_nodes(cache, pods) < pods.count):
        return Obstacle(_limits(pools), depends_on_room=most > 0)
    waiting = cache.scale_ups.waiting_in(gang.namespace)
    refusal = cache.scale_ups.refusal(kind)
    # After a refusal an elastic role asks for no more than its minimum.
    if refusal and (assignment.count >= refusal.count or assignment.count > role.minimum):
        another_asks = any(kind in kinds for kinds in waiting)
        if cache.now < refusal.retry_at or another_asks or cache.scale_ups.has_idle_room(gang):
            return Obstacle(refusal.text)
    if len(waiting) >= MOST_WAITING:
        return Obstacle(f"{MOST_WAITING} other jobs of its namespace are waiting for them")
    return None


def _room_on_nodes(cache: Cache, pods: PodInfo) -> int:
    index = cache.cluster.nodes
    names = (name for name, node in index.feasible(pods).matching.items() if node.usable)
    return sum(room_for(index.by_name[name].free, pods.per_pod) for name in names)


def _limits(pools: Iterable[NodePool]) -> str:
    counts = Counter((p.autoscaler, p.obstacle or "too near its limits") for p in pools)
    return "; ".join(
        f"{autoscaler} has {count} {'pool' if count == 1 else 'pools, each'} {obstacle}"
        for (autoscaler, obstacle), count in sorted(counts.items())[:MOST_OBSTACLES]
    )
