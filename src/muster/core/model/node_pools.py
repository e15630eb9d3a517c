"""What a node autoscaler could add, and its refusal to."""

import math
from collections.abc import Mapping

from msgspec import Struct

from muster.core.model.constraints import HOSTNAME, NODE_NAME, Operator, Selector, Taint
from muster.core.model.resources import Resources


class NodePool(Struct, frozen=True):
    """A node group of the cluster autoscaler, or a NodePool of Karpenter.

    Much of a pool is known only to its autoscaler. So a pool can rule a pod out, and never in.
    """

    autoscaler: str
    name: str
    version: str = ""  # changes when an admin changes the pool, and not when it grows
    labels: Selector = Selector()  # what is known of the labels of its nodes
    taints: tuple[Taint, ...] = ()
    room: Mapping[str, int] = {}  # how much it may still add, of the resources that it limits
    obstacle: str = ""  # why it adds no node at all for now, such as "at its maximum size"

    def could_match(self, term: Selector) -> bool:
        """False if no node of this pool can have labels that satisfy the term."""
        both = (self.labels & term).requirements
        candidates = {each.key: each.values for each in both if each.operator is Operator.IN}
        if NODE_NAME in candidates or HOSTNAME in candidates:
            return False
        return all(
            any(Selector(both).could_match({key: value}) for value in values)
            for key, values in candidates.items()
        )

    def most_pods(self, requests: Resources) -> float:
        """An upper bound on how many such pods the nodes that it may still add could hold."""
        limits = (left // requests[name] for name, left in self.room.items() if requests[name])
        return 0 if self.obstacle else min(limits, default=math.inf)


class ScaleUpRefusal(Struct, frozen=True):
    """One role of a gang waited for new nodes in vain."""

    role: str
    flavors: tuple[str, ...]
    count: int  # of the role's pods
    text: str
    pools: str  # the `ScaleUps.version` that it holds for
    retry_at: float
    tries: int = 1
