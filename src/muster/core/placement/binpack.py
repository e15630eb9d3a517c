"""Finding a node for every pod of a gang.

Pods go to the fullest nodes that have room, and GPUs count before all else. So whole nodes stay
free for large jobs, and a pod that needs no GPU keeps off the nodes that have some left.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from muster.core.model.constraints import HOSTNAME
from muster.core.model.resources import Resources
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import NodeIndex, NodeInfo, PodInfo, room_for
from muster.core.placement.pod_affinity import Domain, InterPodAffinity, spread_over

NodeAssignment = dict[str, dict[str, int]]  # by role, then by node
NodeScores = Mapping[str, float]  # by node; a higher score goes first, however tight the fit


def pack(
    index: NodeIndex, roles: Sequence[PodInfo], avoid_nodes: Collection[str], scores: NodeScores
) -> NodeAssignment | PodInfo:
    """A node for every pod, or the role that found no room. The index is left as it was."""
    hardest_first = sorted(roles, key=_difficulty, reverse=True)
    orders = [hardest_first, hardest_first[::-1]] if len(roles) > 1 else [hardest_first]
    avoided = {*avoid_nodes, *index.suspects}
    results = []
    for barred in (avoided, set[str]()) if avoided else (avoided,):
        for order in orders:
            results.append(_pack_in_order(index, order, barred, scores))
            if isinstance(results[-1], dict):
                return results[-1]
    return results[-len(orders)]


def has_room_for(index: NodeIndex, pods: Sequence[PodInfo]) -> bool:
    """Whether these pods fit on the very nodes that they name."""
    placed = []
    for pod in pods:
        node_info = index.by_name.get(pod.node)
        node = node_info and node_info.node
        if not (node_info and node and node.usable and pod.accepts(node)):
            break
        room = room_for(node_info.free, pod.per_pod)
        allowed = InterPodAffinity(index, pod).max_pods(node_info, node.labels, room)
        if min(allowed, room) < pod.count:
            break
        index.charge(pod)
        placed.append(pod)
    for pod in placed:
        index.charge(pod, -1)
    return len(placed) == len(pods)


def _difficulty(role: PodInfo) -> tuple[bool, bool, int, int, int]:
    """Roles with pod affinity go last. Before them, those that select nodes, then the largest."""
    rules, requests = role.constraints, role.requests
    selects = bool(role.node_labels) or any(term.requirements for term in rules.node_terms)
    return not rules.affinity, selects, _devices(requests), requests["cpu"], requests["memory"]


def _devices(amounts: Resources) -> int:
    return sum(amount for name, amount in amounts.items() if "/" in name)


def _pack_in_order(
    index: NodeIndex, roles: Sequence[PodInfo], barred: set[str], scores: NodeScores
) -> NodeAssignment | PodInfo:
    assignment: NodeAssignment = {}
    placed: list[PodInfo] = []
    try:
        for role in roles:
            if (nodes := _place_role(index, role, barred, scores)) is None:
                return role
            assignment[role.role] = nodes
            for node, count in nodes.items() if role is not roles[-1] else ():
                placed.append(role.on(node, count))
                index.charge(placed[-1])
        return assignment
    finally:
        for pod in placed:
            index.charge(pod, -1)


def _place_role(
    index: NodeIndex, role: PodInfo, barred: set[str], scores: NodeScores
) -> dict[str, int] | None:
    each = role.per_pod
    rooms = {free: room for free in index.by_free if (room := room_for(free, each))}
    most = 1 if role.constraints.ports or HOSTNAME in spread_over(index, role) else role.count
    # Preemption asks again after each victim, so the usual "no" must be cheap.
    if sum(min(room, most) * len(index.by_free[free]) for free, room in rooms.items()) < role.count:
        return None
    affinity, candidates = InterPodAffinity(index, role), _candidates(index, role, rooms, barred)
    if scores:
        candidates = iter(sorted(candidates, key=lambda each: -scores.get(each[0].name, 0)))
    if not affinity.is_first_pod:
        return _fill(affinity, candidates, role.count)
    by_topology: dict[object, list[tuple[NodeInfo, Node, int]]] = {}
    for candidate in candidates:
        by_topology.setdefault(affinity.topology_of(candidate[1].labels), []).append(candidate)
    return next(
        filter(None, (_fill(affinity, nodes, role.count) for nodes in by_topology.values())), None
    )


def _candidates(
    index: NodeIndex, role: PodInfo, rooms: dict[Resources, int], barred: set[str]
) -> Iterator[tuple[NodeInfo, Node, int]]:
    """The nodes that would do, tightest first, each with how many of the pods it has room for."""
    matching = index.feasible(role).matching
    wanted = sorted(name for name in role.requests if "/" in name)

    def tightness(free: Resources) -> tuple[list[int], int, int, int]:
        wasted = sum(
            amount > 0 for name, amount in free.items() if "/" in name and name not in wanted
        )
        return [free[name] for name in wanted], wasted, rooms[free], free["cpu"]

    for free in sorted(rooms, key=tightness):
        for name, node_info in index.by_free[free].items():
            if name in matching and name not in barred and not index.is_closed(name):
                yield node_info, matching[name], rooms[free]


def _fill(
    affinity: InterPodAffinity, candidates: Iterable[tuple[NodeInfo, Node, int]], left: int
) -> dict[str, int] | None:
    nodes: dict[str, int] = {}
    forbidden = set[Domain]()
    for node_info, node, room in candidates:
        if count := min(affinity.max_pods(node_info, node.labels, room), left):
            nodes[node_info.name] = count
            forbidden |= affinity.add_pod(node_info.name)
            left -= count
            if not left:
                return nodes
    affinity.undo(forbidden)
    return None
