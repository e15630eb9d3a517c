"""Which of several offers goes first.

Those that borrow least, then by priority and age; or, under fair sharing, by share. What has no
quota of its own or of its cohort's goes last.
"""

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator

from muster.core.cache.entitlement import Entitlement
from muster.core.cache.quota_tree import QuotaNode
from muster.core.scheduler.nomination import Offer


class Contest:
    """At most one offer for each queue. A tree that shares fairly enters only its champion."""

    def __init__(self, offers: Iterable[Offer] = ()) -> None:
        self._teams: dict[QuotaNode, dict[QuotaNode, Offer]] = {}
        self._changed: dict[QuotaNode, None] = {}
        self._entered: dict[QuotaNode, Offer] = {}  # by team; any other in the heap is out of date
        self._heap: list[tuple[object, int, Offer]] = []
        self._serial = itertools.count()
        for offer in offers:
            self.add(offer)

    def __bool__(self) -> bool:
        return bool(self._teams)

    def __iter__(self) -> Iterator[Offer]:
        return (offer for team in self._teams.values() for offer in team.values())

    def add(self, offer: Offer) -> None:
        self._teams.setdefault(_team(offer), {})[offer.account] = offer
        self._changed[_team(offer)] = None

    def pop(self) -> Offer:
        for team in self._changed:
            offers = self._teams[team].values()
            (best,) = offers if len(offers) == 1 else _champions(offers, depth=0)
            self._entered[team] = best
            reach = 0 if best.account.fair_sharing else best.choice.reach
            spare = best.account.is_spare and best.entitlement <= Entitlement.SPARE
            heapq.heappush(self._heap, ((spare, reach, best.gang.rank), next(self._serial), best))
        while True:
            *_, winner = heapq.heappop(self._heap)
            if self._entered.get(team := _team(winner)) is winner:
                break
        del self._entered[team], self._teams[team][winner.account]
        self._changed = {team: None} if self._teams[team] else {}
        if not self._teams[team]:
            del self._teams[team]
        return winner


def _team(offer: Offer) -> QuotaNode:
    return offer.account.root if offer.account.fair_sharing else offer.account


def _champions(offers: Collection[Offer], depth: int) -> list[Offer]:
    """The winner within each subtree that starts this far below a root."""
    subtrees: dict[QuotaNode, list[Offer]] = {}
    for offer in offers:
        subtrees.setdefault(offer.account.path_to_root[-1 - depth], []).append(offer)
    return [
        min(_champions(rivals, depth + 1), key=lambda o: (o.standing[depth], o.gang.rank))
        if len(rivals) > 1
        else rivals[0]
        for rivals in subtrees.values()
    ]
