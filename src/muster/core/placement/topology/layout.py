"""Where in a topology the nodes are that would suit a role."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from muster.core.model.constraints import HOSTNAME, Operator, Requirement, Selector
from muster.core.model.topology import Path, Topology
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import NodeIndex, PodInfo
from muster.core.placement.topology.groups import Group


def node_path(topology: Topology, name: str, node: Node | None) -> Path | None:
    """The path of a node, which is the narrowest domain of all. It ends with the node's name."""
    if node is None or (path := topology.path(node.labels)) is None:
        return None
    return (*path[:-1], name) if topology.levels[-1:] == (HOSTNAME,) else (*path, name)


def paths_of(index: NodeIndex, topology: Topology, nodes: Iterable[str]) -> Counter[Path]:
    """How often each is named, for those of the nodes that are in the topology."""
    known = ((index.by_name[n], times) for n, times in Counter(nodes).items() if n in index.by_name)
    found = ((node_path(topology, info.name, info.node), times) for info, times in known)
    return Counter({path: times for path, times in found if path})


def in_topology(roles: Sequence[PodInfo], groups: Sequence[Group]) -> list[PodInfo]:
    """The roles, each kept to the nodes that have every label of its topology."""
    selectors = {
        role: Selector(tuple(Requirement(key, Operator.EXISTS) for key in group.topology.levels))
        for group in groups
        for role in group.members
    }
    return [role.narrowed(selectors.get(role.role, Selector())) for role in roles]


class Layout:
    def __init__(self, topology: Topology, nodes: Mapping[str, Node]) -> None:
        usable = (node_path(topology, name, node) for name, node in nodes.items() if node.usable)
        self._under: dict[Path, list[Path]] = {}
        for path in sorted(filter(None, usable)):
            for depth in range(len(path) + 1):
                self._under.setdefault(path[:depth], []).append(path)

    def under(self, domain: Path) -> list[Path]:
        """The paths of a domain's usable nodes, in order."""
        return self._under.get(domain, [])


def layout_of(index: NodeIndex, role: PodInfo, topology: Topology) -> Layout:
    feasible = index.feasible(role)
    return feasible.table((Layout, topology), lambda: Layout(topology, feasible.matching))
