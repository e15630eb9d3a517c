"""Two ways to give nodes to the parts of one bundle, within one domain."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from muster.core.model.topology import Path
from muster.core.placement.binpack import pack, pack_among
from muster.core.placement.candidates import NodeAssignment
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.topology.bundles import Bundle, Part
from muster.core.placement.topology.draft import Draft, Placed
from muster.core.placement.topology.fewest import FewestDomains
from muster.core.placement.topology.groups import NO_TOPOLOGY, Group
from muster.core.placement.topology.orders import in_order
from muster.core.placement.topology.rooms import Room, roll_up

Housed = tuple[Bundle, Path]  # with its domain
ToldApart = Callable[[Part], list[Part]]  # splits it as the pod terms that read a rank would


def by_counting(draft: Draft, bundle: Bundle, within: Path) -> list[Placed] | None:
    """In the fewest domains, going by each node's room alone. The result is yet to be checked."""
    before = len(draft.placed)
    try:
        for parts, leader in rounds(draft, bundle):
            if not (placed := _count_out(draft, bundle, within, parts, leader)):
                return None
            draft.placed += placed
        return draft.placed[before:]
    finally:
        draft.take_back(before)


def rounds(draft: Draft, bundle: Bundle) -> list[tuple[list[Part], Part | None]]:
    """The parts that can be placed at once: those that are alike, and a leader with the most."""
    alike: dict[Hashable, list[Part]] = {}
    for part in bundle.parts:
        pods = part.pods
        key = pods.role if part.slices else (pods.requests, pods.constraints, pods.filter_key)
        alike.setdefault(key, []).append(part)
    kinds = sorted(alike.values(), key=_pods, reverse=True)
    leads = len(kinds) > 1 and _pods(kinds[-1]) == 1 and not draft.using(bundle.group)
    leader = kinds.pop()[0] if leads else None
    return [(parts, None if n else leader) for n, parts in enumerate(kinds)]


def _pods(parts: Sequence[Part]) -> int:
    return sum(len(part.ranks) for part in parts)


def _count_out(
    draft: Draft, bundle: Bundle, within: Path, parts: list[Part], leader: Part | None
) -> list[Placed] | None:
    group, (role, _, slices) = bundle.group, parts[0]
    roomy = draft.nodes(group, role, within, leader.pods if leader else None)
    draft.spread_out(role, roomy)
    rooms = roll_up(roomy, slices)
    search = FewestDomains(rooms, [each.depth for each in slices], draft.using(group))
    chosen = search.choose(within, bundle.depth, _pods(parts), leader=leader is not None)
    if chosen is None:
        return None
    nodes = (path[-1] for path, count in chosen.in_order() for _ in range(count))
    placed = [Placed(group, part, list(islice(nodes, len(part.ranks)))) for part in parts]
    if leader and chosen.leader:
        placed.append(Placed(group, leader, chosen.leader[-1:]))
    return placed


def by_packing(
    told_apart: ToldApart, draft: Draft, bundle: Bundle, within: Path
) -> list[Placed] | None:
    return pack_together(told_apart, draft, [(bundle, within)])


def pack_together(
    told_apart: ToldApart, draft: Draft, housed: Sequence[Housed]
) -> list[Placed] | None:
    """With every rule between pods, on the nodes of the roomiest domains first."""
    parts: list[tuple[Group, Part]] = []
    among: NodeAssignment = {}
    for bundle, home in housed:
        for whole in bundle.parts:
            rooms = roll_up(draft.nodes(bundle.group, whole.pods, home))
            nodes = dict(_roomiest_first(rooms.get(home)))
            for part in told_apart(whole):
                among[str(len(parts))] = nodes
                parts.append((bundle.group, part))
    roles = [replace(p.pods, role=str(n), count=len(p.ranks)) for n, (_, p) in enumerate(parts)]
    if all(group.topology is NO_TOPOLOGY for group, _ in parts):
        found = pack(draft.index, roles, draft.choice.barred, draft.choice.scores)
    else:
        found = pack_among(draft.index, roles, among)
    if isinstance(found, PodInfo):
        return None
    return [
        Placed(group, part, in_order(draft.index, group, found[str(n)]))
        for n, (group, part) in enumerate(parts)
    ]


def _roomiest_first(room: Room | None) -> Iterator[tuple[str, int]]:
    if room and not room.children:
        yield room.path[-1], room.pods
    for child in sorted(room.children if room else (), key=lambda c: (-c.pods, c.fit)):
        yield from _roomiest_first(child)
