"""Pod affinity, anti-affinity and host ports: whom a pod must be near, and whom it must not."""

from muster.core.model.constraints import HostPort, Labels, PodTerm
from muster.core.placement.nodes import NodeIndex, NodeInfo, PodInfo

Domain = tuple[str, str]  # a node label, such as a zone or a host name


def spread_over(index: NodeIndex, role: PodInfo) -> set[str]:
    """The node labels of which no two of the role's pods may share a value."""
    ours = (role.namespace, index.namespaces.get(role.namespace, {}), role.labels)
    return {term.topology_key for term in role.constraints.anti_affinity if term.matches(*ours)}


class InterPodAffinity:
    """The rules for one role's pods, given who is on the floor."""

    def __init__(self, index: NodeIndex, wanted: PodInfo) -> None:
        self._index = index
        self._wanted = wanted
        near, apart = wanted.constraints.affinity, wanted.constraints.anti_affinity
        self._ports: dict[int, list[HostPort]] = {}
        for port in wanted.constraints.ports:
            self._ports.setdefault(port.number, []).append(port)
        self._forbidden: set[Domain] = set()
        self._matched: set[Domain] = set()
        for repeller in index.pods_with_anti_affinity:
            self._forbidden |= self._domains(
                repeller.node, self._matching(repeller.constraints.anti_affinity, wanted)
            )
        for node_info in index.by_name.values() if near or apart else ():
            for other in node_info.pods:
                self._forbidden |= self._domains(node_info.name, self._matching(apart, other))
                if near and len(self._matching(near, other)) == len(near):
                    self._matched |= self._domains(node_info.name, list(near))
        self._self_anti_affinity = self._matching(apart, wanted)
        # Pods that want to be near their own kind may be the first of it.
        self.is_first_pod = (
            bool(near) and not self._matched and len(self._matching(near, wanted)) == len(near)
        )
        index.affinity_in_use |= bool(near)

    def topology_of(self, labels: Labels) -> tuple[str | None, ...]:
        """Founding pods must all go to nodes for which this is the same."""
        return tuple(labels.get(term.topology_key) for term in self._wanted.constraints.affinity)

    def max_pods(self, node_info: NodeInfo, labels: Labels, room: int) -> int:
        """How many of the pods may go on a node that has room for so many."""
        constraints = self._wanted.constraints
        if self._forbidden and not self._forbidden.isdisjoint(labels.items()):
            return 0
        for term in constraints.affinity:
            value = labels.get(term.topology_key)
            if value is None or not (
                self.is_first_pod or (term.topology_key, value) in self._matched
            ):
                return 0
        if constraints.ports:
            taken = (port for other in node_info.pods for port in other.constraints.ports)
            return int(not any(a.clashes(b) for a in taken for b in self._ports.get(a.number, ())))
        return 1 if any(term.topology_key in labels for term in self._self_anti_affinity) else room

    def add_pod(self, node: str) -> set[Domain]:
        """Note that one of the pods goes there. Returns what `unsettle` takes to undo it."""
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
