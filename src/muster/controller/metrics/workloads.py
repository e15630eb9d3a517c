"""Gauges of how many Workloads wait, run and have finished."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric

from muster.controller.metrics import labels
from muster.controller.metrics.labels import LOCAL, QUEUE
from muster.core.model.queues import QueueConfig
from muster.core.model.resources import ONE, PODS, FlavorResource, Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload.info import WorkloadInfo

STATUSES = ("active", "inadmissible")
_AWAITS_CHECKS = ("UnsatisfiedAdmissionChecks", "")
# Kueue's words for why a Workload has no quota. Any other wait code is shown as it is.
_CAUSES = {
    None: "PendingEvaluation",
    WaitCode.TURN: "PendingEvaluation",
    WaitCode.QUOTA: "WaitingForQuota",
    WaitCode.PREEMPTING: "WaitingForPreemptedWorkloads",
    WaitCode.HELD: "Deactivated",
    WaitCode.QUEUE_INACTIVE: "Suspended",
    WaitCode.NO_QUEUE: "Misconfigured",
    WaitCode.WRONG_NAMESPACE: "Misconfigured",
    WaitCode.INVALID: "Misconfigured",
    WaitCode.TOO_LARGE: "ExceedsMaxQuota",
    WaitCode.NO_FLAVOR: "NoMatchingFlavor",
    WaitCode.GATED: "AdmissionGated",
}


@dataclass(slots=True)
class QueueCounts:
    """The Workloads of one queue."""

    waiting: Counter[WaitCode | None] = field(default_factory=Counter)
    pods: Counter[Resources] = field(default_factory=Counter)  # of waiting jobs, by their requests
    oldest: float | None = None  # the earliest `waits_since` of a job that could start
    held: int = 0
    admitted: int = 0
    usage: Counter[FlavorResource] = field(default_factory=Counter)
    awaiting_checks: int = 0
    reserved: Counter[FlavorResource] = field(default_factory=Counter)  # with `usage`
    finished: int = 0

    def add(self, info: WorkloadInfo) -> None:
        if info.finished:
            self.finished += 1
        elif info.admission:
            self.admitted += 1
            self.usage.update(usage := info.admission.usage(info.gang))
            self.reserved.update(usage)
        elif info.reserved_quota:
            self.awaiting_checks += 1
            self.reserved.update(info.reserved_quota.usage(info.gang))
        elif info.pending:
            wait = info.reason.code if info.reason else None
            self.waiting[wait] += 1
            for role in info.gang.roles:
                self.pods[role.charge] += role.count
            if not (wait and wait.is_permanent):
                self.oldest = min(self.oldest or info.waits_since, info.waits_since)
        elif not info.active and not info.deleting:
            self.held += 1

    def pending(self, status: str) -> int:
        return sum(count for wait, count in self.waiting.items() if _status(wait) == status)

    def requested(self, resource: str) -> int:
        if resource == PODS:
            return self.pods.total() * ONE
        return sum(requests[resource] * count for requests, count in self.pods.items())

    def causes(self) -> Counter[str]:
        causes = Counter({_CAUSES[WaitCode.HELD]: self.held})
        for wait, count in self.waiting.items():
            causes[_CAUSES.get(wait) or WaitCode(wait).value] += count
        return +causes


class WorkloadCounts:
    """Every Workload, counted by its queue and by its LocalQueue."""

    def __init__(self, config: QueueConfig, infos: Iterable[WorkloadInfo]) -> None:
        known = {name: QueueCounts() for name in labels.cluster_queues(config)}
        by_queue = defaultdict(QueueCounts, known)
        self.local_queues = {key: QueueCounts() for key in labels.local_queues(config)}
        for info in infos:
            by_queue[labels.cluster_queue_of(config, info)].add(info)
            if key := labels.local_queue_of(config, info.gang):
                self.local_queues[key].add(info)
        self.without_queue = by_queue.pop("", QueueCounts())
        self.queues = dict(by_queue)


def status_of(reason: WaitReason | None) -> str:
    return _status(reason.code if reason else None)


def _status(wait: WaitCode | None) -> str:
    return "active" if wait in (None, WaitCode.TURN) else "inadmissible"


def counts(counts: WorkloadCounts) -> Iterator[Metric]:
    yield from _counts("kueue", QUEUE, (((name,), each) for name, each in counts.queues.items()))
    yield from _counts("kueue_local_queue", LOCAL, counts.local_queues.items())


def _counts(
    prefix: str, names: tuple[str, ...], by_queue: Iterable[tuple[tuple[str, ...], QueueCounts]]
) -> Iterator[Metric]:
    pending = Gauge(f"{prefix}_pending_workloads", "Waiting", labels=[*names, "status"])
    admitted = Gauge(f"{prefix}_admitted_active_workloads", "Admitted", labels=names)
    reserving = Gauge(f"{prefix}_reserving_active_workloads", "Charged", labels=names)
    finished = Gauge(f"{prefix}_finished_workloads", "Ended, and not yet deleted", labels=names)
    for key, totals in by_queue:
        for status in STATUSES:
            pending.add_metric([*key, status], totals.pending(status))
        admitted.add_metric(key, totals.admitted)
        reserving.add_metric(key, totals.admitted + totals.awaiting_checks)
        finished.add_metric(key, totals.finished)
    yield from (pending, admitted, reserving, finished)


def reasons(counts: WorkloadCounts, config: QueueConfig, now: float) -> Iterator[Metric]:
    why, text = [*QUEUE, "reason", "underlying_cause"], "Waiting or held"
    unadmitted = Gauge("kueue_unadmitted_workloads", text, labels=why)
    local = Gauge("kueue_local_queue_unadmitted_workloads", text, labels=[*LOCAL, *why])
    waiting = Gauge("muster_waiting_jobs", "By their `wait`", labels=[*QUEUE, "reason"])
    longest = Gauge("muster_oldest_wait_seconds", "Of the jobs that could start", labels=QUEUE)
    for queue, totals in (*counts.queues.items(), ("", counts.without_queue)):
        for cause, count in totals.causes().items():
            unadmitted.add_metric([queue, "NoReservation", cause], count)
        if totals.awaiting_checks:
            unadmitted.add_metric([queue, *_AWAITS_CHECKS], totals.awaiting_checks)
            waiting.add_metric([queue, WaitCode.CHECK.value], totals.awaiting_checks)
        for wait, count in totals.waiting.items():
            waiting.add_metric([queue, wait.value if wait else ""], count)
        if queue:
            longest.add_metric([queue], now - (totals.oldest or now))
    for key, totals in counts.local_queues.items():
        queue = config.local_queues[key].queue
        where = [*key, queue if queue in config.queues else ""]
        for cause, count in totals.causes().items():
            local.add_metric([*where, "NoReservation", cause], count)
        if totals.awaiting_checks:
            local.add_metric([*where, *_AWAITS_CHECKS], totals.awaiting_checks)
    yield from (unadmitted, local, waiting, longest)
