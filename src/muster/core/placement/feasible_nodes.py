"""A node, and the nodes that would suit a kind of pod if they were empty."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from msgspec import Struct

from muster.core.model.constraints import SOFT_TAINT, Labels, Taint
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitReason

REMEMBERED_TABLES = 16  # each may have an entry for every node

_T = TypeVar("_T")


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
        self.soft_tainted = set[str]()  # matching nodes that have a PreferNoSchedule taint
        self._tables: dict[Hashable, Any] = {}
        self._accepts = accepts

    def update(self, name: str, node: Node | None) -> None:
        if (old := self.matching.pop(name, None)) and old.usable:
            self.sizes[old.allocatable] -= 1
            if not self.sizes[old.allocatable]:
                del self.sizes[old.allocatable]
        self.soft_tainted.discard(name)
        if node and self._accepts(node):
            self.matching[name] = node
            if node.usable:
                self.sizes[node.allocatable] += 1
            if any(taint.effect == SOFT_TAINT for taint in node.taints):
                self.soft_tainted.add(name)
        self.diagnoses.clear()
        self._tables.clear()

    def table(self, key: Hashable, build: Callable[[], _T]) -> _T:
        """What `build` works out from the nodes, remembered until one of them changes."""
        if key not in self._tables:
            if len(self._tables) == REMEMBERED_TABLES:
                self._tables.clear()
            self._tables[key] = build()
        table: _T = self._tables[key]
        return table
