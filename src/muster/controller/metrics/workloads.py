"""Gauges of how many Workloads wait, run and have finished."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric

from muster.controller.metrics import labels
from muster.controller.metrics.labels import LOCAL, QUEUE
from muster.core.model.queues import Setup
from muster.core.model.resources import ONE, PODS, Amounts, Slot
from muster.core.model.wait_reason import Reason, Wait
from muster.core.workload.info import Record

STATUSES = ("active", "inadmissible")
# Kueue's words for why a Workload has no quota. A wait that it does not know keeps its own.
_CAUSES = {
    None: "PendingEvaluation",
    Wait.TURN: "PendingEvaluation",
    Wait.QUOTA: "WaitingForQuota",
    Wait.PREEMPTING: "WaitingForPreemptedWorkloads",
    Wait.HELD: "Deactivated",
    Wait.QUEUE_INACTIVE: "Suspended",
    Wait.NO_QUEUE: "Misconfigured",
    Wait.WRONG_NAMESPACE: "Misconfigured",
    Wait.INVALID: "Misconfigured",
    Wait.TOO_LARGE: "ExceedsMaxQuota",
    Wait.NO_FLAVOR: "NoMatchingFlavor",
    Wait.GATED: "AdmissionGated",
}


@dataclass(slots=True)
class Tally:
    """The Workloads of one queue."""

    waiting: Counter[Wait | None] = field(default_factory=Counter)
    pods: Counter[Amounts] = field(default_factory=Counter)  # of those that wait, by their requests
    oldest: float | None = None  # since when, of those that wait and could start
    held: int = 0
    admitted: int = 0
    usage: Counter[Slot] = field(default_factory=Counter)
    finished: int = 0

    def add(self, record: Record) -> None:
        if record.finished:
            self.finished += 1
        elif record.admission:
            self.admitted += 1
            self.usage.update(record.admission.usage(record.gang))
        elif record.pending:
            wait = record.reason.wait if record.reason else None
            self.waiting[wait] += 1
            for role in record.gang.roles:
                self.pods[role.requests] += role.count
            if not (wait and wait.hopeless):
                self.oldest = min(self.oldest or record.waits_since, record.waits_since)
        elif not record.active and not record.deleting:
            self.held += 1

    def pending(self, status: str) -> int:
        return sum(count for wait, count in self.waiting.items() if _status(wait) == status)

    def requested(self, resource: str) -> int:
        if resource == PODS:
            return self.pods.total() * ONE
        return sum(requests[resource] * count for requests, count in self.pods.items())

    def causes(self) -> Counter[str]:
        causes = Counter({_CAUSES[Wait.HELD]: self.held})
        for wait, count in self.waiting.items():
            causes[_CAUSES.get(wait) or Wait(wait).value] += count
        return +causes


class Census:
    """Every Workload, by queue. Those whose queue does not exist are under the empty name."""

    def __init__(self, setup: Setup, records: Iterable[Record]) -> None:
        tallies = defaultdict(Tally, {name: Tally() for name in labels.cluster_queues(setup)})
        self.local_queues = {key: Tally() for key in labels.local_queues(setup)}
        for record in records:
            tallies[labels.cluster_queue_of(setup, record)].add(record)
            if key := labels.local_queue_of(setup, record.gang):
                self.local_queues[key].add(record)
        self.astray = tallies.pop("", Tally())
        self.queues = dict(tallies)


def status_of(reason: Reason | None) -> str:
    return _status(reason.wait if reason else None)


def _status(wait: Wait | None) -> str:
    return "active" if wait in (None, Wait.TURN) else "inadmissible"


def counts(census: Census) -> Iterator[Metric]:
    yield from _counts("kueue", QUEUE, (((name,), each) for name, each in census.queues.items()))
    yield from _counts("kueue_local_queue", LOCAL, census.local_queues.items())


def _counts(
    prefix: str, names: tuple[str, ...], tallies: Iterable[tuple[tuple[str, ...], Tally]]
) -> Iterator[Metric]:
    pending = Gauge(f"{prefix}_pending_workloads", "Waiting", labels=[*names, "status"])
    admitted = Gauge(f"{prefix}_admitted_active_workloads", "Admitted", labels=names)
    reserving = Gauge(f"{prefix}_reserving_active_workloads", "Charged", labels=names)
    finished = Gauge(f"{prefix}_finished_workloads", "Ended, and not yet deleted", labels=names)
    for key, tally in tallies:
        for status in STATUSES:
            pending.add_metric([*key, status], tally.pending(status))
        admitted.add_metric(key, tally.admitted)
        reserving.add_metric(key, tally.admitted)
        finished.add_metric(key, tally.finished)
    yield from (pending, admitted, reserving, finished)


def reasons(census: Census, setup: Setup, now: float) -> Iterator[Metric]:
    why, text = [*QUEUE, "reason", "underlying_cause"], "Waiting or held"
    unadmitted = Gauge("kueue_unadmitted_workloads", text, labels=why)
    local = Gauge("kueue_local_queue_unadmitted_workloads", text, labels=[*LOCAL, *why])
    waiting = Gauge("muster_waiting_jobs", "By their `wait`", labels=[*QUEUE, "reason"])
    longest = Gauge("muster_oldest_wait_seconds", "Of the jobs that could start", labels=QUEUE)
    for queue, tally in (*census.queues.items(), ("", census.astray)):
        for cause, count in tally.causes().items():
            unadmitted.add_metric([queue, "NoReservation", cause], count)
        for wait, count in tally.waiting.items():
            waiting.add_metric([queue, wait.value if wait else ""], count)
        if queue:
            longest.add_metric([queue], now - (tally.oldest or now))
    for key, tally in census.local_queues.items():
        queue = setup.local_queues[key].queue
        where = [*key, queue if queue in setup.queues else ""]
        for cause, count in tally.causes().items():
            local.add_metric([*where, "NoReservation", cause], count)
    yield from (unadmitted, local, waiting, longest)
