"""Who holds what: the tree's accounts, with every gang that is charged to them."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from msgspec import Struct
from sortedcontainers import SortedKeyList

from muster.core.cache.quota_tree import Tree
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.model.queues import QueueConfig
from muster.core.model.resources import Usage
from muster.core.placement.cluster import Site


class Tenure(Enum):
    PROMISED = auto()  # room is kept for it while its victims leave
    ADMITTED = auto()
    LEAVING = auto()  # evicted, and charged until its pods are gone
    IMMOVABLE = auto()  # it was preempted, and has not left in time


class Holding(Struct, frozen=True):
    gang: Gang
    admission: Admission
    usage: Usage
    since: float
    tenure: Tenure = Tenure.ADMITTED
    checkpoint_at: float = 0.0
    set_aside: bool = False  # no more room is looked for, for now

    @property
    def saved_at(self) -> float:
        """Stopping it loses the work that it has done since."""
        return max(self.since, self.checkpoint_at)


class Books:
    """Holdings outlive edits of the setup: they are charged again to the new tree, by name."""

    def __init__(self) -> None:
        self.setup = QueueConfig()
        self.tree = Tree(self.setup)
        self.site = Site()
        self.holdings: dict[str, Holding] = {}
        self.now = 0.0  # as of the last decision
        self.edition = 0  # goes up whenever the holdings or the time change
        self._by_end = SortedKeyList[Holding, tuple[float, str]](key=self._due)
        self._by_queue: dict[str, dict[str, Holding]] = defaultdict(dict)
        # Those that are held, by queue and namespace. Under None, as other namespaces see them.
        self._priorities: dict[tuple[str, str | None], Counter[int]] = defaultdict(Counter)

    def configure(self, config: QueueConfig) -> set[str]:
        """Returns the queues for which it may make a difference, or that are new or gone."""
        before, old = self.setup, self.tree
        self.setup, self.tree = config, Tree(config)
        self.site.floor.namespaces = config.namespaces
        if config.assumed_run_time != before.assumed_run_time:
            self._by_end = SortedKeyList(self.holdings.values(), key=self._due)
        kept = self.tree.adopt(old) if config.has_the_rules_of(before) else set[str]()
        changed = (config.queues.keys() | before.queues.keys()) - kept
        for queue in changed:
            for holding in self.in_queue(queue):
                self._charge_quota(holding, +1)
        return changed

    def in_queue(self, queue: str) -> Collection[Holding]:
        return self._by_queue.get(queue, {}).values()

    def admitted_in(self, queue: str) -> list[Holding]:
        """Those that the ledger shows, or is about to."""
        return [each for each in self.in_queue(queue) if each.tenure is not Tenure.PROMISED]

    def greatest_lead(self, gang: Gang, queue: str) -> float:
        """No gang of that queue is further below this one in priority."""
        own = self._priorities.get((queue, gang.namespace), ())
        lead = gang.priority + gang.boost - min(own, default=math.inf)
        everyone = self._priorities.get((queue, None), ())
        return max(lead, gang.priority - min(everyone, default=math.inf))

    def run_time(self, gang: Gang) -> float:
        return self.setup.assumed_run_time if gang.run_time is None else gang.run_time

    def due_by(self, time: float) -> Iterator[Holding]:
        """Those whose run time is up by then, the last first."""
        return self._by_end.irange_key(max_key=(math.nextafter(time, math.inf), ""), reverse=True)

    def due_after(self, time: float) -> Iterator[Holding]:
        return self._by_end.irange_key(min_key=(math.nextafter(time, math.inf), ""))

    def _due(self, holding: Holding) -> tuple[float, str]:
        leaving = holding.tenure is Tenure.LEAVING
        return 0 if leaving else holding.since + self.run_time(holding.gang), holding.gang.uid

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
        self._count_priority(holding, +1)
        self._book(holding, +1)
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
            del self._by_queue[queue][uid]
            self._count_priority(holding, -1)
            if not self._by_queue[queue]:
                del self._by_queue[queue]
            self._book(holding, -1)
        return holding

    def _count_priority(self, holding: Holding, sign: int) -> None:
        gang, queue = holding.gang, holding.admission.queue
        views = {None: gang.priority, gang.namespace: gang.priority + gang.boost}
        for namespace, priority in views.items():
            self._priorities[queue, namespace] += Counter({priority: sign})
            if not self._priorities[queue, namespace]:
                del self._priorities[queue, namespace]

    def _book(self, holding: Holding, sign: int) -> None:
        if account := self.tree.queues.get(holding.admission.queue):
            account.charge(holding.usage, sign)
            for each in account.lineage:
                each.edition += 1

    def charge(self, holding: Holding, sign: int = 1, *, on_nodes: bool = True) -> None:
        """Lift a holding off its quota and its nodes, or put it back, to try something out."""
        self._charge_quota(holding, sign)
        if on_nodes:
            self.site.shift(holding.gang, sign)

    def _charge_quota(self, holding: Holding, sign: int) -> None:
        if account := self.tree.queues.get(holding.admission.queue):
            account.charge(holding.usage, sign)

    @contextmanager
    def without(self, holdings: Iterable[Holding], *, on_nodes: bool = True) -> Iterator[None]:
        """Suppose that these were gone."""
        lifted = list(holdings)
        for holding in lifted:
            self.charge(holding, -1, on_nodes=on_nodes)
        try:
            yield
        finally:
            for holding in lifted:
                self.charge(holding, on_nodes=on_nodes)
