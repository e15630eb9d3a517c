"""Which waiting gangs are worth another try after a change to the cluster."""

import math
from collections.abc import Callable
from functools import cache

from msgspec import Struct, field

from muster.core.model.gang import Gang, Role
from muster.core.model.resources import Resources
from muster.core.placement.nodes import NodeIndex


class Freed(Struct):
    """Where there may be more room than there was."""

    anywhere: bool = False
    pods_changed: bool = False  # which may meet a pod affinity or a spread, wherever the pod is
    nodes: set[str] = field(default_factory=set)
    namespaces: set[str] = field(default_factory=set)
    altered: dict[str, None] = {}  # nodes that were added, removed or changed

    def __bool__(self) -> bool:
        return bool(self.anywhere or self.pods_changed or self.nodes or self.namespaces)

    def could_help(self, index: NodeIndex) -> Callable[[Gang], bool]:
        rooms = {index.by_name[node].free for node in self.nodes if node in index.by_name}
        # With anti-affinity, a pod that leaves one node can make room on others too.
        anywhere = self.anywhere or bool(self.nodes and index.anti_affinity_keys)
        displaceable = (
            priority for priority, nodes in index.foreign.items() if self.nodes & nodes.keys()
        )
        lowest = min(displaceable, default=math.inf)

        @cache
        def fits(requests: Resources) -> bool:
            return any(all(room[r] >= n for r, n in requests.items() if n) for room in rooms)

        def is_roomier(role: Role) -> bool:
            rules = role.all_constraints
            if self.pods_changed and (rules.affinity or rules.spread):
                return True
            if role.constraints.claims or role.priority.value > lowest:
                return True
            if self.nodes & index.devices.contended.keys():
                return True
            return fits(role.requests) or bool(rules.anti_affinity or rules.spread)

        def helps(gang: Gang) -> bool:
            roomier = map(is_roomier, gang.roles)
            return anywhere or gang.namespace in self.namespaces or any(roomier)

        return helps
