"""Counting whether one domain has room for a group of pods, far more cheaply than placing them.

Only requests, selectors and taints are counted, so a "no" is sure and a "yes" is not.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from muster.core.model.resources import Resources
from muster.core.model.topology import Path
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.pod_preemption import displaceable
from muster.core.placement.room import room_for
from muster.core.placement.topology.groups import Group, Slicing
from muster.core.placement.topology.layout import nodes_in


class Demand(NamedTuple):
    """Pods that are to share one domain. At depth 0 only their slices have to."""

    group: Group
    depth: int
    roles: Sequence[tuple[PodInfo, Sequence[Slicing]]]

    @property
    def pods(self) -> int:
        return sum(pods.count for pods, _ in self.roles)

    @property
    def slice_depth(self) -> int:
        """That of the widest slices; 0 if there are none."""
        return min((slices[0].depth for _, slices in self.roles if slices), default=0)

    def domains(self, index: NodeIndex) -> list[dict[str, Path]]:
        """For each domain, the nodes that the pods could use, with their paths."""
        found: dict[Path, dict[str, Path]] = {}
        for pods, _ in self.roles:
            for path in nodes_in(index, pods, self.group.topology):
                found.setdefault(path[: self.depth], {})[path[-1]] = path
        return list(found.values())


class _Count:
    """How many pods of one size are still without room, if they come in these slices."""

    def __init__(self, each: Resources, pods: int, slices: Sequence[Slicing] = ()) -> None:
        self.each = each
        self.missing = pods - pods % slices[0].size if slices else pods
        self._slices = [(s.size, s.depth, Counter[Path]()) for s in reversed(slices)]

    def add(self, path: Path, pods: int) -> None:
        for size, depth, rooms in self._slices:
            before = rooms[path[:depth]]
            rooms[path[:depth]] = before + pods
            pods = ((before + pods) // size - before // size) * size
        self.missing -= pods


class DomainRoom:
    """It follows the node index, for those nodes of the domain that it is told to `read`."""

    def __init__(self, index: NodeIndex, demand: Demand, nodes: Mapping[str, Path]) -> None:
        self._index = index
        self._paths = nodes
        roles = [pods for pods, _ in demand.roles]
        self._counts = [_Count(p.per_pod, p.count, slices) for p, slices in demand.roles if slices]
        for each in dict.fromkeys(pods.per_pod for pods in roles):
            at_least_as_large = (pods.count for pods in roles if room_for(pods.per_pod, each))
            self._counts.append(_Count(each, sum(at_least_as_large)))
        with_foreign_pods = nodes if index.foreign else ()
        self._displaceable = {n: displaceable(roles, index.pods_on(n)) for n in with_foreign_pods}
        self._free: dict[str, Resources] = {}
        self.read(nodes)

    @property
    def is_enough(self) -> bool:
        return all(count.missing <= 0 for count in self._counts)

    def read(self, nodes: Iterable[str]) -> "DomainRoom":
        by_name, known = self._index.by_name, self._free
        for node in [node for node in nodes if by_name[node].free is not known.get(node)]:
            before, known[node] = known.get(node), by_name[node].free
            for count in self._counts:
                had = 0 if before is None else self._room(node, before, count.each)
                count.add(self._paths[node], self._room(node, known[node], count.each) - had)
        return self

    def _room(self, node: str, free: Resources, each: Resources) -> int:
        more = self._displaceable.get(node)
        return room_for(free + more if more else free, each)
