"""Label selectors, node affinity, taints and tolerations, as Kubernetes spells them."""

from typing import Literal

import msgspec

from muster.core import constraints
from muster.core.constraints import Operator, Requirement, Selector
from muster.formats.objects import Model

# Stands for a node's `metadata.name` among its labels. No real label can be spelled so.
NODE_NAME = "(name)"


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


class Affinity(Model):
    node_affinity: NodeAffinity | None = None


def node_choices(node_selector: dict[str, str], affinity: Affinity | None) -> tuple[Selector, ...]:
    always = Selector.of(node_selector)
    required = affinity and affinity.node_affinity and affinity.node_affinity.required
    if not required:
        return (always,)
    terms = (term.read() for term in required.node_selector_terms)
    return tuple(always & term for term in terms if term.requirements)  # an empty one matches none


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
