"""Which of several nominations goes first.

The one that borrows least, then by priority and age; under fair sharing, the one with the smallest
share. A gang that would run on spare capacity alone goes last.
"""

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator

from muster.core.cache.entitlement import Entitlement
from muster.core.cache.quota_tree import QuotaNode
from muster.core.nomination.nomination import Nomination


class NominationOrder:
    """A priority queue with at most one nomination for each queue.

    Nominations compete in groups, and only the best of each group is in the heap. A tree with fair
    sharing is one group; any other queue is a group by itself.
    """

    def __init__(self, nominations: Iterable[Nomination] = ()) -> None:
        self._groups: dict[QuotaNode, dict[QuotaNode, Nomination]] = {}
        self._changed: dict[QuotaNode, None] = {}
        # The best of each group. Any other entry in the heap is out of date.
        self._best: dict[QuotaNode, Nomination] = {}
        self._heap: list[tuple[object, int, Nomination]] = []
        self._serial = itertools.count()
        for nomination in nominations:
            self.add(nomination)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def __iter__(self) -> Iterator[Nomination]:
        return (nomination for group in self._groups.values() for nomination in group.values())

    def add(self, nomination: Nomination) -> None:
        self._groups.setdefault(_group(nomination), {})[nomination.quota] = nomination
        self._changed[_group(nomination)] = None

    def pop(self) -> Nomination:
        for group in self._changed:
            nominations = self._groups[group].values()
            (best,) = (
                nominations if len(nominations) == 1 else _best_in_subtrees(nominations, depth=0)
            )
            self._best[group] = best
            borrow_level = 0 if best.quota.fair_sharing else best.flavors.borrow_level
            spare = best.quota.is_spare and best.entitlement <= Entitlement.SPARE
            heapq.heappush(
                self._heap, ((spare, borrow_level, best.gang.rank), next(self._serial), best)
            )
        while True:
            *_, winner = heapq.heappop(self._heap)
            if self._best.get(group := _group(winner)) is winner:
                break
        del self._best[group], self._groups[group][winner.quota]
        self._changed = {group: None} if self._groups[group] else {}
        if not self._groups[group]:
            del self._groups[group]
        return winner


def _group(nomination: Nomination) -> QuotaNode:
    return nomination.quota.root if nomination.quota.fair_sharing else nomination.quota


def _best_in_subtrees(nominations: Collection[Nomination], depth: int) -> list[Nomination]:
    """The best nomination of each subtree whose top is `depth` levels below the root."""
    subtrees: dict[QuotaNode, list[Nomination]] = {}
    for nomination in nominations:
        subtrees.setdefault(nomination.quota.path_to_root[-1 - depth], []).append(nomination)
    return [
        min(_best_in_subtrees(members, depth + 1), key=lambda n: (n.shares[depth], n.gang.rank))
        if len(members) > 1
        else members[0]
        for members in subtrees.values()
    ]
