"""Prometheus metrics, read from the present state at each scrape."""

from collections.abc import Callable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.controller.term import Term
from muster.core.books import Tenure


class Metrics(Collector):
    def __init__(self, current_term: Callable[[], Term | None]) -> None:
        self._current_term = current_term

    def collect(self) -> Iterator[Metric]:
        term = self._current_term()
        yield GaugeMetricFamily("muster_leader", "Whether this replica decides", int(bool(term)))
        if term is None:
            return
        lanes = (term.job_work, term.queue_work, term.commands.work, term.pod_groups.work)
        errors = sum(lane.errors for lane in lanes)
        yield CounterMetricFamily("muster_reconcile_errors", "Attempts that failed", errors)
        labels = ["cluster_queue"]
        pending = GaugeMetricFamily("kueue_pending_workloads", "Waiting", labels=labels)
        admitted = GaugeMetricFamily("kueue_admitted_active_workloads", "Charged", labels=labels)
        books = term.books.scheduler.books
        for name in books.setup.queues:
            pending.add_metric([name], term.queues.pending(name))
            admitted.add_metric(
                [name], sum(h.tenure is not Tenure.PROMISED for h in books.in_queue(name))
            )
        yield from (pending, admitted)
