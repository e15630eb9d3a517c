"""Racks for a replay, and jobs that ask for as few of them as will hold them."""

import math
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.gang import Role
from muster.core.model.topology import Slice, Topology, TopologyRequest
from muster.core.placement.feasible_nodes import Node

RACK = "(rack)"  # no real label can be spelled so
TOPOLOGY = Topology("racks", (RACK,), titles=((RACK, "rack"),))


class Racks(Struct, frozen=True):
    size: int  # in nodes
    required: bool  # whether a job of several nodes waits until it can have the fewest racks

    def label(self, nodes: Mapping[str, Node]) -> dict[str, Node]:
        """The nodes fill one rack after another, in the order in which they were given."""
        return {
            name: replace(node, labels={**node.labels, RACK: str(n // self.size)})
            for n, (name, node) in enumerate(nodes.items())
        }

    def fewest(self, roles: Iterable[Role]) -> int:
        """Each of a job's pods needs a node of its own."""
        return math.ceil(sum(role.count for role in roles) / self.size)

    def requested(self, roles: tuple[Role, ...]) -> tuple[Role, ...]:
        """The job fills whole racks, and the pods that are left share one more."""
        if sum(role.count for role in roles) == 1:
            return roles
        together = TopologyRequest(RACK, self.required, group="rest")
        if not self.required or self.fewest(roles) == 1:
            return tuple(replace(role, topology=together) for role in roles)
        whole, *rest = roles
        left = whole.count % self.size
        sliced = TopologyRequest(RACK, slices=(Slice(self.size, RACK),))
        rest = [replace(whole, count=left), *rest] if left else rest
        return (
            replace(whole, name="racks", count=whole.count - left, topology=sliced),
            *(replace(role, topology=together) for role in rest),
        )
