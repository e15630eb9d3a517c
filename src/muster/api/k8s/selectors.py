"""Label selectors, node affinity, taints and tolerations, as Kubernetes spells them."""

from typing import Literal

import msgspec

from muster.api.k8s.meta import Model
from muster.core.model import constraints
from muster.core.model.constraints import (
    NODE_NAME,
    Labels,
    Operator,
    PodTerm,
    Requirement,
    Selector,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Expression(Model):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] | None = None

    def read(self, key: str = "") -> Requirement:
        return Requirement(key or self.key, Operator(self.operator), frozenset(self.values or ()))


class LabelSelector(Model):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[Expression, ...] | None = None

    def read(self) -> Selector:
        expressions = tuple(expression.read() for expression in self.match_expressions or ())
        return Selector.of(self.match_labels or {}) & Selector(expressions)


class NodeSelectorTerm(Model):
    match_expressions: tuple[Expression, ...] = ()
    match_fields: tuple[Expression, ...] = ()

    def read(self) -> Selector:
        by_label = [expression.read() for expression in self.match_expressions]
        return Selector((*by_label, *(field.read(NODE_NAME) for field in self.match_fields)))


class NodeSelector(Model):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class PreferredNodes(Model):
    weight: int = 1
    preference: NodeSelectorTerm | None = None


class NodeAffinity(Model):
    required: NodeSelector | None = msgspec.field(default=None, name=REQUIRED)
    preferred: tuple[PreferredNodes, ...] = msgspec.field(default=(), name=PREFERRED)


class PodAffinityTerm(Model):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def read(self, namespace: str, labels: Labels) -> PodTerm:
        """The term as it applies to a pod with this namespace and these labels."""
        own_keys = (
            *((key, Operator.IN) for key in self.match_label_keys),
            *((key, Operator.NOT_IN) for key in self.mismatch_label_keys),
        )
        nothing = Selector((Requirement("", Operator.IN),))
        selector = self.label_selector.read() if self.label_selector else nothing
        others = self.namespace_selector.read() if self.namespace_selector else None
        namespaces = self.namespaces or (() if others else (namespace,))
        term = PodTerm(selector, self.topology_key, frozenset(namespaces), others, own_keys)
        return term.for_pod(labels) if own_keys else term


class PreferredPods(Model):
    pod_affinity_term: PodAffinityTerm
    weight: int = 1


class PodAffinity(Model):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(default=(), name=REQUIRED)
    preferred: tuple[PreferredPods, ...] = msgspec.field(default=(), name=PREFERRED)

    @property
    def terms(self) -> tuple[PodAffinityTerm, ...]:
        return self.required + tuple(each.pod_affinity_term for each in self.preferred)


class Affinity(Model):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


def node_terms(node_selector: dict[str, str], affinity: Affinity | None) -> tuple[Selector, ...]:
    always = Selector.of(node_selector)
    required = affinity and affinity.node_affinity and affinity.node_affinity.required
    if not required:
        return (always,)
    terms = (term.read() for term in required.node_selector_terms)
    # An empty term matches no node.
    return tuple(always & term for term in terms if term.requirements)


class Taint(Model):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""

    def read(self) -> constraints.Taint:
        return constraints.Taint(self.key, self.value, self.effect)


class Toleration(Model):
    RULES = (
        (
            "has(self.key) && self.key != '' || has(self.operator) && self.operator == 'Exists'",
            "a toleration without a key needs operator: Exists",
        ),
        (
            "!has(self.value) || self.value == '' || !has(self.operator)"
            " || self.operator != 'Exists'",
            "a toleration with operator: Exists takes no value",
        ),
        (
            "!has(self.tolerationSeconds) || has(self.effect) && self.effect == 'NoExecute'",
            "tolerationSeconds needs effect: NoExecute",
        ),
    )

    key: str = ""
    operator: Literal["", "Equal", "Exists"] = ""
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    def read(self) -> constraints.Toleration:
        value = None if self.operator == "Exists" else self.value
        return constraints.Toleration(self.key, value, self.effect, self.toleration_seconds)

    @classmethod
    def render(cls, toleration: constraints.Toleration) -> "Toleration":
        return msgspec.convert(
            {
                "key": toleration.key,
                "operator": "Exists" if toleration.value is None else "Equal",
                "value": toleration.value or "",
                "effect": toleration.effect,
                "tolerationSeconds": toleration.seconds,
            },
            cls,
        )
