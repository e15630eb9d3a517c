"""Which level of its topology keeps a group waiting, and whether any domain could ever hold it."""

from collections.abc import Sequence

from muster.core import reasons
from muster.core.model.constraints import HOSTNAME
from muster.core.model.resources import total
from muster.core.model.topology import Path
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.placement.candidates import Choice
from muster.core.placement.diagnosis import diagnose, diagnose_nodes
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_affinity import spread_over
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import room_for
from muster.core.placement.topology.bundles import Bundle, Bundler, Need
from muster.core.placement.topology.draft import Draft
from muster.core.placement.topology.groups import Group
from muster.core.placement.topology.layout import nodes_in
from muster.core.placement.topology.rooms import Room, roll_up


def explain(
    index: NodeIndex, groups: Sequence[Group], role: PodInfo, gang: Sequence[PodInfo]
) -> WaitReason:
    """Why a role of a gang found no nodes."""
    if reason := _outside(index, groups, gang):
        return reason
    reason = diagnose(index, role, gang)
    if reason.code is WaitCode.NO_NODE or not groups:
        levels = (g.topology.levels for g in groups if role.role in g.members)
        return with_unlabelled(index, reason, next(levels, ()))
    roles = [role if each.role == role.role else each for each in gang]
    for group in groups:
        if permanent := never_fits(index, group, roles):
            return permanent
    own = next((g for g in groups if g.is_binding and role.role in g.members), None)
    return _short_level(index, own, roles) if own else reason


def with_unlabelled(index: NodeIndex, reason: WaitReason, levels: Sequence[str]) -> WaitReason:
    """The reason, with the first of these levels whose label some nodes lack."""
    for level in levels:
        nodes = index.by_name.items()
        if names := [name for name, info in nodes if info.node and level not in info.node.labels]:
            return reasons.with_unlabelled(reason, level, names)
    return reason


def never_fits(index: NodeIndex, group: Group, roles: Sequence[PodInfo]) -> WaitReason | None:
    """Why the group's roles among these would find no domain even if the nodes were empty."""
    roles = [role for role in roles if role.role in group.members]
    if not (roles and group.is_binding) or group.kept:
        return None
    if reason := _outside(index, [group], roles):
        return reason
    for role in roles:
        if (reason := diagnose_nodes(index, role)).code is WaitCode.NO_NODE:
            return reason
    detail = _too_large(index, group, roles)
    return reasons.no_node(f"it needs {detail}") if detail else None


def _outside(
    index: NodeIndex, groups: Sequence[Group], roles: Sequence[PodInfo]
) -> WaitReason | None:
    for group in groups:
        topology = group.topology
        for role in (role for role in roles if role.role in group.members):
            if index.feasible(role).sizes and not nodes_in(index, role, topology):
                labels = f"every label of topology {topology.name} ({', '.join(topology.levels)})"
                return reasons.no_node(f"none that suits it has {labels}")
    return None


def _short_level(index: NodeIndex, group: Group, roles: Sequence[PodInfo]) -> WaitReason:
    roles = [role for role in roles if role.role in group.members]
    bundle = _bundle(index, group, roles)
    draft = Draft(index, roles, Choice(), follows_others=False)
    for need in sorted(bundle.needs, key=lambda need: -need.pods):
        rooms = roll_up(draft.nodes(group, need.role, bundle.home), need.slices)
        if not need.is_met(best := _best(rooms, group.depth)):
            return reasons.nodes(f"{_wanted(group, need)}; {_room_now(bundle, need, best)}")
    wanted = _wanted(group, bundle.needs[0]) if len(roles) == 1 else _together(group, roles)
    has_rules = any(role.constraints.depends_on_pods for role in roles)
    return reasons.nodes(wanted + ", with its affinity, spread and host ports" * has_rules)


def _bundle(index: NodeIndex, group: Group, roles: Sequence[PodInfo]) -> Bundle:
    return Bundler(index, group, preferred=False, one_by_one=False).bundle(roles)


def _too_large(index: NodeIndex, group: Group, roles: Sequence[PodInfo]) -> str:
    bundle, title = _bundle(index, group, roles), group.topology.title(group.depth)
    homes: list[set[Path]] = []
    for need in bundle.needs:
        rooms = _if_empty(index, group, need)
        if not need.is_met(best := _best(rooms, group.depth)):
            where = f"the largest {title}" if group.depth else "the nodes"
            return f"{_wanted(group, need)}, and {where} could hold {_most(need, best)} if empty"
        homes.append({path for path, room in rooms.items() if need.is_met(room)})
    if len(roles) == 1 or not group.depth:
        return ""
    wanted = total(role.per_pod * role.count for role in roles)
    for home in set.intersection(*homes):
        names = {p[-1] for role in roles for p in nodes_in(index, role, group.topology, home)}
        nodes = (index.by_name[name].node for name in names)
        if room_for(total(node.allocatable for node in nodes if node), wanted):
            return ""
    return f"{_together(group, roles)}, and none could hold them all if empty"


def _if_empty(index: NodeIndex, group: Group, need: Need) -> dict[Path, Room]:
    """The room of each domain of the required level."""
    role, feasible = need.role, index.feasible(need.role)
    apart = bool(role.constraints.ports) or HOSTNAME in spread_over(index, role)

    def build() -> dict[Path, Room]:
        nodes = []
        for path in nodes_in(index, role, group.topology):
            room = room_for(feasible.matching[path[-1]].allocatable, role.per_pod)
            room = min(room, 1) if apart else room
            nodes.append(Room(path, room, room))
        return {p: room for p, room in roll_up(nodes, need.slices).items() if len(p) == group.depth}

    key = (Room, group.topology, group.depth, role.per_pod, apart, *need.slices)
    return feasible.table(key, build)


def _best(rooms: dict[Path, Room], depth: int) -> Room | None:
    found = (room for path, room in rooms.items() if len(path) == depth)
    return max(found, key=lambda room: (room.whole, room.pods), default=None)


def _most(need: Need, room: Room | None) -> int:
    if room is None:
        return 0
    return room.whole if room.whole < need.whole else room.pods


def _wanted(group: Group, need: Need) -> str:
    title, more = group.topology.title, "more " * any(group.members[need.role.role].kept)
    pods = f"{need.pods} {more}pod{'s' * (need.pods != 1)}"
    levels = [f"in one {title(group.depth)}"] if group.depth else []
    levels += (f"with each {each.size} in one {title(each.depth)}" for each in need.slices)
    return f"{pods} {', '.join(levels)}".rstrip()


def _room_now(bundle: Bundle, need: Need, best: Room | None) -> str:
    topology = bundle.group.topology
    title, most = topology.title(bundle.depth), _most(need, best)
    if bundle.home:
        return f"its {title}, {topology.name_of(bundle.home)}, has room for {most}"
    if not bundle.depth:
        return f"there is room for {most}"
    if best is None or not most:
        return f"no {title} has room for any"
    return f"the best {title}, {topology.name_of(best.path)}, has room for {most}"


def _together(group: Group, roles: Sequence[PodInfo]) -> str:
    pods, title = sum(role.count for role in roles), group.topology.title(group.depth)
    return f"{pods} pods of {len(roles)} roles in one {title}"
