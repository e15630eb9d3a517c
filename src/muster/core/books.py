"""Who holds what: the tree's accounts, with every gang that is charged to them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from msgspec import Struct
from sortedcontainers import SortedKeyList

from muster.core.amounts import Usage
from muster.core.gang import Admission, Gang
from muster.core.queues import Setup
from muster.core.site import Site
from muster.core.tree import Tree


class Tenure(Enum):
    PROMISED = auto()  # room is kept for it while its victims leave
    ADMITTED = auto()
    LEAVING = auto()  # evicted, and charged until its pods are gone
    IMMOVABLE = auto()  # preempting it would free nothing: nobody is left to stop its pods


class Holding(Struct, frozen=True):
    gang: Gang
    admission: Admission
    usage: Usage
    since: float
    tenure: Tenure = Tenure.ADMITTED
    checkpoint_at: float = 0.0

    @property
    def saved_at(self) -> float:
        """Stopping it loses the work that it has done since."""
        return max(self.since, self.checkpoint_at)


def _stated_end(holding: Holding) -> tuple[float, float, str]:
    stated = holding.gang.run_time
    return math.inf if stated is None else holding.since + stated, holding.since, holding.gang.uid


class Books:
    """Holdings outlive edits of the setup: they are charged again to the new tree, by name."""

    def __init__(self) -> None:
        self.setup = Setup()
        self.tree = Tree(self.setup)
        self.site = Site()
        self.holdings: dict[str, Holding] = {}
        self.now = 0.0  # as of the last decision
        self.edition = 0  # goes up whenever the holdings or the time change
        self.editions: dict[str, int] = {}  # that in which each queue's holdings last changed
        self.reprieve = math.inf  # when a gang that was spared for its minimum run time has had it
        self._by_end = SortedKeyList[Holding, tuple[float, float, str]](key=_stated_end)
        self._by_queue: dict[str, dict[str, Holding]] = defaultdict(dict)

    def configure(self, setup: Setup) -> None:
        self.setup = setup
        self.tree = Tree(setup)
        self.site.floor.namespaces = setup.namespaces
        for holding in self.holdings.values():
            self._charge_quota(holding, +1)

    def in_queue(self, queue: str) -> Collection[Holding]:
        return self._by_queue.get(queue, {}).values()

    def soonest(self, count: int) -> Iterable[Holding]:
        """By their stated ends, and then those that state none, by age."""
        return self._by_end.islice(0, count)

    def advance(self, now: float) -> None:
        self.now = now
        self.edition += 1

    def enter(self, holding: Holding) -> None:
        known = self._unlist(holding.gang.uid)
        if known and known.gang.job != holding.gang.job:
            self.site.unreserve(known.gang)
        self.holdings[holding.gang.uid] = holding
        self._by_queue[holding.admission.queue][holding.gang.uid] = holding
        self._by_end.add(holding)
        self.editions[holding.admission.queue] = self.edition
        self._charge_quota(holding, +1)
        self.site.reserve(holding.gang, holding.admission)

    def strike(self, uid: str) -> Holding | None:
        if holding := self._unlist(uid):
            self.site.unreserve(holding.gang)
        return holding

    def _unlist(self, uid: str) -> Holding | None:
        self.edition += 1
        if holding := self.holdings.pop(uid, None):
            queue = holding.admission.queue
            self._by_end.remove(holding)
            self.editions[queue] = self.edition
            del self._by_queue[queue][uid]
            if not self._by_queue[queue]:
                del self._by_queue[queue], self.editions[queue]
            self._charge_quota(holding, -1)
        return holding

    def charge(self, holding: Holding, sign: int = 1) -> None:
        """Lift a holding off its quota and its nodes, or put it back, to try something out."""
        self._charge_quota(holding, sign)
        self.site.shift(holding.gang, sign)

    def _charge_quota(self, holding: Holding, sign: int) -> None:
        if account := self.tree.queues.get(holding.admission.queue):
            account.charge(holding.usage, sign)

    @contextmanager
    def without(self, holdings: Iterable[Holding]) -> Iterator[None]:
        """Suppose that these were gone."""
        lifted = list(holdings)
        for holding in lifted:
            self.charge(holding, -1)
        try:
            yield
        finally:
            for holding in lifted:
                self.charge(holding)
