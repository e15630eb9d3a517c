"""Nodes, ResourceQuotas and the pods that use them."""

from typing import Literal

from msgspec import field

from muster.core.model.constraints import NODE_NAME, Constraints, Operator, Requirement, Selector
from muster.core.model.resources import Amounts
from muster.core.placement import feasible_nodes
from muster.core.placement.nodes import Occupant
from muster.core.placement.resource_quota import Allowance
from muster.formats import needs
from muster.formats.kueue import names
from muster.formats.objects import BadField, Condition, Model, Object, find_condition, seconds
from muster.formats.pod import Pod
from muster.formats.quantity import Quantity, parse_all
from muster.formats.requests import stored_demand
from muster.formats.selectors import Taint


class NodeSpec(Model):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Model):
    allocatable: dict[str, Quantity] | None = None
    conditions: tuple[Condition, ...] = ()


class Node(Object):
    API_VERSION = "v1"
    KIND = "Node"
    PLURAL = "nodes"
    NAMESPACED = False

    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def silent_since(self) -> float | None:
        """When it stopped being ready, if it has."""
        ready = find_condition(self.status.conditions, "Ready")
        if ready is None or ready.holds:
            return None
        return seconds(ready.last_transition_time or self.metadata.creation_timestamp)

    @property
    def allocatable(self) -> Amounts:
        """Nothing, if that cannot be read."""
        try:
            return parse_all(self.status.allocatable, "status.allocatable")
        except BadField:
            return Amounts()

    def read(self) -> feasible_nodes.Node:
        return feasible_nodes.Node(
            self.metadata.labels | {NODE_NAME: self.metadata.name},
            parse_all(self.status.allocatable, "status.allocatable"),
            tuple(taint.read() for taint in self.spec.taints),
            usable=self.silent_since is None and not self.spec.unschedulable,
        )


class Scope(Model):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()


class ScopeSelector(Model):
    match_expressions: tuple[Scope, ...] = ()


class QuotaSpec(Model):
    hard: dict[str, Quantity] | None = None
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = field(default_factory=ScopeSelector)


class QuotaStatus(Model):
    hard: dict[str, Quantity] | None = None
    used: dict[str, Quantity] | None = None


class ResourceQuota(Object):
    API_VERSION = "v1"
    KIND = "ResourceQuota"
    PLURAL = "resourcequotas"

    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)

    def read(self) -> Allowance:
        """The API server enforces the limits in the status, which follow those in the spec."""
        coming, enforced = parse_all(self.spec.hard, "hard"), parse_all(self.status.hard, "hard")
        hard = coming | {name: min(n, coming.get(name, n)) for name, n in enforced.items()}
        scopes = [Requirement(name, Operator.EXISTS) for name in self.spec.scopes] + [
            Requirement(each.scope_name, Operator(each.operator), frozenset(each.values))
            for each in self.spec.scope_selector.match_expressions
        ]
        used = parse_all(self.status.used, "used")
        return Allowance(Amounts(hard), used, Selector(tuple(scopes)))


def role_of(pod: Pod) -> str:
    return pod.metadata.labels.get(names.POD_SET, names.MAIN)


def occupant_of(pod: Pod) -> Occupant:
    meta, spec, demand = pod.metadata, pod.spec, stored_demand(pod.spec)
    own = Constraints(ports=needs.host_ports(spec))
    return Occupant(
        meta.namespace,
        Amounts({name: amount for name, amount in demand.requests.items() if amount}),
        spec.node_name,
        meta.labels,
        needs.with_company(own, spec, meta.namespace, meta.labels),
        needs.footprint_of(spec, demand, spec.priority_class_name),
        pod.job_uid or "",
        role_of(pod),
    )
