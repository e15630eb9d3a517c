"""A gang's topology requests, resolved against the topologies that its roles were given."""

from collections.abc import Mapping, Sequence
from itertools import count, filterfalse, islice
from typing import NamedTuple

from msgspec import Struct

from muster.core.model.gang import Gang
from muster.core.model.topology import Topology, TopologyRequest

NO_TOPOLOGY = Topology("", ())  # for the other roles of a gang in which some have one


class Slicing(NamedTuple):
    size: int
    depth: int
    required: bool


class Member(NamedTuple):
    slices: tuple[Slicing, ...]  # each is deeper than the one before
    kept: Sequence[str]  # the node of each rank that is placed already; empty for the others
    ended: frozenset[int] = frozenset()  # ranks that need no node

    @property
    def taken(self) -> frozenset[int]:
        return self.ended.union(rank for rank, node in enumerate(self.kept) if node)

    def free_ranks(self, pods: int) -> list[int]:
        """The lowest ranks that need a node."""
        return list(islice(filterfalse(self.taken.__contains__, count()), pods))


class Group(Struct, frozen=True, eq=False):
    """Roles that share one domain. Most groups have one role."""

    topology: Topology
    depth: int  # of the domain that they must share; 0 if they merely keep close
    members: dict[str, Member]  # by role

    @property
    def is_binding(self) -> bool:
        slices = (each for member in self.members.values() for each in member.slices)
        return bool(self.depth) or any(each.required for each in slices)

    @property
    def kept(self) -> list[str]:
        return [node for member in self.members.values() for node in member.kept if node]


def groups_of(
    gang: Gang, topologies: Mapping[str, Topology], kept: Mapping[str, Sequence[str]]
) -> list[Group]:
    """The groups of those roles that have a topology. A level that it lacks is passed over."""
    requests: dict[tuple[Topology, str, str], dict[str, TopologyRequest]] = {}
    for role in (role for role in gang.roles if role.name in topologies):
        request = role.topology or TopologyRequest()
        key = topologies[role.name], request.group, "" if request.group else role.name
        requests.setdefault(key, {})[role.name] = request
    groups, ended = [], {r.name: r.ranks.ended if r.ranks else frozenset() for r in gang.roles}
    for (topology, _, _), by_role in requests.items():
        required = (topology.depth(each.level) for each in by_role.values() if each.required)
        depth = max(filter(None, required), default=0)
        members = {
            role: Member(_slices(topology, request, depth), kept.get(role, ()), ended[role])
            for role, request in by_role.items()
        }
        groups.append(Group(topology, depth, members))
    return groups


def _slices(topology: Topology, request: TopologyRequest, depth: int) -> tuple[Slicing, ...]:
    """Without those that a wider requirement already keeps in one domain."""
    slices = []
    for each in request.slices:
        if (own := topology.depth(each.level) or 0) > depth and each.size > 1:
            slices.append(Slicing(each.size, own, each.required))
            depth = own
    return tuple(slices)
