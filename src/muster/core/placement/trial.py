"""A trial placement: some of a gang's pods, charged to the node index until the trial ends."""

from collections.abc import Iterable, Iterator
from itertools import chain

from muster.core.model.constraints import PodTerm
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo

Domain = tuple[str, str]  # a node label, such as a zone or a host name
Terms = tuple[PodTerm, ...]


def selects(index: NodeIndex, terms: Iterable[PodTerm], pod: PodInfo) -> bool:
    """Whether all of these terms select the pod."""
    namespace_labels = index.namespaces.get(pod.namespace, {})
    return all(term.matches(pod.namespace, namespace_labels, pod.labels) for term in terms)


class Trial:
    """`clear` must be called last. What it learns of others' pods is worked out only once."""

    def __init__(self, index: NodeIndex) -> None:
        self.index = index
        self.placed: dict[PodInfo, None] = {}
        self._alike: dict[frozenset[str], list[list[PodInfo]]] = {}
        self._selected: dict[Terms, list[PodInfo]] = {}
        self._repelled: dict[PodInfo, set[Domain]] = {}

    def place(self, pod: PodInfo) -> None:
        self.index.charge(pod)
        self.placed[pod] = None

    def undo(self) -> None:
        self.index.charge(self.placed.popitem()[0], -1)

    def clear(self) -> None:
        for pod in self.placed:
            self.index.charge(pod, -1)
        self.placed.clear()

    def domains(self, node_name: str, terms: Iterable[PodTerm]) -> set[Domain]:
        """The node's domain under each of these terms, where it has one."""
        node = self.index.by_name[node_name].node
        keys = (term.topology_key for term in terms)
        return {(key, node.labels[key]) for key in keys if node and key in node.labels}

    def selected(self, terms: Terms) -> Iterator[PodInfo]:
        """The pods on the nodes that all of these terms select."""
        ours = (pod for pod in self.placed if selects(self.index, terms, pod))
        return chain(self.others_selected(terms), ours)

    def others_selected(self, terms: Terms) -> list[PodInfo]:
        if terms not in self._selected:
            keys = frozenset(key for term in terms for key in term.label_keys)
            matching = (
                pods for pods in self._alike_in(keys) if selects(self.index, terms, pods[0])
            )
            self._selected[terms] = list(chain.from_iterable(matching))
        return self._selected[terms]

    def repelled(self, role: PodInfo) -> set[Domain]:
        """The domains that the anti-affinity of the pods on the nodes closes to the role."""
        if not self.index.pods_with_anti_affinity:
            return set()
        if role not in self._repelled:
            others = (pod for pod in self.index.pods_with_anti_affinity if pod not in self.placed)
            self._repelled[role] = self._closed_by(others, role)
        return self._repelled[role] | self._closed_by(self.placed, role)

    def _closed_by(self, pods: Iterable[PodInfo], role: PodInfo) -> set[Domain]:
        namespace_labels = self.index.namespaces.get(role.namespace, {})
        return {
            domain
            for pod in pods
            for term in pod.constraints.anti_affinity
            if term.matches(role.namespace, namespace_labels, role.labels)
            for domain in self.domains(pod.node, [term])
        }

    def _alike_in(self, keys: frozenset[str]) -> list[list[PodInfo]]:
        """Others' pods, in groups that a term which reads only these labels cannot tell apart."""
        if keys not in self._alike:
            groups: dict[tuple[str | None, ...], list[PodInfo]] = {}
            for node_info in self.index.by_name.values():
                for pod in node_info.pods:
                    if pod not in self.placed:
                        key = (pod.namespace, *map(pod.labels.get, keys))
                        groups.setdefault(key, []).append(pod)
            self._alike[keys] = list(groups.values())
        return self._alike[keys]
