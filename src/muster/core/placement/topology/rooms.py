"""How many of a role's pods each domain has room for."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from msgspec import Struct

from muster.core.model.topology import Path
from muster.core.placement.topology.groups import Slicing

NO_LEADER = -1


class Room(Struct, eq=False, gc=False):
    """A domain or a node. A leader is one pod of another size, to be placed with the role's."""

    path: Path
    pods: int
    whole: int  # those of the pods that make up whole slices
    beside_leader: int = NO_LEADER  # what is left of `whole` if the leader is here too
    tier: tuple[float, int] = (0, 0)  # that of its best node, as in a `Candidate`
    devices: int = 0  # that are free, for a node
    nodes: int = 1
    children: Sequence["Room"] = ()

    @property
    def fit(self) -> tuple[tuple[float, int], int, int, int]:
        """Of domains that would do equally well, the least by this is the one to take."""
        return self.tier, self.devices, self.whole, self.pods

    def holds(self, pods: int, *, leader: bool) -> bool:
        return (self.beside_leader if leader else self.whole) >= pods


def roll_up(nodes: list[Room], slices: Iterable[Slicing] = ()) -> dict[Path, Room]:
    """The room of these nodes, which are in order, and of every domain above them."""
    sizes, rooms, level = {each.depth: each.size for each in slices}, {}, nodes
    for depth in range(len(nodes[0].path), -1, -1) if nodes else ():
        if size := sizes.get(depth):
            for room in level:
                room.whole -= room.whole % size
                if room.beside_leader > 0:
                    room.beside_leader -= room.beside_leader % size
        rooms.update({room.path: room for room in level})
        siblings = groupby(level, lambda room: room.path[:-1])
        level = [_parent(path, list(children)) for path, children in siblings]
    return rooms


def _parent(path: Path, children: list[Room]) -> Room:
    whole = sum([each.whole for each in children])
    losses = [c.whole - c.beside_leader for c in children if c.beside_leader != NO_LEADER]
    return Room(
        path,
        sum([each.pods for each in children]),
        whole,
        whole - min(losses) if losses else NO_LEADER,
        min([each.tier for each in children]),
        nodes=sum([each.nodes for each in children]),
        children=children,
    )
