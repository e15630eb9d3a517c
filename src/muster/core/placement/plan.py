"""A gang's plan: the nodes of each role, and whether its pods would bind if pinned there."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.gang import Gang, PodControl
from muster.core.model.topology import Order
from muster.core.placement import ranks
from muster.core.placement.binpack import pack
from muster.core.placement.candidates import NodeAssignment, NodeScores
from muster.core.placement.foreign_pods import pack_displacing
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.topology import orders
from muster.core.placement.topology.groups import Group
from muster.core.placement.topology.layout import in_topology
from muster.core.placement.topology.packer import Packed, Packer
from muster.core.placement.topology_spread import as_pinned
from muster.core.placement.volumes import pack_in_one_domain


class Plan(Struct, frozen=True):
    nodes: NodeAssignment
    ranks: dict[str, dict[int, str]] = {}  # the node of each rank, for roles in which that matters
    can_pin: bool = True
    orders: dict[str, Order] = {}  # for roles that have a topology; with their pods that are kept


def plan(
    index: NodeIndex,
    gang: Gang,
    roles: Sequence[PodInfo],
    scores: NodeScores,
    placed_before: Callable[[], Sequence[PodInfo]],
    groups: Sequence[Group] = (),
) -> Plan | PodInfo:
    """The plan, or the role that found no room. `placed_before` gives the gang's other pods."""
    if not groups:
        return _plan_by_rank(index, gang, roles, scores, placed_before)
    packer = Packer(index, gang, groups, scores, placed_before)

    def displacing(roles: Sequence[PodInfo]) -> NodeAssignment | PodInfo:
        return pack_displacing(index, roles, partial(packer.pack, roles))

    packed = pack_in_one_domain(index, roles, displacing)
    if isinstance(packed, Packed):
        by_rank = packed.by_rank if packer.terms else {}
        return Plan(dict(packed), by_rank, packed.can_pin, orders.joined(groups, packed.by_rank))
    if isinstance(packed, PodInfo) and any(group.is_binding for group in groups):
        return packed
    # A preference must not keep a gang waiting, even one that is too intricate to place by it.
    found = _plan_by_rank(index, gang, in_topology(roles, groups), scores, placed_before)
    if isinstance(found, PodInfo):
        return found
    by_rank = orders.ranked(index, groups, found.nodes) | found.ranks
    return replace(found, orders=orders.joined(groups, by_rank))


def _plan_by_rank(
    index: NodeIndex,
    gang: Gang,
    roles: Sequence[PodInfo],
    scores: NodeScores,
    placed_before: Callable[[], Sequence[PodInfo]],
) -> Plan | PodInfo:
    if not (terms := ranks.terms_on_ranks(index, gang)):
        return _plan(index, gang, roles, scores)
    if (parts := ranks.split(gang, roles, ranks.taken_by(gang, placed_before()), terms)) is None:
        found = _plan(index, gang, roles, scores)
        return replace(found, can_pin=False) if isinstance(found, Plan) else found
    named = [replace(part.pods, role=str(n)) for n, part in enumerate(parts)]
    if isinstance(found := _plan(index, gang, named, scores), PodInfo):
        return replace(found, role=parts[int(found.role)].pods.role)
    by_rank: dict[str, dict[int, str]] = {}
    for n, (pods, alike) in enumerate(parts):
        nodes = Counter(found.nodes[str(n)]).elements()
        by_rank.setdefault(pods.role, {}).update(zip(alike, nodes, strict=True))
    counts = {role: dict(Counter(nodes.values())) for role, nodes in by_rank.items()}
    return Plan(counts, by_rank, found.can_pin)


def _plan(
    index: NodeIndex, gang: Gang, roles: Sequence[PodInfo], scores: NodeScores
) -> Plan | PodInfo:
    def displacing(roles: Sequence[PodInfo]) -> NodeAssignment | PodInfo:
        return pack_displacing(index, roles, partial(pack, index, roles, gang.avoid_nodes, scores))

    attempt = partial(pack_in_one_domain, index, pack=displacing)
    # In the pods that muster creates, it leaves out the part of a spread that a pin would upset.
    pinned = roles if gang.control is PodControl.MANAGED else list(map(as_pinned, roles))
    can_pin = all(a is b for a, b in zip(roles, pinned, strict=True))
    if not can_pin and isinstance(nodes := attempt(pinned), dict):
        return Plan(nodes)
    nodes = attempt(roles)
    return Plan(nodes, can_pin=can_pin) if isinstance(nodes, dict) else nodes
