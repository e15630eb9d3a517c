"""What a pod prefers: first some nodes to others, then to be near some pods or away from them."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from muster.core.model.constraints import SOFT_TAINT, Labels, PodTerm
from muster.core.placement.feasible_nodes import FeasibleNodes, Node
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.trial import Trial, selects


class Tiers(NamedTuple):
    """How much a role likes each node. Tier 0 is the best, and is left out of `by_node`."""

    by_node: Mapping[str, int]
    number: int


NO_TIERS = Tiers({}, 1)


def tiers_of(feasible: FeasibleNodes, role: PodInfo) -> Tiers:
    """A PreferNoSchedule taint outweighs preferred node affinity, as it does in kube-scheduler."""
    preferred = role.constraints.preferred_nodes
    if not (preferred or feasible.soft_tainted):
        return NO_TIERS
    tolerations = role.constraints.tolerations + role.tolerations

    def dislike(node: Node) -> tuple[int, int]:
        taints = (taint for taint in node.taints if taint.effect == SOFT_TAINT)
        untolerated = sum(not any(t.tolerates(taint) for t in tolerations) for taint in taints)
        return untolerated, -sum(weight for term, weight in preferred if term.matches(node.labels))

    def build() -> Tiers:
        dislikes = {name: dislike(node) for name, node in feasible.matching.items()}
        tiers = {each: tier for tier, each in enumerate(sorted(set(dislikes.values())))}
        return Tiers({name: tiers[d] for name, d in dislikes.items() if tiers[d]}, len(tiers))

    return feasible.table((Tiers, preferred), build)


class PreferredPods:
    """One preferred term of one role, and how many of the pods that it selects each domain has."""

    def __init__(self, trial: Trial, role: PodInfo, term: PodTerm, weight: int) -> None:
        self.key = term.topology_key
        self.counts = Counter[str]()
        self._weight = weight
        self._counts_itself = selects(trial.index, [term], role)
        for pod in trial.selected((term,)):
            for _, domain in trial.domains(pod.node, [term]):
                self.counts[domain] += pod.count

    def score(self, labels: Labels) -> int:
        return self._weight * self.counts[labels[self.key]] if self.key in labels else 0

    def add_pod(self, labels: Labels) -> None:
        if self._counts_itself and self.key in labels:
            self.counts[labels[self.key]] += 1
