"""Choosing nodes for alike pods, in as few domains as possible at each level, widest first.

The search goes down one level at a time, and keeps only those selections of domains that need the
fewest of the next level. If it can keep them all it is exact. On a large cluster it keeps some, and
always the one that a greedy descent would make, so it never does worse than that.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Set
from itertools import islice
from typing import NamedTuple

from muster.core.model.topology import Path
from muster.core.placement.topology.pool import Pool, Selection, in_turn
from muster.core.placement.topology.rooms import Room

# The selections that are kept for a level cover each node once, and this many nodes besides.
SPARE_NODES, SPARE_NODES_IN_A_SLICE = 2000, 32
NODE_SELECTIONS = 2  # that are compared for each selection of domains


class Chosen(NamedTuple):
    pods: dict[Path, int]  # by node
    leader: Path | None

    def in_order(self) -> list[tuple[Path, int]]:
        """Each domain's nodes are together, and those nearest to the leader come first."""
        if (leader := self.leader) is None:
            return sorted(self.pods.items())

        def key(item: tuple[Path, int]) -> list[tuple[bool, str]]:
            return [(ours != its, ours) for ours, its in zip(item[0], leader, strict=True)]

        return sorted(self.pods.items(), key=key)


class FewestDomains:
    def __init__(
        self, rooms: Mapping[Path, Room], slice_depths: Collection[int], using: Set[Path]
    ) -> None:
        """`using` has the domains and nodes that the group has pods in. It rules out a leader."""
        self._rooms = rooms
        self._slice_depths = slice_depths
        self._using = using
        self._inner: dict[tuple[Room, int, bool], Chosen] = {}

    def choose(self, within: Path, depth: int, pods: int, *, leader: bool) -> Chosen | None:
        """Nodes within a domain, that are all in one domain of this depth."""
        top = self._rooms.get(within)
        if top is None or not top.holds(pods, leader=leader):
            return None
        homes = self._narrowest(top, depth, pods, leader=leader)
        if len(homes[0].path) < depth:
            return None
        return self._best(homes, pods, SPARE_NODES, leader=leader)

    def _narrowest(self, top: Room, depth: int, pods: int, *, leader: bool) -> list[Room]:
        """The narrowest domains that could hold all the pods, or the nearest to those in use."""
        homes = [top]
        while not self._using or len(homes[0].path) < depth:
            inner = [c for home in homes for c in home.children if c.holds(pods, leader=leader)]
            if not inner:
                break
            homes = inner
        for level in range(len(homes[0].path), 0, -1) if self._using else ():
            if near := [home for home in homes if home.path[:level] in self._using]:
                return near
        if homes[0].children:
            return homes
        tightest = min([node.fit for node in homes])
        firsts = {node.path[:-1]: node for node in reversed(homes) if node.fit == tightest}
        return list(firsts.values())[::-1]

    def _best(self, homes: list[Room], pods: int, spare: int, *, leader: bool) -> Chosen:
        selections = [Selection([home], leader) for home in homes]
        allowance = spare + sum([home.nodes for home in homes])
        while selections[0].rooms[0].children:
            selections = self._descend(selections, pods, allowance)
            if len(selections[0].rooms[0].path) in self._slice_depths:
                break
        filled = [self._fill(selection, pods) for selection in selections]
        return min(filled, key=self._cost) if len(filled) > 1 else filled[0]

    def _descend(self, selections: list[Selection], pods: int, allowance: int) -> list[Selection]:
        pools = [Pool(selection, pods, self._using) for selection in selections]
        fewest = min([pool.needed for pool in pools])
        most = None if selections[0].rooms[0].children[0].children else NODE_SELECTIONS
        kept = []
        for each in in_turn(islice(p.selections(), most) for p in pools if p.needed == fewest):
            kept.append(each)
            if (allowance := allowance - sum([room.nodes for room in each.rooms])) < 0:
                break
        return kept

    def _fill(self, selection: Selection, left: int) -> Chosen:
        """Share the pods out among nodes, or among the domains that hold whole slices."""
        pods, leader = {}, None
        for room in selection.rooms:
            is_host = selection.leader and leader is None
            count = min(room.beside_leader if is_host else room.whole, left)
            left -= count
            if room.children and (count or is_host):
                inner = self._inside(room, count, leader=is_host)
                pods.update(inner.pods)
                leader = leader or inner.leader
            elif count:
                pods[room.path] = count
            if is_host and not room.children:
                leader = room.path
        return Chosen(pods, leader)

    def _inside(self, room: Room, pods: int, *, leader: bool) -> Chosen:
        if (key := (room, pods, leader)) not in self._inner:
            homes = self._narrowest(room, 0, pods, leader=leader)
            self._inner[key] = self._best(homes, pods, SPARE_NODES_IN_A_SLICE, leader=leader)
        return self._inner[key]

    def _cost(self, chosen: Chosen) -> tuple[list[int], float, int, int, list[int]]:
        """Fewest domains, then the best tiers, then the fullest nodes, racks and so on upwards."""
        paths = {*chosen.pods, chosen.leader} if chosen.leader else set(chosen.pods)
        nodes = [self._rooms[path] for path in paths]
        counts, rooms = [], []
        for _ in nodes[0].path:
            counts.append(len(paths - self._using))
            rooms.append(sum([self._rooms[path].pods for path in paths]))
            paths = {path[:-1] for path in paths}
        return counts[::-1], *_tiers(nodes), sum([node.devices for node in nodes]), rooms


def _tiers(nodes: Iterable[Room]) -> tuple[float, int]:
    scores, tiers = zip(*[node.tier for node in nodes], strict=True)
    return math.fsum(scores), sum(tiers)
