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


class NodeAffinity(Model):
    required: NodeSelector | None = msgspec.field(
        default=None, name="requiredDuringSchedulingIgnoredDuringExecution"
    )


class PodAffinityTerm(Model):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()

    def read(self, namespace: str, labels: Labels) -> PodTerm:
        """The term as it applies to a pod with this namespace and these labels."""
        from_own_labels = tuple(
            Requirement(key, operator, frozenset([labels[key]]))
            for operator, keys in (
                (Operator.IN, self.match_label_keys),
                (Operator.NOT_IN, self.mismatch_label_keys),
            )
            for key in keys
            if key in labels
        )
        nothing = Selector((Requirement("", Operator.IN),))
        selector = self.label_selector.read() if self.label_selector else nothing
        others = self.namespace_selector.read() if self.namespace_selector else None
        namespaces = self.namespaces or (() if others else (namespace,))
        return PodTerm(
            selector & Selector(from_own_labels), self.topology_key, frozenset(namespaces), others
        )


class PodAffinity(Model):
    required: tuple[PodAffinityTerm, ...] = msgspec.field(
        default=(), name="requiredDuringSchedulingIgnoredDuringExecution"
    )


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
