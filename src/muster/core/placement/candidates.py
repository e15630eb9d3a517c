"""The nodes that have room for a role's pods, in the order in which to try them.

Among nodes that the role likes equally, the fullest goes first, and GPUs count before all else. So
whole nodes stay free for large jobs, and a pod that needs no GPU keeps off nodes that have some.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from msgspec import Struct

from muster.core.model.resources import Resources
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import NodeIndex, NodeInfo
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.preferences import NO_TIERS, tiers_of
from muster.core.placement.room import room_for

NodeAssignment = dict[str, dict[str, int]]  # by role, then by node
NodeScores = Mapping[str, float]  # by node; a higher score goes first, however tight the fit
# A node, how many of the pods it has room for, and its tier. A lower tier goes first.
Candidate = tuple[NodeInfo, Node, int, tuple[float, int]]


class Choice(Struct, frozen=True):
    """Which nodes to choose from, and how."""

    barred: Collection[str] = ()
    scores: NodeScores = {}
    prefers: bool = True  # whether the pods' own preferences count
    among: NodeAssignment | None = None  # the only nodes, and the most pods for each


def rooms_for(index: NodeIndex, role: PodInfo) -> dict[Resources, int]:
    """How many of the pods fit on a node, for each bucket in which any does."""
    each = role.per_pod
    return {free: room for free in index.by_free if (room := room_for(free, each))}


def candidates(
    index: NodeIndex, role: PodInfo, choice: Choice, rooms: dict[Resources, int] | None = None
) -> Iterator[Candidate]:
    """The index must not change while this is read."""
    if choice.among is not None:
        return _among(index, role, choice.among[role.role])
    found = _tightest_first(index, role, choice, rooms or rooms_for(index, role))
    if choice.scores:
        return iter(sorted(found, key=lambda each: each[3]))
    return found


def keys_per_node(keys: Iterable[str], nodes: Sequence[Node]) -> set[str]:
    """Those of the node labels of which no two of these nodes share a value."""
    values = {key: [node.labels[key] for node in nodes if key in node.labels] for key in keys}
    return {key for key, found in values.items() if len(found) == len(set(found))}


def _among(index: NodeIndex, role: PodInfo, nodes: Mapping[str, int]) -> Iterator[Candidate]:
    for name, most in nodes.items():
        node_info = index.by_name[name]
        if node_info.node and (room := room_for(node_info.free, role.per_pod)):
            yield node_info, node_info.node, min(room, most), (0, 0)


def _tightest_first(
    index: NodeIndex, role: PodInfo, choice: Choice, rooms: dict[Resources, int]
) -> Iterator[Candidate]:
    feasible, barred, scores = index.feasible(role), choice.barred, choice.scores
    matching, tiers = feasible.matching, tiers_of(feasible, role) if choice.prefers else NO_TIERS
    wanted = sorted(name for name in role.per_pod if "/" in name)

    def tightness(free: Resources) -> tuple[list[int], int, int, int]:
        wasted = sum(
            amount > 0 for name, amount in free.items() if "/" in name and name not in wanted
        )
        return [free[name] for name in wanted], wasted, rooms[free], free["cpu"]

    later: list[Candidate] = []
    for free in sorted(rooms, key=tightness):
        for name, node_info in index.by_free[free].items():
            if name in matching and name not in barred and not index.is_closed(name):
                tier = (-scores.get(name, 0), tiers.by_node.get(name, 0))
                if tier[1]:
                    later.append((node_info, matching[name], rooms[free], tier))
                else:
                    yield node_info, matching[name], rooms[free], tier
    yield from sorted(later, key=lambda each: each[3])
