"""When the waiting gangs will start, found by running the real scheduler on a copy of its state.

Every gang is taken to run for as long as it says, one that says nothing is taken never to end, and
no other gang arrives. Admission checks are taken to pass at once. Only the front of each queue gets
an estimate, but the gangs behind it take part too, since they compete with the fronts of others.
"""

import math
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import chain

from msgspec import Struct
from msgspec.structs import replace

from muster.core.cache.cache import AdmissionState, AdmittedWorkload
from muster.core.cache.past_usage import Account, AccountKey
from muster.core.estimation.virtual_run import EventKind, VirtualRun
from muster.core.model.checks import Answers
from muster.core.model.devices import DeviceAllocation, DeviceClasses, DeviceSlice
from muster.core.model.gang import Gang
from muster.core.model.queues import QueueConfig
from muster.core.placement.cluster import ClusterState
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.resource_quota import NamespaceQuota
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import StartEstimate, WorkloadInfo

DEPTH = 100  # gangs at the front of each queue, which get an estimate
MOST_WAITING = 5000  # that take part, in all queues together, but at least one in each
LAXITY = 0.01  # see `VirtualRun`; far less than the change at which an estimate is written again
OVERDUE_GRACE = 120.0  # seconds past its time, after which nobody knows when a gang will end


class Snapshot(Struct, frozen=True):
    """The scheduler's state as immutable values, so that another thread can work on it."""

    now: float
    config: QueueConfig
    nodes: Mapping[str, Node]
    device_classes: DeviceClasses
    slices: Mapping[str, DeviceSlice]
    allocations: Mapping[str, DeviceAllocation]
    pods: Mapping[str, PodInfo]
    resource_quotas: Sequence[tuple[str, str, NamespaceQuota]]
    admitted: Sequence[AdmittedWorkload]
    waiting: Sequence[Gang]
    reserved: Sequence[Gang]
    wanted: frozenset[str]  # the UIDs of the gangs that get an estimate
    last_taken: frozenset[str]  # of each queue that was cut short, the last gang that takes part
    accounts: Mapping[AccountKey, Account]
    sampled_at: float

    @classmethod
    def of(cls, scheduler: Scheduler, now: float) -> "Snapshot":
        cache, cluster = scheduler.cache, scheduler.cache.cluster
        reserved = [each.gang for each in scheduler.planner.reservations.by_queue.values()]
        lengths = {pending: pending.length() for pending in scheduler.pending.by_name.values()}
        depth = _depth(list(lengths.values()))
        taken = {pending: pending.front(depth) for pending in lengths}
        devices = cluster.nodes.devices
        return cls(
            now,
            cache.config,
            dict(devices.listed),
            devices.classes,
            devices.pools.slices(),
            dict(devices.allocations.by_claim),
            dict(cluster.pods()),
            cluster.quotas.without_usage(),
            list(cache.workloads.values()),
            list({gang.uid: gang for gang in chain(*taken.values(), reserved)}.values()),
            reserved,
            frozenset(g.uid for g in chain(*(each[:DEPTH] for each in taken.values()), reserved)),
            frozenset(each[-1].uid for pending, each in taken.items() if lengths[pending] > depth),
            dict(cache.past_usage.accounts),
            cache.past_usage.sampled_at,
        )


def _depth(lengths: Sequence[int]) -> int:
    """How many gangs of each queue take part. Each costs as much as a real job's end does."""
    too_deep = bisect_right(
        range(MOST_WAITING + 1), MOST_WAITING, key=lambda depth: sum(min(n, depth) for n in lengths)
    )
    return max(too_deep - 1, 1)


def is_worthwhile(scheduler: Scheduler) -> bool:
    workloads = scheduler.cache.workloads.values()
    return bool(scheduler.pending.gangs) and any(w.gang.run_time is not None for w in workloads)


def estimate_starts(snapshot: Snapshot) -> dict[str, StartEstimate]:
    """Expected starts by UID, for the gangs whose start depends on no unknown end.

    Once a queue that was cut short has started its last gang, those that were left out would
    compete for room. So every later start is only a lower bound.
    """
    run = _virtual_run(snapshot)
    wanted, starts, until, is_lower_bound = set(snapshot.wanted), {}, snapshot.now, False
    while wanted and until < math.inf:
        for kind, admitted in run.run_to(until):
            if kind is not EventKind.STARTED:
                continue
            if (uid := admitted.gang.uid) in wanted:
                wanted.remove(uid)
                starts[uid] = StartEstimate(run.now, is_lower_bound=is_lower_bound)
            is_lower_bound = is_lower_bound or uid in snapshot.last_taken
        until = run.next_end()
    return starts


def _virtual_run(snapshot: Snapshot) -> VirtualRun:
    copy, now = Scheduler(), snapshot.now
    run, cluster = VirtualRun(copy, now, lambda gang: gang.run_time, LAXITY), copy.cache.cluster
    copy.cache.past_usage.accounts = dict(snapshot.accounts)
    copy.cache.past_usage.sampled_at = snapshot.sampled_at
    copy.configure(snapshot.config)
    _fill(cluster, snapshot)
    for each in snapshot.admitted:
        if each.admission.awaits_checks:
            if each.state is AdmissionState.ADMITTED:
                checks = Answers(updates=each.admission.updates)
                copy.upsert(WorkloadInfo(each.gang, reserved_quota=each.admission, checks=checks))
            continue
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
        if not gang.holds_quota:
            copy.upsert(WorkloadInfo(gang))
    copy.planner.previously_reserved.update(gang.uid for gang in snapshot.reserved)
    return run


def _fill(cluster: ClusterState, snapshot: Snapshot) -> None:
    for name, node in snapshot.nodes.items():
        cluster.set_node(name, node)
    cluster.set_device_classes(snapshot.device_classes)
    for name, devices in snapshot.slices.items():
        cluster.set_slice(name, devices)
    bound = {uid for uid, pod in snapshot.pods.items() if pod.node}
    for claim, allocation in snapshot.allocations.items():
        if not allocation.pods or allocation.pods & bound:  # the others are only in transit
            cluster.set_allocation(claim, replace(allocation, pods=allocation.pods & bound))
    for uid, pod in snapshot.pods.items():
        cluster.set_pod(uid, pod)
    for quota in snapshot.resource_quotas:
        cluster.set_resource_quota(*quota)


def _end(admitted: AdmittedWorkload, now: float) -> float:
    if admitted.state is AdmissionState.EVICTED:
        return now
    if admitted.gang.run_time is None or admitted.state is AdmissionState.STUCK:
        return math.inf
    end = admitted.admitted_at + admitted.gang.run_time
    return max(end, now) if now < end + OVERDUE_GRACE else math.inf
