"""Karpenter's NodePool. It gives the labels and taints of its nodes, and not their size."""

from msgspec import field

from muster.api.k8s.conditions import Condition, find_condition
from muster.api.k8s.meta import Model, Object
from muster.api.k8s.quantity import Quantity, parse_all
from muster.api.k8s.selectors import Taint
from muster.core.model import node_pools
from muster.core.model.constraints import Operator, Requirement, Selector

NAME = "Karpenter"
POOL_LABEL = "karpenter.sh/nodepool"
_OPERATORS = {each.value: each for each in Operator}  # Karpenter has more, which rule nothing out
_OF_EVERY_NODE = ("cpu", "memory", "nodes")


class _Requirement(Model):
    key: str
    operator: str
    values: tuple[str, ...] | None = None


class _NodeSpec(Model):
    requirements: tuple[_Requirement, ...] = ()
    taints: tuple[Taint, ...] = ()  # `startupTaints` go away, so no pod has to tolerate those


class _NodeMeta(Model):
    labels: dict[str, str] = field(default_factory=dict)


class _Template(Model):
    metadata: _NodeMeta = field(default_factory=_NodeMeta)
    spec: _NodeSpec = field(default_factory=_NodeSpec)


class _Spec(Model):
    template: _Template = field(default_factory=_Template)
    limits: dict[str, Quantity] | None = None
    replicas: int | None = None


class _Status(Model):
    resources: dict[str, Quantity] | None = None
    conditions: tuple[Condition, ...] = ()


class NodePool(Object):
    API_VERSION = "karpenter.sh/v1"
    KIND = "NodePool"
    PLURAL = "nodepools"
    NAMESPACED = False

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)

    def read(self) -> node_pools.NodePool:
        self.require_readable()
        meta, template = self.metadata, self.spec.template
        required = tuple(
            Requirement(each.key, _OPERATORS[each.operator], frozenset(each.values or ()))
            for each in template.spec.requirements
            if each.operator in _OPERATORS
        )
        used = parse_all(self.status.resources, "status.resources")
        room = parse_all(self.spec.limits, "spec.limits")
        left = {name: limit - used[name] for name, limit in room.items()}
        return node_pools.NodePool(
            NAME,
            meta.name,
            f"{meta.uid}/{meta.generation}",
            Selector.of(template.metadata.labels | {POOL_LABEL: meta.name}) & Selector(required),
            tuple(taint.read() for taint in template.spec.taints),
            left,
            self._obstacle(left),
        )

    def _obstacle(self, left: dict[str, int]) -> str:
        ready = find_condition(self.status.conditions, "Ready")
        if self.metadata.deleting or (ready and not ready.holds):
            return "not ready"
        if self.spec.replicas is not None:
            return "of a fixed size"
        spent = (r for r in sorted(left) if left[r] < 0 or (not left[r] and r in _OF_EVERY_NODE))
        return next((f"at its limit of {resource}" for resource in spent), "")
