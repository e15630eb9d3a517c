"""The nodes of a plan that have left their required domain since, because they were relabelled."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from muster.core.placement.nodes import NodeIndex
from muster.core.placement.topology.groups import Group
from muster.core.placement.topology.layout import node_path


def strays(index: NodeIndex, group: Group, bound: Collection[str]) -> Iterator[str]:
    """A domain is where most of its pods are. Pods on the `bound` nodes count before all others."""
    known = ((name, index.by_name.get(name)) for name in set(group.kept))
    paths = {n: node_path(group.topology, n, info.node) for n, info in known if info and info.node}
    for depth, nodes in _sharing(group):
        domains = [(node, (paths[node] or ())[:depth]) for node in nodes if node in paths]
        planned = Counter(domain for _, domain in domains if domain)
        settled = Counter(domain for node, domain in domains if node in bound)
        home = max(planned, key=lambda domain: (settled[domain], planned[domain]), default=None)
        yield from (node for node, domain in domains if domain != home)


def _sharing(group: Group) -> Iterator[tuple[int, Sequence[str]]]:
    """The nodes of each set of pods that has to share a domain, with that domain's depth."""
    if group.depth:
        yield group.depth, group.kept
    for member in group.members.values():
        for size, depth, required in member.slices:
            starts = range(0, len(member.kept), size) if required else ()
            yield from ((depth, member.kept[n : n + size]) for n in starts)
