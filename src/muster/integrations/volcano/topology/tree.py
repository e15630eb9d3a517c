"""From HyperNodes to each node's domains. A faulty member is left out, and all the rest is used."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.meta import Meta
from muster.api.k8s.node import Node
from muster.core.model.constraints import Labels
from muster.core.placement import feasible_nodes
from muster.integrations.volcano.topology.hyper_node import HyperNode, Member
from muster.integrations.volcano.topology.members import NodeMembers
from muster.integrations.volcano.topology.tiers import MOST_TIERS, read_tiers

MISSING = "MemberNotFound"


class Fault(NamedTuple):
    reason: str
    text: str


class Survey(NamedTuple):
    """By the name of each HyperNode."""

    node_counts: Counter[str]  # with the nodes of all the HyperNodes below it
    faults: dict[str, list[Fault]]


class HyperNodeTree:
    def __init__(self, hyper_nodes: Iterable[HyperNode]) -> None:
        stored = {each.metadata.name: each for each in hyper_nodes}
        self.tiers = read_tiers(stored.values())
        self._tier = {name: each.spec.tier for name, each in stored.items()}
        self._parents: dict[str, str] = {}
        self._members = NodeMembers()
        self._faults = defaultdict[str, list[Fault]](list)
        for name in sorted(stored, key=self._precedence):
            self._faults[name] += self._add(name, stored[name])
        self._name_a_cycle(stored)

    def read_node(self, stored: Node) -> feasible_nodes.Node:
        """With a label for each tier. Raises `BadField`."""
        node, domains = stored.read(), self.labels(stored.metadata)
        return replace(node, labels={**node.labels, **domains}) if domains else node

    def labels(self, node: Meta) -> Labels:
        """At each tier, the highest HyperNode that has the node and is of no higher tier."""
        if not self.tiers.levels:
            return {}
        by_tier, _ = self._locate(node)
        labels, domain = {}, f"({node.name})"  # below its first HyperNode, it is a domain alone
        for tier, level in zip(self.tiers.numbers[::-1], self.tiers.levels[::-1], strict=True):
            labels[level] = domain = by_tier.get(tier, domain)
        return labels

    def above(self, node: Meta) -> list[tuple[str, str]]:
        """The node's HyperNodes from the highest down, each after what its tier is called."""
        by_tier, _ = self._locate(node)
        tiers = enumerate(self.tiers.numbers, 1)
        return [(self.tiers.title(depth), by_tier[t]) for depth, t in tiers if t in by_tier]

    def survey(self, nodes: Iterable[Meta]) -> Survey:
        counts, missing = Counter[str](), dict(self._members.by_name)
        shared: dict[tuple[str, str], str] = {}  # one node for each pair of rivals
        for node in sorted(nodes, key=lambda each: each.name):
            by_tier, rivals = self._locate(node)
            counts.update(by_tier.values())
            missing.pop(node.name, None)
            if rivals:
                shared.setdefault(rivals, node.name)
        faults = {name: list(own) for name, own in self._faults.items()}
        for (winner, loser), name in shared.items():
            text = f"node {name} is also in {winner}, and counts only there; remove it from one"
            faults[loser].append(Fault("TwoParents", text))
        for name, listing in missing.items():
            for each in listing:
                faults[each].append(_missing(f"node {name}"))
        return Survey(counts, faults)

    def _locate(self, node: Meta) -> tuple[dict[int, str], tuple[str, str] | None]:
        """The node's HyperNode of each tier, and the first two of one tier that both claim it."""
        by_tier, rivals = dict[int, str](), None
        for listing in sorted(self._members.listing(node), key=self._precedence):
            for name in self._upwards(listing):
                if (winner := by_tier.setdefault(self._tier[name], name)) != name:
                    rivals = rivals or (winner, name)
                    break
        return by_tier, rivals

    def _precedence(self, name: str) -> tuple[int, str]:
        return self._tier[name], name

    def _upwards(self, name: str) -> Iterator[str]:
        """It ends, because a parent's tier is always higher than its child's."""
        while name:
            yield name
            name = self._parents.get(name, "")

    def _add(self, name: str, stored: HyperNode) -> Iterator[Fault]:
        if stored.unreadable:
            yield Fault("Invalid", f"it is malformed: {stored.unreadable}; correct that field")
        elif stored.spec.tier not in self.tiers.numbers:
            yield Fault("Invalid", f"only the lowest {MOST_TIERS} tiers are used; lower spec.tier")
        else:
            for index, member in enumerate(stored.spec.members):
                try:
                    if member.type == "Node":
                        self._members.add(name, member.selector)
                    else:
                        yield from self._add_child(name, member)
                except BadField as error:
                    yield Fault("Invalid", f"spec.members[{index}]: {error}")

    def _add_child(self, name: str, member: Member) -> Iterator[Fault]:
        if not member.selector.exact_match:
            raise BadField("only exactMatch selects a HyperNode; name each one")
        child = member.selector.exact_match.name
        if child not in self._tier:
            yield _missing(f"HyperNode {child}")
        elif self._tier[child] >= self._tier[name]:
            text = f"its member {child} has tier {self._tier[child]}, which is not below its own"
            yield Fault("TierNotBelow", f"{text}; correct a tier, or remove the member")
        elif (parent := self._parents.setdefault(child, name)) != name:
            text = f"HyperNode {child} is also in {parent}, and counts only there"
            yield Fault("TwoParents", f"{text}; remove it from one")

    def _name_a_cycle(self, stored: dict[str, HyperNode]) -> None:
        """The rule about tiers has broken every cycle already. This only tells of one."""
        children = {name: list(_children(stored[name])) for name in sorted(stored)}
        try:
            TopologicalSorter(children).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            text = f"its members form a cycle ({' -> '.join(cycle[:8])}); remove one of them"
            for name in cycle[1:]:
                self._faults[name].insert(0, Fault("Cycle", text))


def _children(stored: HyperNode) -> Iterator[str]:
    for member in stored.spec.members:
        if member.type == "HyperNode" and member.selector.exact_match:
            yield member.selector.exact_match.name


def _missing(member: str) -> Fault:
    return Fault(MISSING, f"its member, {member}, does not exist; add it, or remove the member")
