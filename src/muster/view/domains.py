"""The nodes, grouped into the domains of the cluster's topologies."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from muster.api.k8s.meta import Meta
from muster.api.kueue.topology import Topology
from muster.core.model import topology as core
from muster.core.model.constraints import HOSTNAME
from muster.integrations.queue_config import read_topologies
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.integrations.volcano.topology.tree import HyperNodeTree
from muster.view.nodes import natural_order
from muster.view.summaries import JobRef, JobSummary


class DomainView(Struct, frozen=True):
    level: str
    name: str
    domains: list["DomainView"]
    nodes: list[str]  # those that are in none of its domains


class ReservedDomain(Struct, frozen=True):
    names: list[str]  # of the views that lead to it, from the widest
    handle: str
    job: JobRef


class _Step(NamedTuple):
    level: str
    name: str


def view_domains(
    nodes: Iterable[Meta], topologies: Iterable[Topology], hyper_nodes: Iterable[HyperNode]
) -> DomainView:
    """The whole cluster. A node is drawn once, in the deepest Topology whose labels it has."""
    tree = HyperNodeTree(hyper_nodes)
    kueues = (each for each in read_topologies([*topologies]).values() if each.levels)
    deepest_first = sorted(kueues, key=lambda each: -len(each.levels))

    def path(node: Meta) -> list[_Step]:
        found = (_in_topology(each, node) for each in deepest_first)
        return next(filter(None, found), []) or [_Step(*each) for each in tree.above(node)]

    return _group(_Step("", ""), {node.name: path(node) for node in nodes})


def view_reserved(cluster: DomainView, summaries: Iterable[JobSummary]) -> list[ReservedDomain]:
    return [
        ReservedDomain(names, each.row.handle, each.ref)
        for each in summaries
        for path in each.reserved_paths
        if (names := _follow(cluster, path))
    ]


def _follow(domain: DomainView, path: Sequence[str]) -> list[str]:
    """Empty if it is not drawn. A path names a HyperNode again for each tier that it skips."""
    names = []
    for name in path:
        if inner := next((each for each in domain.domains if each.name == name), None):
            domain = inner
            names.append(name)
        elif name != domain.name:
            return []
    return names


def _in_topology(topology: core.Topology, node: Meta) -> list[_Step]:
    values = enumerate(topology.path(node.labels) or ())
    return [_Step(topology.title(n + 1), v) for n, v in values if topology.levels[n] != HOSTNAME]


def _group(own: _Step, paths: Mapping[str, Sequence[_Step]]) -> DomainView:
    below = defaultdict[_Step, dict[str, Sequence[_Step]]](dict)
    for node, path in paths.items():
        if path:
            below[path[0]][node] = path[1:]
    steps = sorted(below, key=lambda step: (step.level, natural_order(step.name)))
    nodes = sorted((node for node, path in paths.items() if not path), key=natural_order)
    return DomainView(own.level, own.name, [_group(step, below[step]) for step in steps], nodes)
