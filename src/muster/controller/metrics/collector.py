"""One scrape: gauges are read from the present state, and counters from the term's meters."""

import platform
import time
from collections import Counter
from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.registry import Collector

from muster import __version__
from muster.controller.metrics import queues, workloads
from muster.controller.metrics.labels import QUEUE
from muster.controller.runtime.session import Term
from muster.core.scheduler.scheduler import Scheduler


class Metrics(Collector):
    def __init__(self, current_term: Callable[[], Term | None], *, elected: bool) -> None:
        self._current_term = current_term
        self._role = {"replica_role": "leader" if elected else "standalone"}

    def collect(self) -> Iterator[Metric]:
        term = self._current_term()
        yield Gauge("muster_leader", "Whether this replica decides", int(bool(term)))
        yield _build_info()
        for family in _of_term(term, time.time()) if term else ():
            yield self._as_in_kueue(family)

    def _as_in_kueue(self, family: Metric) -> Metric:
        """Go's client has no `_created` series, and writes a bucket's bound as 5, not 5.0."""
        family.samples = [each for each in family.samples if not each.name.endswith("_created")]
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
    info = Gauge("kueue_build_info", "What serves these metrics", labels=list(about))
    info.add_metric(list(about.values()), 1)
    return info


def _of_term(term: Term, now: float) -> Iterator[Metric]:
    lanes = (term.job_work, term.queue_work, term.commands.work, term.pod_groups.work)
    errors = sum(lane.errors for lane in lanes)
    yield CounterMetricFamily("muster_reconcile_errors", "Attempts that failed", errors)
    yield from term.books.meters.collect(now)
    cache = term.books.scheduler.cache
    census = workloads.Census(cache.config, term.books.records.values())
    yield from workloads.counts(census)
    yield from workloads.reasons(census, cache.config, now)
    yield _batches(term.books.scheduler, census)
    yield from queues.states(cache, census)
    yield from queues.quotas(cache, census)
    yield from queues.cohorts(cache, census)
    yield from queues.local_states(term.world.local_queues.values())
    yield from queues.local_usage(cache, census)


def _batches(scheduler: Scheduler, census: workloads.Census) -> Metric:
    text = "Groups of waiting Workloads that are alike"
    gauge = Gauge("kueue_pending_scheduling_hashes", text, labels=[*QUEUE, "status"])
    for queue in census.queues:
        heads = (eq_class.head.uid for eq_class in scheduler.pending.by_name[queue].classes())
        counts = Counter(workloads.status_of(scheduler.reason(uid)) for uid in heads)
        for status in workloads.STATUSES:
            gauge.add_metric([queue, status], counts[status])
    return gauge
