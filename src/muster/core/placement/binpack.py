"""Finding a node for every pod of a gang: greedily, and if that fails by a bounded search."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

from msgspec.structs import replace

from muster.core.model.resources import Resources, total
from muster.core.placement.candidates import Choice, NodeAssignment, NodeScores, candidates
from muster.core.placement.constraint_search import ConstraintSearch, open_to
from muster.core.placement.device_claims import all_get_devices, modelled
from muster.core.placement.greedy import place_in_order
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo, group_alike
from muster.core.placement.room import devices_in, plus, room_for
from muster.core.placement.search_budget import SearchBudget
from muster.core.placement.size_search import SizeSearch
from muster.core.placement.trial import Trial


def pack(
    index: NodeIndex, roles: Sequence[PodInfo], avoid_nodes: Collection[str], scores: NodeScores
) -> NodeAssignment | PodInfo:
    """A node for every pod, or the role that found no room. The index is left as it was."""
    return _pack(index, roles, Choice({*avoid_nodes, *index.suspects}, scores))


def has_room_for(index: NodeIndex, pods: Sequence[PodInfo]) -> bool:
    """Whether these pods fit on the very nodes that they name."""
    needed: dict[str, Resources] = {}
    if has_devices := any(map(index.devices.concerns, pods)):
        pods = modelled(index, pods)[0]
    for pod in pods:
        node = index.by_name[pod.node].node if pod.node in index.by_name else None
        if not (node and node.usable and pod.accepts(node)):
            return False
        needed[pod.node] = plus(needed.get(pod.node, Resources()), pod.per_pod * pod.count)
    if not all(room_for(index.by_name[node].free, need) for node, need in needed.items()):
        return False
    if has_devices and not all_get_devices(index, pods):
        return False
    if not (index.pods_with_anti_affinity or any(pod.constraints.depends_on_pods for pod in pods)):
        return True
    roles, among = [], NodeAssignment()
    for n, (role, nodes) in enumerate(group_alike(pods)):
        roles.append(replace(role, role=str(n), count=nodes.total()))
        among[str(n)] = nodes
    return isinstance(pack_among(index, roles, among), dict)


def pack_among(
    index: NodeIndex, roles: Sequence[PodInfo], among: NodeAssignment
) -> NodeAssignment | PodInfo:
    """Like `pack`, with the only nodes of each role in order, and the most pods for each."""
    return _pack(index, roles, Choice(prefers=False, among=among))


def _pack(index: NodeIndex, roles: Sequence[PodInfo], choice: Choice) -> NodeAssignment | PodInfo:
    roles, trial = sorted(roles, key=_difficulty, reverse=True), Trial(index)
    unplaced = place_in_order(trial, roles, choice)
    if not isinstance(unplaced, PodInfo):
        return unplaced
    if len(roles) > 1:
        if _lack_room(index, roles):
            return unplaced
        if isinstance(found := place_in_order(trial, roles[::-1], choice), dict):
            return found
    if choice.barred:
        return _pack(index, roles, replace(choice, barred=()))
    if (_is_simple(unplaced) and _fails_alone(trial, roles, unplaced, choice)) or (
        len(roles) == 1 and _lack_room(index, roles)
    ):
        return unplaced
    # A preference must not keep a gang waiting, even one that is too large to search.
    if _has_preferences(index, roles, choice):
        found = place_in_order(trial, roles, replace(choice, prefers=False))
        if isinstance(found, dict):
            return found
    budget = index.search_budgets.setdefault(unplaced.namespace, SearchBudget())
    try:
        return budget.run(partial(_search, trial, roles, choice, budget)) or unplaced
    finally:
        trial.clear()


def _difficulty(role: PodInfo) -> tuple[bool, bool, int, int, int]:
    """Roles with pod affinity go last. Before them, those that select nodes, then the largest."""
    rules, requests = role.constraints, role.per_pod
    selects = bool(role.node_labels) or any(term.requirements for term in rules.node_terms)
    return not rules.affinity, selects, devices_in(requests), requests["cpu"], requests["memory"]


def _lack_room(index: NodeIndex, roles: Sequence[PodInfo]) -> bool:
    """The usual "no": the pods of one size do not fit, or all the pods come to too much."""
    sizes = Counter[Resources]()
    for role in roles:
        sizes[role.per_pod] += role.count
    useful: dict[Resources, int] = {}
    for size, count in sizes.items():
        fitting = {free: len(on) for free, on in index.by_free.items() if room_for(free, size)}
        if sum(room_for(free, size) * nodes for free, nodes in fitting.items()) < count:
            return True
        useful |= fitting
    needed = total(size * count for size, count in sizes.items())
    return any(
        sum(max(free[name], 0) * nodes for free, nodes in useful.items()) < amount
        for name, amount in needed.items()
    )


def _is_simple(role: PodInfo) -> bool:
    """Whether the greedy choice is sure to place this role, if it is alone and can be placed."""
    rules = role.constraints
    return len({term.topology_key for term in rules.anti_affinity}) + len(rules.spread) <= 1


def _fails_alone(trial: Trial, roles: Sequence[PodInfo], role: PodInfo, choice: Choice) -> bool:
    """Whether the role would find no nodes even if the others took none of its room."""
    if len(roles) > 1 and (role.constraints.affinity or role.constraints.spread):
        return False  # the others' pods could help it
    return len(roles) == 1 or place_in_order(trial, [role], choice) is role


def _has_preferences(index: NodeIndex, roles: Sequence[PodInfo], choice: Choice) -> bool:
    return choice.prefers and any(
        role.constraints.preferred_nodes
        or role.constraints.preferred_pods
        or index.feasible(role).soft_tainted
        for role in roles
    )


def _search(
    trial: Trial, roles: Sequence[PodInfo], choice: Choice, budget: SearchBudget
) -> NodeAssignment | None:
    found = {}
    for role in roles:
        nodes = list(candidates(trial.index, role, choice))
        budget.spend(len(nodes))
        found[role] = open_to(trial, role, nodes, roles)[1]
        if sum(room for _, _, room, _ in found[role]) < role.count:
            return None
    if choice.among is None and (sizes := SizeSearch(trial.index, found, budget)).is_practical:
        if (packing := sizes.run()) is None:
            return None
        if isinstance(place_in_order(trial, roles, Choice(prefers=False, among=packing)), dict):
            return packing
    return ConstraintSearch(trial, found, budget).run()
