"""The Node, and reading one for placement."""

from msgspec import field

from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, find_condition
from muster.api.k8s.meta import Model, Object, seconds
from muster.api.k8s.quantity import Quantity, parse_all
from muster.api.k8s.selectors import Taint
from muster.core.model.constraints import NODE_NAME
from muster.core.model.resources import Resources
from muster.core.placement import feasible_nodes

# An autoscaler is removing such a node. A pod that tolerates every taint must keep off it too.
_BEING_REMOVED = ("ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted")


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
    def not_ready_since(self) -> float | None:
        """When the node stopped being ready. None if it is ready."""
        ready = find_condition(self.status.conditions, "Ready")
        if ready is None or ready.holds:
            return None
        return seconds(ready.last_transition_time or self.metadata.creation_timestamp)

    @property
    def allocatable(self) -> Resources:
        """Empty if any of its quantities is malformed."""
        try:
            return parse_all(self.status.allocatable, "status.allocatable")
        except BadField:
            return Resources()

    def read(self) -> feasible_nodes.Node:
        is_leaving = any(taint.key in _BEING_REMOVED for taint in self.spec.taints)
        return feasible_nodes.Node(
            self.metadata.labels | {NODE_NAME: self.metadata.name},
            parse_all(self.status.allocatable, "status.allocatable"),
            tuple(taint.read() for taint in self.spec.taints),
            usable=self.not_ready_since is None and not (self.spec.unschedulable or is_leaving),
        )
