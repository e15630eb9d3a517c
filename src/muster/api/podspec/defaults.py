"""Reading a pod as a role, with the cluster's priority classes."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.defaults import PriorityClass
from muster.api.k8s.memo import per_text
from muster.api.k8s.pod import PodSpec, parse_spec
from muster.api.kueue.grants import Grant, priority_grant
from muster.api.kueue.queues import WorkloadPriorityClass
from muster.api.podspec import constraints as pod_constraints
from muster.api.podspec.requests import requests_of_pod
from muster.core.model.constraints import Labels
from muster.core.model.gang import PodPriority, Role
from muster.core.model.resources import Resources


class PodDefaults:
    """A snapshot of the objects that affect pods. A new one is made when any of them changes."""

    def __init__(
        self,
        priority_classes: Iterable[PriorityClass] = (),
        workload_priorities: Iterable[WorkloadPriorityClass] = (),
        uncharged: tuple[str, ...] = (),
        cross_namespace_anti_affinity: tuple[str, ...] = (),
    ) -> None:
        priority_classes = list(priority_classes)
        defaults = [(c.value, c.metadata.name) for c in priority_classes if c.global_default]
        self.default_priority_class = min(defaults)[1] if defaults else ""
        self.default_priority = min(defaults)[0] if defaults else 0
        self.pod_priorities = {c.metadata.name: c for c in priority_classes}
        self.workload_priorities = {c.metadata.name: c for c in workload_priorities}
        self.uncharged = uncharged  # prefixes of the resources that need no quota
        # The namespaces whose pods may have anti-affinity to pods of other namespaces.
        self.cross_namespace_anti_affinity = cross_namespace_anti_affinity
        self._cached_read = per_text(self._read)

    def read(self, namespace: str, spec: PodSpec, labels: Labels) -> Role:
        """A pod as an unnamed role of one."""
        role = self._cached_read(msgspec.json.encode(spec), namespace)
        constraints = pod_constraints.with_pod_affinity(role.constraints, spec, namespace, labels)
        return replace(role, constraints=constraints, labels=labels)

    def _read(self, raw_spec: bytes, namespace: str) -> Role:
        spec = parse_spec(raw_spec)
        resources = requests_of_pod(spec)
        return Role(
            "",
            1,
            Resources({name: amount for name, amount in resources.requests.items() if amount}),
            pod_constraints.constraints_of(spec),
            quota_usage=pod_constraints.quota_usage_of(spec, resources),
            priority=self.pod_priority(spec, namespace),
        )

    def pod_priority(self, spec: PodSpec, namespace: str) -> PodPriority:
        """Against other namespaces, a class counts for more than the default only if granted."""
        found = self.pod_priorities.get(spec.priority_class_name or self.default_priority_class)
        found = found or PriorityClass()
        value = found.value if spec.priority is None else spec.priority
        in_full = priority_grant(found.metadata, namespace) is Grant.EVERYWHERE
        granted = value if in_full else min(value, self.default_priority)
        policy = spec.preemption_policy or found.preemption_policy
        return PodPriority(value, granted, preempts=policy != "Never")


def missing(kind: str, name: str, field: str) -> BadField:
    return BadField(f"{kind} {name!r} does not exist; create it, or change {field}")
