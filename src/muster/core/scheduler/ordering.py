"""Which of several offers goes first.

Those that borrow least, then by priority and age; or, under fair sharing, by share. What has no
quota of its own or of its cohort's goes last.
"""

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator

from muster.core.cache.entitlement import Entitlement
from muster.core.cache.quota_tree import QuotaNode
from muster.core.nomination.nomination import Nomination


class NominationOrder:
    """At most one offer for each queue. A tree that shares fairly enters only its champion."""

    def __init__(self, nominations: Iterable[Nomination] = ()) -> None:
        self._groups: dict[QuotaNode, dict[QuotaNode, Nomination]] = {}
        self._changed: dict[QuotaNode, None] = {}
        self._entered: dict[
            QuotaNode, Nomination
        ] = {}  # by team; any other in the heap is out of date
        self._heap: list[tuple[object, int, Nomination]] = []
        self._serial = itertools.count()
        for nomination in nominations:
            self.add(nomination)

    def __bool__(self) -> bool:
        return bool(self._groups)

    def __iter__(self) -> Iterator[Nomination]:
        return (nomination for team in self._groups.values() for nomination in team.values())

    def add(self, nomination: Nomination) -> None:
        self._groups.setdefault(_group(nomination), {})[nomination.quota] = nomination
        self._changed[_group(nomination)] = None

    def pop(self) -> Nomination:
        for team in self._changed:
            nominations = self._groups[team].values()
            (best,) = (
                nominations if len(nominations) == 1 else _best_in_subtrees(nominations, depth=0)
            )
            self._entered[team] = best
            reach = 0 if best.quota.fair_sharing else best.flavors.borrow_level
            spare = best.quota.is_spare and best.entitlement <= Entitlement.SPARE
            heapq.heappush(self._heap, ((spare, reach, best.gang.rank), next(self._serial), best))
        while True:
            *_, winner = heapq.heappop(self._heap)
            if self._entered.get(team := _group(winner)) is winner:
                break
        del self._entered[team], self._groups[team][winner.quota]
        self._changed = {team: None} if self._groups[team] else {}
        if not self._groups[team]:
            del self._groups[team]
        return winner


def _group(nomination: Nomination) -> QuotaNode:
    return nomination.quota.root if nomination.quota.fair_sharing else nomination.quota


def _best_in_subtrees(nominations: Collection[Nomination], depth: int) -> list[Nomination]:
    """The winner within each subtree that starts this far below a root."""
    subtrees: dict[QuotaNode, list[Nomination]] = {}
    for nomination in nominations:
        subtrees.setdefault(nomination.quota.path_to_root[-1 - depth], []).append(nomination)
    return [
        min(_best_in_subtrees(rivals, depth + 1), key=lambda o: (o.shares[depth], o.gang.rank))
        if len(rivals) > 1
        else rivals[0]
        for rivals in subtrees.values()
    ]
