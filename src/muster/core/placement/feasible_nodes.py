"""A node, and the nodes that would suit a kind of pod if they were empty."""

from collections import Counter
from collections.abc import Callable, Hashable

from msgspec import Struct

from muster.core.model.constraints import Labels, Taint
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitReason


class Node(Struct, frozen=True):
    labels: Labels  # with `NODE_NAME`
    allocatable: Resources
    taints: tuple[Taint, ...] = ()
    usable: bool = True  # it is ready, and not cordoned


class FeasibleNodes:
    def __init__(self, accepts: Callable[[Node], bool]) -> None:
        self.matching: dict[str, Node] = {}
        self.sizes = Counter[Resources]()  # how many usable nodes have each size
        self.diagnoses: dict[Hashable, WaitReason] = {}  # valid until a node changes
        self._accepts = accepts

    def update(self, name: str, node: Node | None) -> None:
        if (old := self.matching.pop(name, None)) and old.usable:
            self.sizes[old.allocatable] -= 1
            if not self.sizes[old.allocatable]:
                del self.sizes[old.allocatable]
        if node and self._accepts(node):
            self.matching[name] = node
            if node.usable:
                self.sizes[node.allocatable] += 1
        self.diagnoses.clear()
