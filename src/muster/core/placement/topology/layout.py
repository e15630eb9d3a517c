"""Where in a topology the nodes are that would suit a role."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence

from muster.core.model.constraints import HOSTNAME, Operator, Requirement, Selector
from muster.core.model.topology import Path, Topology
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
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


def nodes_in(index: NodeIndex, role: PodInfo, topology: Topology, domain: Path = ()) -> list[Path]:
    """The paths of a domain's usable nodes that would suit the role if empty, in order."""
    feasible = index.feasible(role)

    def build() -> list[Path]:
        nodes = feasible.matching.items()
        return sorted(
            filter(None, [node_path(topology, *each) for each in nodes if each[1].usable])
        )

    paths = feasible.table(topology, build)
    end = bisect_right(paths, domain, key=lambda path: path[: len(domain)])
    return paths[bisect_left(paths, domain) : end]
