"""Pod affinity, anti-affinity and host ports, as kube-scheduler's filter plugins check them."""

from muster.core.model.constraints import HostPort, Labels, PodTerm
from muster.core.placement.nodes import NodeIndex, NodeInfo, PodInfo

Domain = tuple[str, str]  # a node label, such as a zone or a host name


def spread_over(index: NodeIndex, role: PodInfo) -> set[str]:
    """The node labels of which no two of the role's pods may share a value."""
    ours = (role.namespace, index.namespaces.get(role.namespace, {}), role.labels)
    return {term.topology_key for term in role.constraints.anti_affinity if term.matches(*ours)}


class InterPodAffinity:
    """The constraints on one role's pods, given the pods that are on the nodes."""

    def __init__(self, index: NodeIndex, wanted: PodInfo) -> None:
        self._index = index
        self._wanted = wanted
        affinity, anti_affinity = wanted.constraints.affinity, wanted.constraints.anti_affinity
        self._ports: dict[int, list[HostPort]] = {}
        for port in wanted.constraints.ports:
            self._ports.setdefault(port.number, []).append(port)
        self._forbidden: set[Domain] = set()
        self._matched: set[Domain] = set()
        for other in index.pods_with_anti_affinity:
            terms = self._matching(other.constraints.anti_affinity, wanted)
            self._forbidden |= self._domains(other.node, terms)
        for node_info in index.by_name.values() if affinity or anti_affinity else ():
            for other in node_info.pods:
                self._forbidden |= self._domains(
                    node_info.name, self._matching(anti_affinity, other)
                )
                if affinity and len(self._matching(affinity, other)) == len(affinity):
                    self._matched |= self._domains(node_info.name, list(affinity))
        self._self_anti_affinity = self._matching(anti_affinity, wanted)
        # As in kube-scheduler, a pod that matches its own affinity may be the first of its group.
        self.is_first_pod = (
            bool(affinity)
            and not self._matched
            and len(self._matching(affinity, wanted)) == len(affinity)
        )
        index.affinity_in_use |= bool(affinity)

    def topology_of(self, labels: Labels) -> tuple[str | None, ...]:
        """If `is_first_pod`, all pods must go to nodes for which this is the same."""
        return tuple(labels.get(term.topology_key) for term in self._wanted.constraints.affinity)

    def max_pods(self, node_info: NodeInfo, labels: Labels, room: int) -> int:
        """How many of the pods may go on a node that has room for so many."""
        constraints = self._wanted.constraints
        if self._forbidden and not self._forbidden.isdisjoint(labels.items()):
            return 0
        for term in constraints.affinity:
            value = labels.get(term.topology_key)
            matched = self.is_first_pod or (term.topology_key, value) in self._matched
            if value is None or not matched:
                return 0
        if constraints.ports:
            taken = (port for other in node_info.pods for port in other.constraints.ports)
            return int(not any(a.clashes(b) for a in taken for b in self._ports.get(a.number, ())))
        return 1 if any(term.topology_key in labels for term in self._self_anti_affinity) else room

    def add_pod(self, node: str) -> set[Domain]:
        """Record that one of the pods goes to this node. Returns the argument for `undo`."""
        domains = self._domains(node, self._self_anti_affinity) - self._forbidden
        self._forbidden |= domains
        return domains

    def undo(self, domains: set[Domain]) -> None:
        self._forbidden -= domains

    def _matching(self, terms: tuple[PodTerm, ...], pod: PodInfo) -> list[PodTerm]:
        namespace_labels = self._index.namespaces.get(pod.namespace, {})
        return [term for term in terms if term.matches(pod.namespace, namespace_labels, pod.labels)]

    def _domains(self, node_name: str, terms: list[PodTerm]) -> set[Domain]:
        node = self._index.by_name[node_name].node
        keys = {term.topology_key for term in terms}
        return {(key, node.labels[key]) for key in keys if node and key in node.labels}
