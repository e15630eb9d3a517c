"""The counters and histograms, with Kueue's names and buckets."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from prometheus_client import Counter, Histogram, Metric

from muster.controller.metrics.labels import LOCAL, QUEUE, LocalKey

_CLASS = ("priority_class",)
_CAUSE = ("reason", "underlying_cause")


def _doubling(count: int) -> tuple[float, ...]:
    return (1.0, *(2.5 * 2**power for power in range(count - 1)))


_HOURS, _HALF_A_DAY, _FOUR_DAYS = _doubling(14), _doubling(16), _doubling(19)
_SECONDS = tuple(0.01 * 2**power for power in range(11))
_GO_DEFAULTS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)


class Scope(NamedTuple):
    """The label values under which a Workload is counted."""

    queue: str
    local: LocalKey | None
    priority_class: str


class QueueCounter(NamedTuple):
    """A counter by ClusterQueue, and the same counter by LocalQueue."""

    cluster: Counter
    local: Counter

    def inc(self, scope: Scope, *more: str) -> None:
        self.cluster.labels(scope.queue, scope.priority_class, *more).inc()
        if scope.local:
            self.local.labels(*scope.local, scope.priority_class, *more).inc()


class QueueHistogram(NamedTuple):
    cluster: Histogram
    local: Histogram

    def observe(self, scope: Scope, seconds: float) -> None:
        self.cluster.labels(scope.queue, scope.priority_class).observe(seconds)
        if scope.local:
            self.local.labels(*scope.local, scope.priority_class).observe(seconds)


class Instruments:
    def __init__(self) -> None:
        self._all: dict[Counter | Histogram, Sequence[str]] = {}  # with their labels
        counter, histogram = self._counter, self._histogram

        self.attempts = counter("admission_attempts", "Passes of the scheduler", ["result"])
        self.attempt_duration = histogram(
            "admission_attempt_duration", "Of one pass", ["result"], _GO_DEFAULTS
        )
        self.creation_latency = histogram(
            "workload_creation_latency", "From a job to its Workload", ["job_kind"], _SECONDS
        )

        self.reserved = self._counters("quota_reserved_workloads", "Reservations of quota")
        self.admitted = self._counters("admitted_workloads", "Admissions")
        self.admitted_in_cohort = counter(
            "cohort_subtree_admitted_workloads", "Admissions below it", ["cohort", *_CLASS]
        )
        self.finished = self._counters("finished_workloads", "Workloads that have ended")

        # By ClusterQueue these two have more buckets than Kueue's, as a wait for GPUs can be days.
        self.reserved_wait = self._histograms(
            "quota_reserved_wait_time", "From queued to reserved", _FOUR_DAYS, _HOURS
        )
        self.admission_wait = self._histograms(
            "admission_wait_time", "From queued to admitted", _FOUR_DAYS, _HOURS
        )
        self.checks_wait = self._histograms(
            "admission_checks_wait_time", "From reserved to admitted"
        )
        self.ready_wait = self._histograms("ready_wait_time", "From queued to ready")
        self.admitted_until_ready = self._histograms(
            "admitted_until_ready_wait_time", "From admitted to ready"
        )
        self.execution_time = self._histograms(
            "execution_time", "Admitted, in all attempts", _HALF_A_DAY, _HALF_A_DAY
        )

        self.evicted = self._counters("evicted_workloads", "Admissions taken back", *_CAUSE)
        self.evicted_once = counter(
            "evicted_workloads_once", "Once for each Workload and cause", [*QUEUE, *_CLASS, *_CAUSE]
        )
        self.preempted = counter(
            "preempted_workloads", "Victims", ["preempting_cluster_queue", "reason"]
        )
        self.ready_to_evicted = histogram(
            "pods_ready_to_evicted_time", "From ready to evicted", [*QUEUE, *_CAUSE], _HOURS
        )
        self.eviction_latency = histogram(
            "workload_eviction_latency", "From evicted to released", [*QUEUE, "reason"], _HOURS
        )

    def collect(self) -> Iterator[Metric]:
        for instrument in self._all:
            yield from instrument.collect()

    def start_at_zero(self, queue: str) -> None:
        """Create a queue's series before its first job, which `rate` would otherwise miss."""
        usual = (self.reserved, self.admitted, self.finished)
        for each in (*usual, self.reserved_wait, self.admission_wait):
            each.cluster.labels(queue, "")

    def remove(self, **labels: str) -> None:
        """Remove every series that has these labels."""
        for instrument, names in self._all.items():
            if labels.keys() <= set(names):
                instrument.remove_by_labels(labels)

    def _counter(self, name: str, text: str, labels: Sequence[str]) -> Counter:
        counter = Counter(f"kueue_{name}_total", text, labels, registry=None)
        self._all[counter] = labels
        return counter

    def _histogram(
        self, name: str, text: str, labels: Sequence[str], buckets: Sequence[float]
    ) -> Histogram:
        histogram = Histogram(f"kueue_{name}_seconds", text, labels, registry=None, buckets=buckets)
        self._all[histogram] = labels
        return histogram

    def _counters(self, name: str, text: str, *more: str) -> QueueCounter:
        return QueueCounter(
            self._counter(name, text, [*QUEUE, *_CLASS, *more]),
            self._counter(f"local_queue_{name}", text, [*LOCAL, *_CLASS, *more]),
        )

    def _histograms(
        self,
        name: str,
        text: str,
        buckets: Sequence[float] = _HOURS,
        local_buckets: Sequence[float] = _HOURS,
    ) -> QueueHistogram:
        return QueueHistogram(
            self._histogram(name, text, [*QUEUE, *_CLASS], buckets),
            self._histogram(f"local_queue_{name}", text, [*LOCAL, *_CLASS], local_buckets),
        )
