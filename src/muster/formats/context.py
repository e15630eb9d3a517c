"""The cluster-wide facts without which a pod template cannot be read."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from muster.core.amounts import Amounts
from muster.core.constraints import Constraints
from muster.formats.cluster import LimitRange, PriorityClass, RuntimeClass
from muster.formats.objects import BadField
from muster.formats.pod import Template, parse_spec
from muster.formats.quantity import parse_all
from muster.formats.requests import pod_demand
from muster.formats.selectors import node_choices


class Context:
    """A snapshot. When any of its inputs changes, a new one is made."""

    def __init__(
        self,
        limit_ranges: Iterable[LimitRange] = (),
        runtime_classes: Iterable[RuntimeClass] = (),
        priority_classes: Iterable[PriorityClass] = (),
        workload_priorities: Mapping[str, int] | None = None,
        uncharged: tuple[str, ...] = (),
    ) -> None:
        """`uncharged` are the prefixes of resources that need no quota."""
        priority_classes = list(priority_classes)
        defaults = [(c.value, c.metadata.name) for c in priority_classes if c.global_default]
        self.default_priority_class = min(defaults)[1] if defaults else ""
        self.pod_priorities = {c.metadata.name: c.value for c in priority_classes}
        self.workload_priorities = workload_priorities or {}
        self._runtime_classes = {c.metadata.name: c for c in runtime_classes}
        self._limit_ranges: dict[str, list[LimitRange]] = {}
        for limit_range in limit_ranges:
            self._limit_ranges.setdefault(limit_range.metadata.namespace, []).append(limit_range)
        self._uncharged = uncharged
        self._remembered = lru_cache(maxsize=1024)(self._read)

    def read(self, namespace: str, template: Template) -> tuple[Amounts, Constraints]:
        """What each pod needs. Raises `BadField` if the API server would not create it."""
        return self._remembered(namespace, bytes(template.spec))

    def _read(self, namespace: str, raw_spec: bytes) -> tuple[Amounts, Constraints]:
        spec = parse_spec(raw_spec)
        runtime = self._runtime_classes.get(spec.runtime_class_name)
        if spec.runtime_class_name and runtime is None:
            raise missing("RuntimeClass", spec.runtime_class_name, "runtimeClassName")
        if spec.priority_class_name and spec.priority_class_name not in self.pod_priorities:
            raise missing("PriorityClass", spec.priority_class_name, "priorityClassName")
        overhead = parse_all(runtime.overhead.pod_fixed, "overhead") if runtime else None
        requests = pod_demand(spec, self._limit_ranges.get(namespace, ()), overhead).requests
        scheduling = (runtime or RuntimeClass()).scheduling
        selector = (spec.node_selector or {}) | (scheduling.node_selector or {})
        return (
            Amounts({r: n for r, n in requests.items() if n and not r.startswith(self._uncharged)}),
            Constraints(
                node_choices(selector, spec.affinity),
                tuple(each.read() for each in spec.tolerations + scheduling.tolerations),
            ),
        )


def missing(kind: str, name: str, field: str) -> BadField:
    return BadField(f"{kind} {name!r} does not exist; create it, or change {field}")
