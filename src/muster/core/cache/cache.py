"""The scheduler's cache: the admitted workloads, charged to the quota tree and to the nodes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from msgspec import Struct
from sortedcontainers import SortedKeyList

from muster.core.cache.past_usage import PastUsage
from muster.core.cache.quota_tree import QuotaTree
from muster.core.cache.scale_ups import ScaleUps
from muster.core.model.admission import Admission
from muster.core.model.gang import Gang
from muster.core.model.queues import QueueConfig
from muster.core.model.resources import Usage
from muster.core.placement.cluster import ClusterState


class AdmissionState(Enum):
    AWAITING_VICTIMS = auto()  # room is kept for it while its victims leave
    ADMITTED = auto()
    EVICTED = auto()  # evicted, and charged until its pods are gone
    STUCK = auto()  # preempted, but did not leave in time, so nobody counts on its room


class AdmittedWorkload(Struct, frozen=True):
    gang: Gang
    admission: Admission
    usage: Usage
    admitted_at: float
    state: AdmissionState = AdmissionState.ADMITTED
    checkpoint_at: float = 0.0
    quarantined: bool = False  # it is not resized or repaired for now
    started: bool = False  # its pods have all been ready under this admission

    @property
    def is_running(self) -> bool:
        """It is past its admission checks, and is neither waiting for victims nor leaving."""
        return self.state is AdmissionState.ADMITTED and not self.admission.awaits_checks

    @property
    def saved_at(self) -> float:
        """Its last checkpoint, or its start. Stopping it loses the work done since then."""
        return max(self.admitted_at, self.checkpoint_at)


class Cache:
    """Admitted workloads outlive edits of the queue config: each is charged again, by name."""

    def __init__(self) -> None:
        self.config = QueueConfig()
        self.tree = QuotaTree(self.config)
        self.cluster = ClusterState()
        self.scale_ups = ScaleUps()
        self.past_usage = PastUsage()
        self.workloads: dict[str, AdmittedWorkload] = {}
        self.now = 0.0  # the time of the last cycle
        self.generation = 0  # goes up whenever the workloads or the time change
        self._by_end = SortedKeyList[AdmittedWorkload, tuple[float, str]](key=self._end_key)
        self._by_queue: dict[str, dict[str, AdmittedWorkload]] = defaultdict(dict)
        # The priorities of the admitted workloads, by queue and namespace. A namespace's entry
        # includes boosts; the entry under None has all workloads, without their boosts.
        self._priorities: dict[tuple[str, str | None], Counter[int]] = defaultdict(Counter)

    def configure(self, config: QueueConfig) -> set[str]:
        """Apply a queue config. Returns the queues that are new, gone or affected by a change."""
        before, old = self.config, self.tree
        self.config, self.tree = config, QuotaTree(config)
        self.cluster.nodes.namespaces = config.namespaces
        if config.assumed_run_time != before.assumed_run_time:
            self._by_end = SortedKeyList(self.workloads.values(), key=self._end_key)
        kept = self.tree.reuse_unchanged(old) if config.has_the_rules_of(before) else set[str]()
        changed = (config.queues.keys() | before.queues.keys()) - kept
        for queue in changed:
            for admitted in self.in_queue(queue):
                self._charge_quota(admitted, +1)
        self.past_usage.configure(config, self.tree)
        return changed

    def in_queue(self, queue: str) -> Collection[AdmittedWorkload]:
        return self._by_queue.get(queue, {}).values()

    def admitted_in(self, queue: str) -> list[AdmittedWorkload]:
        """The queue's workloads whose admission is written or assumed, so without preemptors."""
        return [
            each
            for each in self.in_queue(queue)
            if each.state is not AdmissionState.AWAITING_VICTIMS
        ]

    def priority_margin(self, gang: Gang, queue: str) -> float:
        """An upper bound on how far the gang's priority is above that of the queue's workloads."""
        own = self._priorities.get((queue, gang.namespace), ())
        margin = gang.priority + gang.boost - min(own, default=math.inf)
        everyone = self._priorities.get((queue, None), ())
        return max(margin, gang.priority - min(everyone, default=math.inf))

    def run_time(self, gang: Gang) -> float:
        return self.config.assumed_run_time if gang.run_time is None else gang.run_time

    def ending_by(self, time: float) -> Iterator[AdmittedWorkload]:
        """The workloads whose run time is over by `time`, the latest first."""
        return self._by_end.irange_key(max_key=(math.nextafter(time, math.inf), ""), reverse=True)

    def ending_after(self, time: float) -> Iterator[AdmittedWorkload]:
        return self._by_end.irange_key(min_key=(math.nextafter(time, math.inf), ""))

    def _end_key(self, admitted: AdmittedWorkload) -> tuple[float, str]:
        uid = admitted.gang.uid
        if admitted.state is AdmissionState.EVICTED:
            return 0, uid
        return admitted.admitted_at + self.run_time(admitted.gang), uid

    def advance(self, now: float) -> None:
        self.now = now
        self.generation += 1

    def sample_usage(self) -> None:
        holders = (
            (queue, each.gang, each.usage, each.admitted_at)
            for queue in self.past_usage.scales
            for each in self.admitted_in(queue)
        )
        self.past_usage.sample(self.now, holders)

    def add(self, admitted: AdmittedWorkload) -> None:
        """Add a workload, or replace the one with its UID."""
        known = self._pop(admitted.gang.uid)
        if known and known.gang.job != admitted.gang.job:
            self.cluster.forget(known.gang)
        self.workloads[admitted.gang.uid] = admitted
        self._by_queue[admitted.admission.queue][admitted.gang.uid] = admitted
        self._by_end.add(admitted)
        self._count_priority(admitted, +1)
        self._update_usage(admitted, +1)
        if admitted.admission.awaits_checks:
            self.cluster.forget(admitted.gang)
        else:
            self.cluster.assume(admitted.gang, admitted.admission)
        self.scale_ups.set_admission(admitted.gang, admitted.admission)

    def remove(self, uid: str) -> AdmittedWorkload | None:
        if admitted := self._pop(uid):
            self.cluster.forget(admitted.gang)
            self.scale_ups.set_admission(admitted.gang, None)
        return admitted

    def _pop(self, uid: str) -> AdmittedWorkload | None:
        self.generation += 1
        if admitted := self.workloads.pop(uid, None):
            queue = admitted.admission.queue
            self._by_end.remove(admitted)
            del self._by_queue[queue][uid]
            self._count_priority(admitted, -1)
            if not self._by_queue[queue]:
                del self._by_queue[queue]
            self._update_usage(admitted, -1)
        return admitted

    def _count_priority(self, admitted: AdmittedWorkload, sign: int) -> None:
        gang, queue = admitted.gang, admitted.admission.queue
        views = {None: gang.priority, gang.namespace: gang.priority + gang.boost}
        for namespace, priority in views.items():
            self._priorities[queue, namespace] += Counter({priority: sign})
            if not self._priorities[queue, namespace]:
                del self._priorities[queue, namespace]

    def _update_usage(self, admitted: AdmittedWorkload, sign: int) -> None:
        if quota := self.tree.queues.get(admitted.admission.queue):
            self._charge_quota(admitted, sign)
            for each in quota.path_to_root:
                each.generation += 1

    def charge(self, admitted: AdmittedWorkload, sign: int = 1, *, on_nodes: bool = True) -> None:
        """For a simulation: take a workload's usage off quota and nodes (-1), or put it back."""
        self._charge_quota(admitted, sign)
        if on_nodes:
            self.cluster.charge(admitted.gang, sign)

    def _charge_quota(self, admitted: AdmittedWorkload, sign: int) -> None:
        if quota := self.tree.queues.get(admitted.admission.queue):
            quota.charge(admitted.usage, sign)
            if admitted.admission.awaits_nodes:
                quota.root.expect(admitted.usage, sign)

    @contextmanager
    def without(
        self, workloads: Iterable[AdmittedWorkload], *, on_nodes: bool = True
    ) -> Iterator[None]:
        """Within this block, quota and nodes are as if these workloads were gone."""
        removed = list(workloads)
        for admitted in removed:
            self.charge(admitted, -1, on_nodes=on_nodes)
        try:
            yield
        finally:
            for admitted in removed:
                self.charge(admitted, on_nodes=on_nodes)
