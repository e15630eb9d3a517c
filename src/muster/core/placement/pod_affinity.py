"""Pod affinity, anti-affinity and host ports, as kube-scheduler's filter plugins check them."""

from collections.abc import Iterable

from muster.core.model.constraints import HOSTNAME, HostPort, Labels
from muster.core.placement.nodes import NodeIndex, NodeInfo
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.trial import Domain, Terms, Trial, selects


def spread_over(index: NodeIndex, role: PodInfo) -> set[str]:
    """The node labels of which no two of the role's pods may share a value."""
    terms = role.constraints.anti_affinity
    return {term.topology_key for term in terms if selects(index, [term], role)}


def exclude_each_other(index: NodeIndex, a: PodInfo, b: PodInfo) -> bool:
    """Whether a pod of one role cannot share a host with a pod of the other."""
    return any(x.clashes(y) for x in a.constraints.ports for y in b.constraints.ports) or any(
        term.topology_key == HOSTNAME and selects(index, [term], other)
        for role, other in ((a, b), (b, a))
        for term in role.constraints.anti_affinity
    )


class InterPodAffinity:
    """The constraints on one role's pods, given the pods that are on the nodes."""

    def __init__(self, trial: Trial, role: PodInfo) -> None:
        self._trial = trial
        self._affinity = affinity = role.constraints.affinity
        self._ports: dict[int, list[HostPort]] = {}
        for port in role.constraints.ports:
            self._ports.setdefault(port.number, []).append(port)
        self._forbidden = trial.repelled(role)
        self._self_anti_affinity = []
        for term in role.constraints.anti_affinity:
            self._forbidden |= _domains_of(trial, trial.selected((term,)), (term,))
            if selects(trial.index, [term], role):
                self._self_anti_affinity.append(term)
        self.matched = set[Domain]()  # the domains with a pod that its affinity selects
        self.is_first_pod = False
        if affinity:
            trial.index.affinity_in_use = True
            self.matched = _domains_of(trial, trial.selected(affinity), affinity)
            # As in kube-scheduler, a pod that its own affinity selects may be the first of a group.
            self.is_first_pod = not self.matched and selects(trial.index, affinity, role)

    def topology_of(self, labels: Labels) -> tuple[str | None, ...]:
        """If `is_first_pod`, all pods must go to nodes for which this is the same."""
        return tuple(labels.get(term.topology_key) for term in self._affinity)

    def attracts(self, labels: Labels) -> bool:
        """Whether a node meets the role's affinity. More pods elsewhere could change that."""
        for term in self._affinity:
            value = labels.get(term.topology_key)
            matched = self.is_first_pod or (term.topology_key, value) in self.matched
            if value is None or not matched:
                return False
        return True

    def max_pods(self, node_info: NodeInfo, labels: Labels, room: int) -> int:
        """How many of the pods its anti-affinity and ports allow on a node with so much room."""
        if self._forbidden and not self._forbidden.isdisjoint(labels.items()):
            return 0
        if self._ports:
            taken = (port for other in node_info.pods for port in other.constraints.ports)
            clash = any(a.clashes(b) for a in taken for b in self._ports.get(a.number, ()))
            return 0 if clash else min(room, 1)
        if self._self_anti_affinity and self._trial.domains(
            node_info.name, self._self_anti_affinity
        ):
            return min(room, 1)
        return room

    def add_pod(self, node: str) -> set[Domain]:
        """Record that one of the pods goes to this node. Returns the argument for `undo`."""
        domains = self._trial.domains(node, self._self_anti_affinity) - self._forbidden
        self._forbidden |= domains
        return domains

    def undo(self, domains: set[Domain]) -> None:
        self._forbidden -= domains


def binds_in_any_order(trial: Trial) -> bool:
    """Whether each placed pod's affinity comes to be met, whichever pods are bound first.

    A pod that would be the first of its group loses that right if another member is bound before
    it, in another domain.
    """
    leads: dict[tuple[Terms, frozenset[Domain]], bool] = {}

    def is_sure_to_lead(pod: PodInfo) -> bool:
        terms = pod.constraints.affinity
        home = frozenset(trial.domains(pod.node, terms))
        if (terms, home) not in leads:
            members = (each for each in trial.placed if selects(trial.index, terms, each))
            at_home = {m: found == home for m in members if (found := trial.domains(m.node, terms))}
            away = {each for each, is_home in at_home.items() if not is_home}
            others = [each for each in trial.placed if not at_home.get(each)]
            before = _bindable(trial, others, _may_lead(trial, others)) if away else ()
            leads[terms, home] = away.isdisjoint(before)
        return leads[terms, home]

    first = list(filter(is_sure_to_lead, _may_lead(trial, trial.placed)))
    return len(_bindable(trial, trial.placed, first)) == len(trial.placed)


def _may_lead(trial: Trial, pods: Iterable[PodInfo]) -> list[PodInfo]:
    """The pods that could be the first of their group."""
    return [
        pod
        for pod in pods
        if (terms := pod.constraints.affinity)
        and selects(trial.index, terms, pod)
        and not any(trial.domains(other.node, terms) for other in trial.others_selected(terms))
    ]


def _bindable(trial: Trial, pods: Iterable[PodInfo], first: Iterable[PodInfo]) -> set[PodInfo]:
    """Those of the pods that can be bound, one after another, if `first` need no other pod."""
    waiting = set(pods)
    reached = {
        terms: _domains_of(trial, trial.others_selected(terms), terms)
        for terms in {pod.constraints.affinity for pod in waiting} - {()}
    }
    bound, ready = set[PodInfo](), set(first)
    while True:
        for pod in waiting:
            terms = pod.constraints.affinity
            if not terms or trial.domains(pod.node, terms) <= reached[terms]:
                ready.add(pod)
        if not ready:
            return bound
        for terms, domains in reached.items():
            members = (pod for pod in ready if selects(trial.index, terms, pod))
            domains |= _domains_of(trial, members, terms)
        bound, waiting, ready = bound | ready, waiting - ready, set()


def _domains_of(trial: Trial, pods: Iterable[PodInfo], terms: Terms) -> set[Domain]:
    nodes = {pod.node for pod in pods}
    return {domain for node in nodes for domain in trial.domains(node, terms)}
