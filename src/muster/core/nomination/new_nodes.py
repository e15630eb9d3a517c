"""Whether a gang that finds no room may be admitted without nodes, for an autoscaler to add them.

An autoscaler acts only on pods that exist and are pending, and only it knows what its pools could
hold. So the way to ask it is to admit the gang.
"""

import math
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.cache.cache import Cache
from muster.core.cache.scale_ups import PodKind, pod_kinds
from muster.core.model.admission import Admission, Assignment
from muster.core.model.constraints import Selector, untolerated_taint
from muster.core.model.gang import Gang, Role
from muster.core.model.node_pools import NodePool
from muster.core.nomination.node_assigner import Unschedulable, assign_nodes
from muster.core.placement.nodes import PodInfo, room_for

# Gangs of one namespace that wait for new nodes at once. kube-scheduler binds their pods in any
# order, so a long backlog has to stay in its queue.
MOST_WAITING = 128
MOST_OBSTACLES = 3


def assign(cache: Cache, gang: Gang, admission: Admission) -> tuple[Admission | Unschedulable, str]:
    """The admission with no nodes, if each role could get new ones or has room without them.

    Otherwise the text says why the role that has no room gets no new nodes.
    """
    obstacles = {
        role.name: _obstacle(cache, gang, kind, role, assignment)
        for kind, role, assignment in pod_kinds(gang, admission)
    }
    stuck = tuple(each for each in admission.assignments if obstacles.get(each.role))
    rest = assign_nodes(cache, gang, replace(admission, assignments=stuck))
    if isinstance(rest, Unschedulable):
        return rest, obstacles.get(rest.role, "")
    return replace(admission, awaits_nodes=True), ""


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


def _obstacle(cache: Cache, gang: Gang, kind: PodKind, role: Role, assignment: Assignment) -> str:
    if any(cache.config.flavors[name].autoscaled is False for name in kind.flavors):
        return "its nodes are marked as not autoscaled"
    if not (pools := suitable(cache.scale_ups.pools, role, assignment)):
        return "no node pool matches its flavor, node selector, affinity and tolerations"
    most = sum(pool.most_pods(role.requests) for pool in pools)
    pods = PodInfo.for_role(gang, role, assignment, "", assignment.count)
    if most < math.inf and (not most or most + _room_on_nodes(cache, pods) < pods.count):
        return _limits(pools)
    waiting = cache.scale_ups.waiting_in(gang.namespace)
    refusal = cache.scale_ups.refusal(kind)
    # After a refusal an elastic role asks for no more than its minimum.
    if refusal and (assignment.count >= refusal.count or assignment.count > role.minimum):
        another_asks = any(kind in kinds for kinds in waiting)
        if cache.now < refusal.retry_at or another_asks or cache.scale_ups.has_idle_room(gang):
            return refusal.text
    if len(waiting) >= MOST_WAITING:
        return f"{MOST_WAITING} other jobs of its namespace are waiting for them"
    return ""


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
