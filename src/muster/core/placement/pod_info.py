"""A pod as placement sees it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.admission import Assignment
from muster.core.model.constraints import (
    Constraints,
    Labels,
    Selector,
    Taint,
    Toleration,
    untolerated_taint,
)
from muster.core.model.device_selector import DeviceId
from muster.core.model.devices import resource_for
from muster.core.model.gang import Gang, PodPriority, QuotaUsage, Role
from muster.core.model.resources import ONE, PODS, Resources
from muster.core.placement.feasible_nodes import Node

NodeCounts = Mapping[str, Mapping[str, int]]  # by role, then by node


@lru_cache(maxsize=4096)
def requests_of(requests: Resources, pods: int) -> Resources:
    return (requests + {PODS: ONE}) * pods


@lru_cache(maxsize=4096)
def _with_one(requests: Resources, resource: str) -> Resources:
    return requests + {resource: ONE}


class PodInfo(Struct, frozen=True, eq=False):
    """One real pod, or `count` assumed pods of one role."""

    namespace: str
    requests: Resources  # of one pod
    node: str = ""
    labels: Labels = {}
    constraints: Constraints = Constraints()
    quota_usage: QuotaUsage = QuotaUsage()
    job: str = ""
    role: str = ""
    count: int = 1
    assumed: bool = False
    # What an assumed pod's flavors add to it:
    node_labels: Labels = {}
    tolerations: tuple[Toleration, ...] = ()

    priority: PodPriority = PodPriority()
    foreign: bool = False  # it belongs to no admitted job
    of_node: bool = False  # it is a DaemonSet's pod, or a static pod
    terminating: bool = False
    devices: frozenset[DeviceId] = frozenset()  # those that are allocated to a bound pod

    @classmethod
    def for_role(
        cls, gang: Gang, role: Role, assignment: Assignment, node: str, count: int
    ) -> "PodInfo":
        return cls(
            namespace=gang.namespace,
            requests=role.requests,
            node=node,
            labels={**role.labels, **update.labels}
            if (update := assignment.update)
            else role.labels,
            constraints=role.constraints,
            quota_usage=role.quota_usage,
            job=gang.job,
            role=role.name,
            count=count,
            assumed=True,
            node_labels=assignment.node_labels,
            tolerations=assignment.tolerations,
            priority=gang.pod_priority(role),
        )

    def on(self, node: str, count: int) -> "PodInfo":
        return replace(self, node=node, count=count)

    def narrowed(self, selector: Selector) -> "PodInfo":
        """The same, for only those nodes that match."""
        terms = tuple(term & selector for term in self.constraints.node_terms)
        return replace(self, constraints=replace(self.constraints, node_terms=terms))

    def without_claims(self) -> "PodInfo":
        return replace(self, constraints=replace(self.constraints, devices=()))

    @property
    def per_pod(self) -> Resources:
        if claims := self.constraints.devices:
            return _with_one(requests_of(self.requests, 1), resource_for(claims))
        return requests_of(self.requests, 1)

    @property
    def filter_key(self) -> Hashable:
        """All that decides which nodes would do, if they were empty."""
        rules, labels = self.constraints, tuple(self.node_labels.items())
        return rules.node_terms, rules.tolerations, labels, self.tolerations

    def untolerated_taint(self, node: Node) -> Taint | None:
        return untolerated_taint(node.taints, self.constraints.tolerations + self.tolerations)

    def accepts(self, node: Node) -> bool:
        return (
            self.node_labels.items() <= node.labels.items()
            and any(choice.matches(node.labels) for choice in self.constraints.node_terms)
            and not self.untolerated_taint(node)
        )


def group_alike(pods: Iterable[PodInfo]) -> list[tuple[PodInfo, Counter[str]]]:
    """One pod of each group that no rule can tell apart, with the group's count on each node."""
    groups: dict[Hashable, tuple[PodInfo, Counter[str]]] = {}
    for pod in pods:
        key = (pod.role, pod.constraints, *pod.labels.items())
        groups.setdefault(key, (pod, Counter()))[1][pod.node] += pod.count
    return list(groups.values())


def by_role(pods: Iterable[PodInfo]) -> NodeCounts:
    counts: dict[str, Counter[str]] = {}
    for pod in pods:
        counts.setdefault(pod.role, Counter())[pod.node] += pod.count
    return counts
