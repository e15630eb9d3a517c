"""Placing a gang in the room of foreign pods: those that belong to no admitted job.

Free room goes first. If that is too little, the cheapest displacements are added to it until the
gang fits. A displaced pod stays charged until it is gone, beside the assumed pod that takes its
place, so no second gang can count on it.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from muster.core import reasons
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.placement.binpack import has_room_for
from muster.core.placement.candidates import NodeAssignment
from muster.core.placement.nodes import NodeIndex, NodeInfo
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.pod_preemption import (
    can_make_room,
    displaceable,
    has_budget,
    may_displace,
    room_of,
    select_victims,
)
from muster.core.placement.preferences import tiers_of
from muster.core.placement.room import room_for

MOST_TRIES = 4  # plans for one gang, each without the nodes on which the last would do harm


class _Displacement(NamedTuple):
    """Some pods of one node."""

    has_budget: bool
    highest_priority: int
    victims_per_pod: float  # for each pod that they make room for
    node: str
    room: Resources


class _Offer(NamedTuple):
    """What one node's foreign pods could give to one role."""

    displacements: list[_Displacement]
    more_pods: int  # that fit after the largest of them
    everything: _Displacement | None  # for when several roles share the node


def pack_displacing(
    index: NodeIndex, roles: Sequence[PodInfo], pack: Callable[[], NodeAssignment | PodInfo]
) -> NodeAssignment | PodInfo:
    """What `pack` gives: in free room if it can, and otherwise with the least that is displaced."""
    placed = pack()
    if not isinstance(placed, PodInfo):
        return placed
    options = _displacements(index, roles)
    for _ in range(MOST_TRIES):
        if (assignment := _pack_with_fewest(index, options, pack)) is None:
            break
        pods = [r.on(node, n) for r in roles for node, n in assignment.get(r.role, {}).items()]
        if not (harmed := _harmed(index, pods)):
            return assignment
        options = [each for each in options if each.node not in harmed]
    return placed


def has_room_displacing(index: NodeIndex, pods: Sequence[PodInfo]) -> bool:
    """Whether these pods fit on the very nodes that they name, once foreign pods give way."""
    if has_room_for(index, pods):
        return True
    by_node = _by_node(pods)
    rooms = {node: displaceable(ours, index.pods_on(node)) for node, ours in by_node.items()}
    if not any(rooms.values()):
        return False
    with index.adjusted({node: room for node, room in rooms.items() if room}):
        fits = has_room_for(index, pods)
    return fits and not _harmed(index, pods)


def free_displacing(index: NodeIndex, roles: Collection[PodInfo], resource: str) -> int:
    """How much of a resource all usable nodes have free, once foreign pods give way."""
    nodes = {node: None for role in roles for node in index.with_pods_below(role.priority)}
    found = (index.by_name[node] for node in nodes if index.is_usable(node))
    return index.free(resource) + sum(
        max(each.free[resource] + displaceable(roles, each.pods)[resource], 0)
        - max(each.free[resource], 0)
        for each in found
    )


def blamed(index: NodeIndex, role: PodInfo, reason: WaitReason) -> WaitReason:
    """Why a role found no nodes. Other jobs are not blamed for what foreign pods hold."""
    kept_out = reason.code is WaitCode.NODES and _is_kept_out(index, role)
    return reasons.held_by_foreign_pods(reason) if kept_out else reason


def _is_kept_out(index: NodeIndex, role: PodInfo) -> bool:
    """Whether foreign pods that stay would leave a role too little room even if no job ran."""
    if not index.foreign:
        return False
    missing, each, key = role.count, role.per_pod, (role.namespace, role.priority)
    for name, node in index.feasible(role).matching.items():
        node_info = index.by_name[name]
        if (room := node_info.memo.get(key)) is None:
            staying = (p for p in node_info.pods if p.foreign and not may_displace(role, p))
            room = node_info.remember(key, node.allocatable + room_of(staying) * -1)
        missing -= room_for(room, each) if node.usable else 0
        if missing <= 0:
            return False
    return True


def _displacements(index: NodeIndex, roles: Sequence[PodInfo]) -> list[_Displacement]:
    """In the order to try them. Empty if some role would lack room even after all of them."""
    offers = [list(_offers(index, role)) for role in roles]
    if not any(offers):
        return []
    for role, to_role in zip(roles, offers, strict=True):
        free = sum(room_for(room, role.per_pod) * len(on) for room, on in index.by_free.items())
        if free + sum(offer.more_pods for offer in to_role) < role.count:
            return []
    found = [each for to_role in offers for offer in to_role for each in offer.displacements]
    if len(roles) > 1:
        found += (offer.everything for to_role in offers for offer in to_role if offer.everything)
    tiers = [tiers_of(index.feasible(role), role).by_node for role in roles]

    def cost(each: _Displacement) -> tuple[bool, int, int, float, str]:
        """By kube-scheduler's criteria, except that a preferred node is worth more victims."""
        tier = max(of_role.get(each.node, 0) for of_role in tiers)
        return each.has_budget, each.highest_priority, tier, each.victims_per_pod, each.node

    return sorted(dict.fromkeys(found), key=cost)


def _offers(index: NodeIndex, role: PodInfo) -> Iterator[_Offer]:
    if not (nodes := index.with_pods_below(role.priority)):
        return
    matching = index.feasible(role).matching
    shape = (role.namespace, role.priority, role.per_pod, role.count)
    for name in nodes:
        if name in matching and matching[name].usable and not index.is_closed(name):
            node_info = index.by_name[name]
            key = (shape, node_info.free)
            yield node_info.memo.get(key) or node_info.remember(key, _offer(index, node_info, role))


def _offer(index: NodeIndex, node_info: NodeInfo, role: PodInfo) -> _Offer:
    def displacement(victims: Sequence[PodInfo], per_pod: float) -> _Displacement:
        guarded = any(has_budget(index, pod) for pod in victims)
        highest = max(pod.priority.value for pod in victims)
        return _Displacement(guarded, highest, per_pod, node_info.name, room_of(victims))

    free, each, found = node_info.free, role.per_pod, []
    at_first = fit = room_for(free, each)
    while fit < role.count and (
        victims := select_victims(index, role, each * (fit + 1), free, node_info.pods)
    ):
        fit = min(room_for(free + room_of(victims), each), role.count)
        found.append(displacement(victims, len(victims) / (fit - at_first)))
    everyone = [pod for pod in node_info.pods if may_displace(role, pod)]
    everything = displacement(everyone, float("inf")) if everyone and fit else None
    return _Offer(found, fit - at_first, everything)


def _pack_with_fewest(
    index: NodeIndex, options: Sequence[_Displacement], pack: Callable[[], NodeAssignment | PodInfo]
) -> NodeAssignment | None:
    """Pack with the shortest start of `options` that is enough, which is usually very short."""
    assignments: dict[int, NodeAssignment] = {}

    def fits_with(count: int) -> bool:
        rooms: dict[str, Resources] = {}
        for each in options[:count]:
            rooms[each.node] = each.room.at_least(rooms.get(each.node, {}))
        with index.adjusted(rooms):
            if not isinstance(placed := pack(), PodInfo):
                assignments[count] = placed
        return count in assignments

    too_few = 0
    while too_few < len(options):
        count = min(2 * too_few + 1, len(options))
        if fits_with(count):
            return assignments[bisect_left(range(count), True, too_few + 1, key=fits_with)]
        too_few = count
    return None


def _harmed(index: NodeIndex, pods: Sequence[PodInfo]) -> set[str]:
    """The nodes on which kube-scheduler might preempt the wrong pod for these, or none at all.

    The pods come in any order, so each role must be able to come first, and to come last.
    """
    harmed = set()
    for name, ours in _by_node(pods).items():
        free, there = index.by_name[name].free, index.pods_on(name)
        for role in () if room_for(free, room_of(ours)) else ours:
            others = [pod for pod in ours if pod is not role]
            if not (
                can_make_room(index, role, free, there)
                and can_make_room(index, role, free + room_of(others) * -1, [*there, *others])
            ):
                harmed.add(name)
    return harmed


def _by_node(pods: Sequence[PodInfo]) -> dict[str, list[PodInfo]]:
    by_node: dict[str, list[PodInfo]] = {}
    for pod in pods:
        by_node.setdefault(pod.node, []).append(pod)
    return by_node
