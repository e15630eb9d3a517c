"""Gauges of the state, the quota and the usage of queues and cohorts."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric

from muster.api.k8s.conditions import find_condition
from muster.api.kueue.queues import LocalQueue
from muster.controller.metrics.labels import FLAVOR_RESOURCE, LOCAL, QUEUE, queue_state
from muster.controller.metrics.workloads import WorkloadCounts
from muster.core.cache.cache import Cache
from muster.core.cache.past_usage import AccountKey
from muster.core.cache.quota_tree import QuotaNode
from muster.core.model.resources import ONE, FlavorResource

_UNITS = "Cores, bytes or devices"
_ANCESTORS = ("parent_cohort", "root_cohort")


def states(cache: Cache, counts: WorkloadCounts) -> Iterator[Metric]:
    status = Gauge("kueue_cluster_queue_status", "1 for its state", labels=[*QUEUE, "status"])
    info = Gauge("kueue_cluster_queue_info", "Its place in the tree", labels=[*QUEUE, *_ANCESTORS])
    share = Gauge("kueue_cluster_queue_weighted_share", "Per mille", labels=[*QUEUE, "cohort"])
    for name in counts.queues:
        quota, parent = cache.tree.queues[name], cache.config.queues[name].parent
        state = queue_state(cache.tree.inactive.get(name))
        for each in ("pending", "active", "terminating"):
            status.add_metric([name, each], int(each == state))
        info.add_metric([name, parent, quota.root.name if quota.parent else ""], 1)
        if quota.fair_sharing:
            share.add_metric([name, parent], _share(quota))
    yield from (status, info, share)


def local_states(local_queues: Iterable[LocalQueue]) -> Iterator[Metric]:
    status = Gauge("kueue_local_queue_status", "1 for its state", labels=[*LOCAL, "active"])
    for local in local_queues:
        active = find_condition(local.status.conditions, "Active")
        state = str(active.holds) if active else "Unknown"
        for each in ("True", "False", "Unknown"):
            meta = local.metadata
            status.add_metric([meta.namespace, meta.name, each], int(each == state))
    yield status


def quotas(cache: Cache, counts: WorkloadCounts) -> Iterator[Metric]:
    usage, reservation, nominal, borrowing, lending = families = [
        Gauge(f"kueue_cluster_queue_{word}", _UNITS, labels=["cohort", *QUEUE, *FLAVOR_RESOURCE])
        for word in (
            "resource_usage",
            "resource_reservation",
            "nominal_quota",
            "borrowing_limit",
            "lending_limit",
        )
    ]
    pending = Gauge("kueue_cluster_queue_resource_pending", _UNITS, labels=[*QUEUE, "resource"])
    for name, totals in counts.queues.items():
        queue = cache.config.queues[name]
        for fr, quota in queue.quotas.items():
            key = [queue.parent, name, *fr]
            usage.add_metric(key, totals.usage[fr] / ONE)
            reservation.add_metric(key, totals.reserved[fr] / ONE)
            borrowing.add_metric(key, _limit(quota.borrowing_limit))
            lending.add_metric(key, _limit(quota.lending_limit))
            # A Volcano Queue with no `deserved` shares by weight. A quota of 0 would look exceeded.
            if quota.nominal or not cache.tree.queues[name].is_spare:
                nominal.add_metric(key, quota.nominal / ONE)
        for resource in sorted({fr.resource for fr in queue.quotas}):
            pending.add_metric([name, resource], totals.requested(resource) / ONE)
    yield from (*families, pending)


def local_usage(cache: Cache, counts: WorkloadCounts) -> Iterator[Metric]:
    for word in ("usage", "reservation"):
        gauge = Gauge(
            f"kueue_local_queue_resource_{word}", _UNITS, labels=[*LOCAL, *FLAVOR_RESOURCE]
        )
        for key, totals in counts.local_queues.items():
            queue = cache.config.queues.get(cache.config.local_queues[key].queue)
            for fr in queue.quotas if queue else ():
                amounts = totals.usage if word == "usage" else totals.reserved
                gauge.add_metric([*key, *fr], amounts[fr] / ONE)
        yield gauge


def past_usage(cache: Cache) -> Metric:
    name = "kueue_local_queue_admission_fair_sharing_usage"
    gauge = Gauge(name, "Past usage by weight; the least goes first", labels=[*LOCAL, *QUEUE])
    for key, local in cache.config.local_queues.items():
        if local.queue in cache.past_usage.scales:
            standing = cache.past_usage.standing(AccountKey(local.queue, *key))
            gauge.add_metric([*key, local.queue], standing.usage)
    return gauge


def cohorts(cache: Cache, counts: WorkloadCounts) -> Iterator[Metric]:
    info = Gauge("kueue_cohort_info", "Its place in the tree", labels=["cohort", *_ANCESTORS])
    share = Gauge("kueue_cohort_weighted_share", "Per mille", labels=["cohort"])
    admitted = Gauge(
        "kueue_cohort_subtree_admitted_active_workloads", "Admitted below it", labels=["cohort"]
    )
    quota = Gauge("kueue_cohort_subtree_quota", _UNITS, labels=["cohort", *FLAVOR_RESOURCE])
    reserved = Gauge(
        "kueue_cohort_subtree_resource_reservations", _UNITS, labels=["cohort", *FLAVOR_RESOURCE]
    )
    for name, cohort in cache.tree.cohorts.items():
        info.add_metric([name, cohort.parent.name if cohort.parent else "", cohort.root.name], 1)
        if cohort.fair_sharing:
            share.add_metric([name], _share(cohort))
        below = [counts.queues[q.name] for q in cohort.leaves if q.name in counts.queues]
        admitted.add_metric([name], sum(totals.admitted for totals in below))
        used = Counter[FlavorResource]()
        for totals in below:
            used.update(totals.reserved)
        frs = {fr for leaf in (cohort, *cohort.leaves) for fr in leaf.spec.quotas}
        for fr in sorted(frs.union(fr for fr, amount in cohort.capacity.items() if amount)):
            reserved.add_metric([name, *fr], used[fr] / ONE)
            if (amount := cohort.capacity.get(fr, 0)) > 0:
                quota.add_metric([name, *fr], amount / ONE)
    yield from (info, share, admitted, quota, reserved)


def _limit(amount: int | None) -> float:
    return math.inf if amount is None else amount / ONE


def _share(quota: QuotaNode) -> float:
    infinite, per_mille = quota.share()
    return math.nan if infinite else per_mille
