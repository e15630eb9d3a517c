"""Prometheus metrics, read from the present state at each scrape.

No label names a job, a pod, a node or a user, so the number of series follows that of the queues.
"""

import math
import time
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily as Total
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from muster.controller.bookkeeper import Bookkeeper
from muster.controller.meters import WAIT_BUCKETS, Meters
from muster.controller.term import Term
from muster.core.amounts import ONE, Slot
from muster.core.books import Books
from muster.core.queues import TERMINATING, Fault
from muster.core.reasons import Wait
from muster.formats.kueue.evictions import SPELLINGS, counted_as

QUEUE = ["cluster_queue"]
SLOT = ["cohort", "cluster_queue", "flavor", "resource"]


class Metrics(Collector):
    def __init__(self, current_term: Callable[[], Term | None]) -> None:
        self._current_term = current_term

    def collect(self) -> Iterator[Metric]:
        term, now = self._current_term(), time.time()
        yield Gauge("muster_leader", "Whether this replica decides", int(bool(term)))
        if term is None:
            return
        lanes = (term.job_work, term.queue_work, term.commands.work, term.pod_groups.work)
        errors = sum(lane.errors for lane in lanes)
        yield Total("muster_reconcile_errors", "Attempts that failed", errors)
        books = term.books.scheduler.books
        yield from _waiting(term.books, now)
        yield from _states(books)
        yield from _quotas(books)
        yield from _throughput(books, term.books.meters, now)
        yield from _setbacks(books, term.books.meters)


def _waiting(bookkeeper: Bookkeeper, now: float) -> Iterator[Metric]:
    """A job whose queue does not exist counts under the empty name."""
    setup = bookkeeper.scheduler.books.setup
    counts, oldest = Counter[tuple[str, Wait | None]](), dict.fromkeys(setup.queues, now)
    for record in bookkeeper.records.values():
        if record.pending:
            local = setup.local_queue(record.gang.namespace, record.gang.local_queue)
            queue = local.queue if local and local.queue in setup.queues else ""
            wait = record.reason.wait if record.reason else None
            counts[queue, wait] += 1
            if not (wait and wait.hopeless):
                oldest[queue] = min(oldest.get(queue, now), record.waits_since)
    by_reason = Gauge("muster_waiting_jobs", "By their `wait`", labels=[*QUEUE, "reason"])
    tried = Counter[tuple[str, bool]]()
    for (queue, wait), count in counts.items():
        by_reason.add_metric([queue, wait.value if wait else ""], count)
        tried[queue, wait not in (None, Wait.TURN)] += count
    pending = Gauge("kueue_pending_workloads", "Waiting", labels=[*QUEUE, "status"])
    longest = Gauge("muster_oldest_wait_seconds", "Of the jobs that could start", labels=QUEUE)
    for queue in setup.queues:
        pending.add_metric([queue, "active"], tried[queue, False])
        pending.add_metric([queue, "inadmissible"], tried[queue, True])
        longest.add_metric([queue], now - oldest[queue])
    yield from (by_reason, pending, longest)


def queue_state(fault: Fault | None) -> str:
    if fault is None:
        return "active"
    return "terminating" if fault.code == TERMINATING.code else "pending"


def _states(books: Books) -> Iterator[Metric]:
    status = Gauge("kueue_cluster_queue_status", "1 for its state", labels=[*QUEUE, "status"])
    share = Gauge("kueue_cluster_queue_weighted_share", "Per mille", labels=[*QUEUE, "cohort"])
    charged = [
        Gauge(f"kueue_{word}_active_workloads", "Charged", labels=QUEUE)
        for word in ("admitted", "reserving")
    ]
    for name, queue in books.setup.queues.items():
        fault, account = books.tree.faults.get(name), books.tree.queues[name]
        state = queue_state(fault)
        for each in ("pending", "active", "terminating"):
            status.add_metric([name, each], int(each == state))
        if account.fair_sharing:
            boundless, per_mille = account.share()
            share.add_metric([name, queue.parent], math.inf if boundless else per_mille)
        for family in charged:
            family.add_metric([name], len(books.admitted_in(name)))
    yield from (status, share, *charged)


def _quotas(books: Books) -> Iterator[Metric]:
    words = (
        "resource_usage",
        "resource_reservation",
        "nominal_quota",
        "borrowing_limit",
        "lending_limit",
    )
    families = [
        Gauge(f"kueue_cluster_queue_{w}", "Cores, bytes or devices", labels=SLOT) for w in words
    ]
    for name, queue in books.setup.queues.items():
        used = Counter[Slot]()
        for holding in books.admitted_in(name):
            used.update(holding.usage)
        for slot, quota in queue.quotas.items():
            limits = (quota.nominal, quota.borrowing_limit, quota.lending_limit)
            for family, amount in zip(families, (used[slot], used[slot], *limits), strict=True):
                if amount is not None:
                    family.add_metric([queue.parent, name, *slot], amount / ONE)
    yield from families


def _throughput(books: Books, meters: Meters, now: float) -> Iterator[Metric]:
    """With no admission checks, to reserve quota is to be admitted."""
    queues = {name: meters.of(name) for name in books.setup.queues}
    edges = [*map(str, WAIT_BUCKETS), "+Inf"]
    for did, doing in (("admitted", "admission"), ("quota_reserved", "quota_reserved")):
        total = Total(f"kueue_{did}_workloads", "Admissions", labels=QUEUE)
        waits = HistogramMetricFamily(f"kueue_{doing}_wait_time_seconds", "Waits", labels=QUEUE)
        for name, meter in queues.items():
            total.add_metric([name], sum(meter.waits))
            waits.add_metric(
                [name], list(zip(edges, accumulate(meter.waits), strict=True)), meter.waited
            )
        yield from (total, waits)
    finished = Total("kueue_finished_workloads", "Ended while admitted", labels=QUEUE)
    hours = Total("muster_gpu_hours", "Charged, of every resource that ends in /gpu", labels=QUEUE)
    for name, meter in queues.items():
        finished.add_metric([name], meter.finished)
        hours.add_metric([name], meter.gpu_hours(now))
    yield from (finished, hours)


def _setbacks(books: Books, meters: Meters) -> Iterator[Metric]:
    causes = [*QUEUE, "reason", "underlying_cause"]
    evicted = Total("kueue_evicted_workloads", "Admissions taken back", labels=causes)
    by_whom = ["preempting_cluster_queue", "reason"]
    preempted = Total("kueue_preempted_workloads", "Victims", labels=by_whom)
    for name in books.setup.queues:
        meter, spelled = meters.of(name), Counter[tuple[str, str]]()
        for cause, count in meter.evicted.items():
            spelled[counted_as(cause)] += count
        for reason, count in spelled.items():
            evicted.add_metric([name, *reason], count)
        for cause, count in meter.preempted.items():
            preempted.add_metric([name, SPELLINGS[cause]], count)
    restarts = Total("muster_restarts", "Of jobs whose pods muster makes", labels=["cause"])
    for fault, count in meters.restarts.items():
        restarts.add_metric([fault], count)
    yield from (evicted, preempted, restarts)
