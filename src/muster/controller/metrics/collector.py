"""One scrape. Gauges are computed from the present state, and counters come from the `Recorder`."""

import platform
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from prometheus_client import disable_created_metrics
from prometheus_client.core import CounterMetricFamily, InfoMetricFamily, Metric
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from muster.api.kueue.queues import LocalQueue
from muster.controller.metrics import queues, workloads
from muster.controller.metrics.labels import QUEUE
from muster.controller.metrics.recorder import Recorder
from muster.core.scheduler.scheduler import Scheduler
from muster.core.workload.info import WorkloadInfo
from muster.version import __version__


class Sources(NamedTuple):
    """What a leader's metrics are read from."""

    scheduler: Scheduler
    recorder: Recorder
    workloads: Iterable[WorkloadInfo]
    local_queues: Iterable[LocalQueue]
    reconcile_errors: int


class Metrics(Collector):
    def __init__(self, sources: Callable[[], Sources | None], *, elected: bool) -> None:
        """`sources` gives None while this replica is not the leader."""
        # Kueue has no `_created` series.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._sources = sources
        self._role = {"replica_role": "leader" if elected else "standalone"}

    def collect(self) -> Iterator[Metric]:
        sources = self._sources()
        yield Gauge("muster_leader", "Whether this replica decides", int(bool(sources)))
        yield _build_info()
        for family in _of_leader(sources, time.time()) if sources else ():
            yield self._as_in_kueue(family)

    def _as_in_kueue(self, family: Metric) -> Metric:
        """Add Kueue's `replica_role`, and write a bucket's bound as Go does: 5, not 5.0."""
        for sample in family.samples if family.name.startswith("kueue_") else ():
            sample.labels.update(self._role)
            if bound := sample.labels.get("le"):
                sample.labels["le"] = bound.removesuffix(".0")
        return family


def _build_info() -> Metric:
    about = {
        "git_version": f"muster-{__version__}",
        "compiler": f"{platform.python_implementation()}-{platform.python_version()}",
        "platform": f"{platform.system().lower()}/{platform.machine()}",
    }
    return InfoMetricFamily("kueue_build", "What serves these metrics", about)


def _of_leader(sources: Sources, now: float) -> Iterator[Metric]:
    errors = sources.reconcile_errors
    yield CounterMetricFamily("muster_reconcile_errors", "Attempts that failed", errors)
    yield from sources.recorder.collect(now)
    cache = sources.scheduler.cache
    counts = workloads.WorkloadCounts(cache.config, sources.workloads)
    yield from workloads.counts(counts)
    yield from workloads.reasons(counts, cache.config, now)
    yield _equivalence_classes(sources.scheduler, counts)
    yield from queues.states(cache, counts)
    yield from queues.quotas(cache, counts)
    yield from queues.cohorts(cache, counts)
    yield from queues.local_states(sources.local_queues)
    yield from queues.local_usage(cache, counts)
    yield queues.past_usage(cache)


def _equivalence_classes(scheduler: Scheduler, workload_counts: workloads.WorkloadCounts) -> Metric:
    text = "Groups of waiting Workloads that are alike"
    gauge = Gauge("kueue_pending_scheduling_hashes", text, labels=[*QUEUE, "status"])
    for queue in workload_counts.queues:
        heads = (eq_class.head.uid for eq_class in scheduler.pending.by_name[queue].classes())
        counts = Counter(workloads.status_of(scheduler.reason(uid)) for uid in heads)
        for status in workloads.STATUSES:
            gauge.add_metric([queue, status], counts[status])
    return gauge
