"""The nodes on which kube-scheduler has lately refused a running gang's pod.

Muster saw nothing against them, so it cannot tell when the cause ends, and tries again in a while.
They are not stored: after a restart, one more refusal brings them back.
"""

import math
from collections.abc import Callable, Collection

from msgspec import Struct

REMEMBERED_FOR = 300.0  # seconds
MOST_REFUSALS = 3  # after so many, the cause is taken to lie in the pod and not in its nodes


class _Refusals(Struct, frozen=True):
    nodes: frozenset[str] = frozenset()
    count: int = 0
    until: float = 0.0


class RefusedNodes:
    def __init__(self) -> None:
        self._by_gang: dict[str, _Refusals] = {}

    def add(self, uid: str, nodes: Collection[str], now: float) -> None:
        known = self._by_gang.get(uid, _Refusals())
        until = now + REMEMBERED_FOR
        self._by_gang[uid] = _Refusals(known.nodes.union(nodes), known.count + 1, until)

    def forget(self, uid: str) -> None:
        self._by_gang.pop(uid, None)

    def of(self, uid: str) -> frozenset[str]:
        return self._by_gang[uid].nodes if uid in self._by_gang else frozenset()

    def closed_to(self, uid: str) -> Callable[[str], bool]:
        """A test of whether the gang is to try no further pod on a node."""
        known = self._by_gang.get(uid, _Refusals())
        return (lambda _: True) if known.count >= MOST_REFUSALS else known.nodes.__contains__

    def due_at(self) -> float:
        return min((each.until for each in self._by_gang.values()), default=math.inf)

    def expire(self, now: float) -> bool:
        """Returns whether any gang may use more nodes again."""
        before = len(self._by_gang)
        self._by_gang = {uid: each for uid, each in self._by_gang.items() if each.until > now}
        return len(self._by_gang) < before
