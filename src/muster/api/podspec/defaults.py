"""The cluster-wide facts without which a pod template cannot be read."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.defaults import LimitRange, PriorityClass, RuntimeClass
from muster.api.k8s.memo import per_text
from muster.api.k8s.pod import Template, parse_spec
from muster.api.k8s.quantity import parse_all
from muster.api.k8s.storage import ClaimNodes
from muster.api.kueue.queues import WorkloadPriorityClass
from muster.api.podspec import constraints as pod_constraints
from muster.api.podspec.requests import effective_requests, unstated
from muster.core.model.gang import Role
from muster.core.model.resources import Resources


class PodDefaults:
    """A snapshot. When any of its inputs changes, a new one is made."""

    def __init__(
        self,
        limit_ranges: Iterable[LimitRange] = (),
        runtime_classes: Iterable[RuntimeClass] = (),
        priority_classes: Iterable[PriorityClass] = (),
        workload_priorities: Iterable[WorkloadPriorityClass] = (),
        claim_homes: ClaimNodes | None = None,
        uncharged: tuple[str, ...] = (),
        cross_namespace_anti_affinity: tuple[str, ...] = (),
    ) -> None:
        self._claim_homes = claim_homes or {}
        priority_classes = list(priority_classes)
        defaults = [(c.value, c.metadata.name) for c in priority_classes if c.global_default]
        self.default_priority_class = min(defaults)[1] if defaults else ""
        self.default_priority = min(defaults)[0] if defaults else 0
        self.pod_priorities = {c.metadata.name: c for c in priority_classes}
        self.workload_priorities = {c.metadata.name: c for c in workload_priorities}
        self.uncharged = uncharged  # prefixes of the resources that need no quota
        self.cross_namespace_anti_affinity = (
            cross_namespace_anti_affinity  # namespaces whose anti-affinity may reach into others
        )
        self._runtime_classes = {c.metadata.name: c for c in runtime_classes}
        self._limit_ranges: dict[str, list[LimitRange]] = {}
        for limit_range in limit_ranges:
            self._limit_ranges.setdefault(limit_range.metadata.namespace, []).append(limit_range)
        self._remembered = per_text(self._read)

    def read(self, namespace: str, template: Template) -> Role:
        """One pod, as a role with no name. Raises `BadField` if the API server would refuse it."""
        spec, labels = template.pod_spec(), template.metadata.labels
        # Templates that differ only in what is not read, such as a command, share one reading.
        role = self._remembered(msgspec.json.encode(spec), namespace)
        constraints = pod_constraints.with_pod_affinity(role.constraints, spec, namespace, labels)
        return replace(role, constraints=constraints, labels=labels)

    def _read(self, raw_spec: bytes, namespace: str) -> Role:
        spec = parse_spec(raw_spec)
        runtime = self._runtime_classes.get(spec.runtime_class_name)
        if spec.runtime_class_name and runtime is None:
            raise missing("RuntimeClass", spec.runtime_class_name, "runtimeClassName")
        if spec.priority_class_name and spec.priority_class_name not in self.pod_priorities:
            raise missing("PriorityClass", spec.priority_class_name, "priorityClassName")
        overhead = parse_all(runtime.overhead.pod_fixed, "overhead") if runtime else None
        limit_ranges = self._limit_ranges.get(namespace, ())
        demand = effective_requests(spec, limit_ranges, overhead)
        priority_class = spec.priority_class_name or self.default_priority_class
        claims = (volume.persistent_volume_claim for volume in spec.volumes or ())
        homes = [self._claim_homes.get((namespace, claim.claim_name)) for claim in claims if claim]
        return Role(
            "",
            1,
            Resources({name: amount for name, amount in demand.requests.items() if amount}),
            pod_constraints.constraints_of(spec, (runtime or RuntimeClass()).scheduling, homes),
            quota_usage=pod_constraints.quota_usage_of(
                spec, demand, priority_class, unstated(spec, limit_ranges)
            ),
        )


def missing(kind: str, name: str, field: str) -> BadField:
    return BadField(f"{kind} {name!r} does not exist; create it, or change {field}")
