"""When the waiting gangs will start, found by running the real scheduler on a copy of its state.

Every gang is taken to run for as long as it says, one that says nothing is taken never to end, and
no other gang arrives.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence

from msgspec import Struct

from muster.core.cache.cache import AdmissionState, AdmittedWorkload
from muster.core.estimation.virtual_run import EventKind, VirtualRun
from muster.core.model.gang import Gang
from muster.core.model.queues import QueueConfig
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import PodInfo
from muster.core.placement.resource_quota import NamespaceQuota
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo

DEPTH = 100  # gangs at the front of each queue
MOST_WAITING = 5000  # in all queues together, but at least one in each
LAXITY = 0.01  # see `VirtualRun`; far less than the change at which an estimate is written again
OVERDUE_GRACE = 120.0  # seconds past its time, after which nobody knows when a gang will end


class Snapshot(Struct, frozen=True):
    """The scheduler's state as immutable values, so that another thread can work on it."""

    now: float
    config: QueueConfig
    nodes: Mapping[str, Node]
    pods: Mapping[str, PodInfo]
    resource_quotas: Sequence[tuple[str, str, NamespaceQuota]]
    admitted: Sequence[AdmittedWorkload]
    waiting: Sequence[Gang]
    reserved: Sequence[Gang]

    @classmethod
    def of(cls, scheduler: Scheduler, now: float) -> "Snapshot":
        cache, cluster = scheduler.cache, scheduler.cache.cluster
        reserved = [each.gang for each in scheduler.planner.reservations.by_queue.values()]
        pending_queues = scheduler.pending.by_name.values()
        depth = _depth([pending.length() for pending in pending_queues])
        fronts = (gang for pending in pending_queues for gang in pending.front(depth))
        nodes = {name: info.node for name, info in cluster.nodes.by_name.items() if info.node}
        return cls(
            now,
            cache.config,
            nodes,
            dict(cluster.pods()),
            cluster.quotas.without_usage(),
            list(cache.workloads.values()),
            list({gang.uid: gang for gang in (*fronts, *reserved)}.values()),
            reserved,
        )


def _depth(lengths: Sequence[int]) -> int:
    """How many gangs of each queue to estimate. Each costs as much as a real job's end does."""
    too_deep = bisect_right(
        range(DEPTH + 1), MOST_WAITING, key=lambda depth: sum(min(n, depth) for n in lengths)
    )
    return max(too_deep - 1, 1)


def is_worthwhile(scheduler: Scheduler) -> bool:
    workloads = scheduler.cache.workloads.values()
    return bool(scheduler.pending.gangs) and any(w.gang.run_time is not None for w in workloads)


def estimate_starts(snapshot: Snapshot) -> dict[str, float]:
    """Expected starts by UID, for the gangs whose start depends on no unknown end."""
    run = _virtual_run(snapshot)
    waiting, starts, until = {gang.uid for gang in snapshot.waiting}, {}, snapshot.now
    while waiting and until < math.inf:
        for kind, admitted in run.run_to(until):
            if kind is EventKind.STARTED and admitted.gang.uid in waiting:
                waiting.remove(admitted.gang.uid)
                starts[admitted.gang.uid] = run.now
        until = run.next_end()
    return starts


def _virtual_run(snapshot: Snapshot) -> VirtualRun:
    copy, now = Scheduler(), snapshot.now
    run, cluster = VirtualRun(copy, now, lambda gang: gang.run_time, LAXITY), copy.cache.cluster
    copy.configure(snapshot.config)
    for name, node in snapshot.nodes.items():
        cluster.set_node(name, node)
    for uid, pod in snapshot.pods.items():
        cluster.set_pod(uid, pod)
    for quota in snapshot.resource_quotas:
        cluster.set_resource_quota(*quota)
    for each in snapshot.admitted:
        if each.state is AdmissionState.STUCK:
            copy.mark_stuck(each.gang.uid)
        copy.upsert(
            WorkloadInfo(
                each.gang,
                admission=each.admission,
                admitted_at=each.admitted_at,
                checkpoint_at=each.checkpoint_at,
                quarantined=each.quarantined,
            )
        )
        run.expect_end(each.gang.uid, _end(each, now))
    for gang in snapshot.waiting:
        copy.upsert(WorkloadInfo(gang))
    copy.planner.previously_reserved.update(gang.uid for gang in snapshot.reserved)
    return run


def _end(admitted: AdmittedWorkload, now: float) -> float:
    if admitted.state is AdmissionState.EVICTED:
        return now
    if admitted.gang.run_time is None or admitted.state is AdmissionState.STUCK:
        return math.inf
    end = admitted.admitted_at + admitted.gang.run_time
    return max(end, now) if now < end + OVERDUE_GRACE else math.inf
