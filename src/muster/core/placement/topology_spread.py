"""Required topology spread, as kube-scheduler's filter plugin checks it for a pod with no pin.

A pod that is pinned to one node has, under the default `nodeAffinityPolicy`, that node as its only
domain. kube-scheduler then enforces nothing of the spread, so the plan alone must meet it.
"""

import sys
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from muster.core.model.constraints import NODE_NAME, Spread
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.trial import Trial, selects


class Domains(NamedTuple):
    """The nodes that a spread counts pods on. They need not be ones that could take a pod."""

    by_node: Mapping[str, str]
    number: int

    def minimum(self, counts: Counter[str], spread: Spread) -> int:
        """The global minimum. With fewer domains than `minDomains`, it stays at zero."""
        needed = max(self.number, spread.min_domains, 1)
        return min(counts.values()) if len(counts) >= needed else 0


def domains_of(index: NodeIndex, role: PodInfo, spread: Spread) -> Domains:
    keys = frozenset(each.term.topology_key for each in role.constraints.spread)
    key, terms = spread.term.topology_key, spread.node_terms

    def is_eligible(node: Node) -> bool:
        if not keys <= node.labels.keys() or (
            spread.honors_taints and role.untolerated_taint(node)
        ):
            return False
        return terms is None or (
            role.node_labels.items() <= node.labels.items()
            and any(term.matches(node.labels) for term in terms)
        )

    def build() -> Domains:
        nodes = ((name, each.node) for name, each in index.by_name.items())
        by_node = {name: node.labels[key] for name, node in nodes if node and is_eligible(node)}
        return Domains(by_node, len(set(by_node.values())))

    return index.feasible(role).table((Domains, key, keys, terms, spread.honors_taints), build)


def is_counted(index: NodeIndex, spread: Spread, pod: PodInfo) -> bool:
    """kube-scheduler counts no pod for an empty selector, and none that is terminating."""
    counts_any = bool(spread.term.selector.requirements)
    return counts_any and not pod.terminating and selects(index, [spread.term], pod)


class SpreadCounts:
    """One constraint of one role, and how many of the pods that it selects each domain has."""

    def __init__(self, trial: Trial, role: PodInfo, spread: Spread) -> None:
        trial.index.affinity_in_use = True
        self.spread = spread
        self.key = spread.term.topology_key
        self.domains = domains_of(trial.index, role, spread)
        self.counts_itself = is_counted(trial.index, spread, role)
        self.counts = Counter[str]()
        for pod in trial.selected((spread.term,)) if spread.term.selector.requirements else ():
            if pod.node in self.domains.by_node and not pod.terminating:
                self.counts[self.domains.by_node[pod.node]] += pod.count
        self._minimum = self.domains.minimum(self.counts, self.spread)
        self._domains_with = Counter(self.counts.values())  # by number of pods
        self._domains_with[0] = self.domains.number - len(self.counts)

    def allows(self, node: str) -> bool:
        if (domain := self.domains.by_node.get(node)) is None:
            return False
        return self.counts[domain] + self.counts_itself - self._minimum <= self.spread.max_skew

    def room_on(self, node: str) -> int:
        """How many pods that it counts could go there, if no other domain got any."""
        if (domain := self.domains.by_node.get(node)) is None:
            return 0
        return max(self._minimum + self.spread.max_skew - self.counts[domain], 0)

    def add_pod(self, node: str) -> None:
        if self.counts_itself:
            domain = self.domains.by_node[node]
            self._domains_with[self.counts[domain]] -= 1
            self.counts[domain] += 1
            self._domains_with[self.counts[domain]] += 1
            if not self._domains_with[self._minimum]:
                self._minimum = self.domains.minimum(self.counts, self.spread)


def spread_counts(trial: Trial, role: PodInfo) -> list[SpreadCounts]:
    return [SpreadCounts(trial, role, each) for each in role.constraints.spread]


def as_pinned(role: PodInfo) -> PodInfo:
    """The role, with what kube-scheduler requires of its pods besides once they are pinned.

    One node is fewer than any `minDomains` above 1, so it may hold no more than `maxSkew` pods.
    """
    per_node = tuple(
        replace(each, term=replace(each.term, topology_key=NODE_NAME), min_domains=sys.maxsize)
        for each in role.constraints.spread
        if each.min_domains > 1 and each.node_terms is not None
    )
    if not per_node:
        return role
    constraints = replace(role.constraints, spread=role.constraints.spread + per_node)
    return replace(role, constraints=constraints)
