"""Whether the assumed pods of a running gang are still on the right nodes.

A pod that ends leaves a vacancy: an assumed pod on its node, which the gang's next pod takes. That
node was chosen for the cluster as it was at admission.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from muster.core.placement.candidates import Choice, candidates
from muster.core.placement.foreign_pods import has_room_displacing
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_affinity import InterPodAffinity
from muster.core.placement.pod_info import PodInfo, group_alike
from muster.core.placement.pod_preemption import could_bind
from muster.core.placement.preferences import tiers_of
from muster.core.placement.topology_spread import spread_counts
from muster.core.placement.trial import Trial, selects


def ruled_out(index: NodeIndex, vacancies: Sequence[PodInfo]) -> list[PodInfo]:
    """Those of a gang's vacancies that an affinity, a spread or a host port now forbids.

    Those that fail `could_bind` are left out, and count as gone.
    """
    if not (index.pods_with_anti_affinity or any(v.constraints.depends_on_pods for v in vacancies)):
        return []
    viable = [pod for pod in vacancies if could_bind(index, pod)]
    with _without(index, vacancies):
        left = _left_over(index, viable)
        # With several rules, the pods may bind only in an order that takes a search to find.
        return [] if not left or has_room_displacing(index, viable) else left


def bears_on(index: NodeIndex, pod: PodInfo, vacancy: PodInfo) -> bool:
    """Whether the coming or going of a bound pod can change what `ruled_out` says."""
    ours, theirs = vacancy.constraints, pod.constraints
    return (
        bool(ours.ports and theirs.ports and pod.node == vacancy.node)
        or any(selects(index, [term], pod) for term in ours.required_terms())
        or any(selects(index, [term], vacancy) for term in theirs.anti_affinity)
    )


def tier(index: NodeIndex, pod: PodInfo, node: str) -> int:
    """How little the pod likes a node. The best are in tier 0."""
    return tiers_of(index.feasible(pod), pod).by_node.get(node, 0)


def has_better_node(index: NodeIndex, vacancy: PodInfo) -> bool:
    """Whether there is free room on a node that the pod prefers to its own."""
    if not (own := tier(index, vacancy, vacancy.node)):
        return False
    best = next(candidates(index, vacancy, Choice()), None)
    return best is not None and tier(index, vacancy, best[0].name) < own


@contextmanager
def _without(index: NodeIndex, pods: Sequence[PodInfo]) -> Iterator[None]:
    for pod in pods:
        index.charge(pod, -1)
    try:
        yield
    finally:
        for pod in pods:
            index.charge(pod, +1)


def _left_over(index: NodeIndex, pods: Iterable[PodInfo]) -> list[PodInfo]:
    """Put the pods on their nodes for as long as any is allowed there, and return the rest."""
    groups = group_alike(pods)
    trial = Trial(index)
    try:
        while sum(_place(trial, role, nodes) for role, nodes in groups if nodes):
            pass  # one role's pods may have opened the way for another's
    finally:
        trial.clear()
    return [role.on(node, n) for role, nodes in groups for node, n in nodes.items()]


def _place(trial: Trial, role: PodInfo, waiting: Counter[str]) -> int:
    """Move the pods that are allowed from `waiting` into the trial. Returns how many."""
    affinity, spreads = InterPodAffinity(trial, role), spread_counts(trial, role)
    placed = Counter[str]()

    def is_allowed(name: str) -> bool:
        node_info = trial.index.by_name[name]
        labels = node_info.node.labels if node_info.node else {}
        return (
            placed[name] < affinity.max_pods(node_info, labels, waiting[name])
            and affinity.attracts(labels)
            and all(spread.allows(name) for spread in spreads)
            and not (affinity.is_first_pod and placed)  # the first decides where the others may go
        )

    before = None
    while before != (before := placed.total()):
        for name in filter(is_allowed, waiting):
            placed[name] += 1
            affinity.add_pod(name)
            for spread in spreads:
                spread.add_pod(name)
    for name, count in placed.items():
        trial.place(role.on(name, count))
    waiting -= placed
    return placed.total()
