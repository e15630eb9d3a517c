"""The ways to take as few as possible of some domains of one level."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple, TypeVar

from muster.core.model.topology import Path
from muster.core.placement.topology.rooms import NO_LEADER, Room

MOST_HOSTS = 8  # domains that are tried for the leader

_T = TypeVar("_T")


class Selection(NamedTuple):
    """Domains of one level that together have room for the pods, in the order to fill them."""

    rooms: list[Room]
    leader: bool  # there is a leader, and it goes in the first


class Pool:
    """The domains that the group is `using` already cost nothing, so every selection has them."""

    def __init__(self, above: Selection, pods: int, using: Collection[Path]) -> None:
        rooms = [child for room in above.rooms for child in room.children]
        rooms.sort(key=lambda room: (-room.whole, room.tier, room.devices, room.pods))
        self._free = [room for room in rooms if room.path in using] if using else []
        self._rooms = [room for room in rooms if room.path not in using] if using else rooms
        self._pods = pods - sum([room.whole for room in self._free])
        self._sums = [0, *accumulate([room.whole for room in self._rooms])]
        self._hosts: list[Room] = []
        if not above.leader:
            self.needed = bisect_left(self._sums, self._pods)  # how many a selection pays for
            return
        alike: dict[tuple[int, int], list[int]] = {}
        for position, room in enumerate(rooms):
            if room.beside_leader != NO_LEADER:
                alike.setdefault((-room.beside_leader, room.whole), []).append(position)
        needed = {key: self._needed_with(positions[0]) for key, positions in alike.items()}
        self.needed = min(needed.values())
        best = (key for key in sorted(alike) if needed[key] == self.needed)
        self._hosts = [rooms[n] for key in best for n in alike[key][:MOST_HOSTS]]

    def selections(self) -> Iterator[Selection]:
        if not self._hosts:
            chosen = _subsets(self._rooms, self.needed, self._pods)
            return (Selection(self._free + rooms, leader=False) for rooms in chosen)
        return in_turn(map(self._with_host, self._hosts[:MOST_HOSTS]))

    def _needed_with(self, position: int) -> int:
        host, sums = self._rooms[position], self._sums
        rest = self._pods - host.beside_leader
        if rest + host.whole > sums[-1]:
            return sys.maxsize
        others = bisect_left(sums, rest)
        return others + 1 if others <= position else bisect_left(sums, rest + host.whole)

    def _with_host(self, host: Room) -> Iterator[Selection]:
        others = [room for room in self._rooms if room is not host]
        for rooms in _subsets(others, self.needed - 1, self._pods - host.beside_leader):
            yield Selection([host, *rooms], leader=True)


def in_turn(streams: Iterable[Iterator[_T]]) -> Iterator[_T]:
    """The first of each, then the second of each, and so on."""
    while streams:
        left = []
        for stream in streams:
            if (item := next(stream, None)) is not None:
                left.append(stream)
                yield item
        streams = left


def _subsets(rooms: list[Room], size: int, pods: int) -> Iterator[list[Room]]:
    """Every `size` of the rooms that hold the pods. They are sorted, and no fewer would do.

    The first is Kueue's choice: the largest, and the best fit for the rest. The tightest is next.
    """
    if not size:
        yield []
        return
    sums = [0, *accumulate([room.whole for room in rooms])]
    rest = pods - sums[size - 1]
    last = min((room for room in rooms[size - 1 :] if room.whole >= rest), key=lambda r: r.fit)
    yield (first := [*rooms[: size - 1], last])
    negated = [-room.whole for room in rooms]
    taken: list[int] = []  # positions, from the smallest room to the largest
    while True:
        missing = pods + sum([negated[n] for n in taken])
        for larger in reversed(range(size - len(taken))):
            end = taken[-1] if taken else len(rooms)
            taken.append(bisect_right(negated, sums[larger] - missing, larger, end) - 1)
            missing += negated[taken[-1]]
        if (chosen := [rooms[n] for n in reversed(taken)]) != first:
            yield chosen
        while taken and taken[-1] == size - len(taken):
            taken.pop()
        if not taken:
            return
        taken[-1] -= 1
