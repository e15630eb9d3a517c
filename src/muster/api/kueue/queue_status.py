"""The status of ClusterQueues, LocalQueues and Cohorts, computed from the scheduler's cache."""

import math
from collections import Counter
from collections.abc import Iterable

from muster.api.k8s.conditions import Condition, Conditions
from muster.api.kueue import past_usage
from muster.api.kueue import queues as kueue
from muster.api.schema.ignored_fields import note_ignored
from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode, cohort_inactive_reason
from muster.core.model.queues import STOPPED, InactiveReason, Queue, StopPolicy
from muster.core.model.resources import ONE, FlavorResource, format_quantity

_INFINITE_SHARE = 2**63 - 1


def cluster_queue_status(
    queue: kueue.ClusterQueue, cache: Cache, pending: int, now: float
) -> kueue.ClusterQueueStatus:
    name = queue.metadata.name
    reserving, admitted = _by_phase(cache, name)
    config = cache.config.queues[name]
    return kueue.ClusterQueueStatus(
        _conditions(queue, cache.tree.inactive.get(name), now),
        pending,
        len(reserving),
        len(admitted),
        _usage(config, reserving, with_borrowed=True),
        _usage(config, admitted, with_borrowed=True),
        _share(cache, cache.tree.queues[name]),
    )


def local_queue_status(
    local: kueue.LocalQueue, cache: Cache, pending: int, now: float
) -> kueue.LocalQueueStatus:
    key, name = (local.metadata.namespace, local.metadata.name), local.spec.cluster_queue
    queue, inactive = cache.config.queues.get(name), None
    if cache.config.local_queues[key].stop is not StopPolicy.NO:
        inactive = STOPPED
    elif queue is None:
        text = f"ClusterQueue {name!r} does not exist; create it"
        inactive = InactiveReason("ClusterQueueDoesNotExist", text)
    elif cause := cache.tree.inactive.get(name):
        text = f"ClusterQueue {name} is inactive: {cause.text}"
        inactive = InactiveReason("ClusterQueueIsInactive", text)
    keys = [(local.metadata.namespace, each) for each in cache.config.names_for(*key)]
    reserving, admitted = (
        [each for each in phase if (each.gang.namespace, each.gang.local_queue) in keys]
        for phase in _by_phase(cache, name)
    )
    reserved, used = (
        _usage(queue, each, with_borrowed=False) if queue else () for each in (reserving, admitted)
    )
    is_unweighed = queue and not queue.by_usage and cache.config.local_queues[key].weight != ONE
    conditions = _conditions(local, inactive, now, ["spec.fairSharing"] if is_unweighed else [])
    status = kueue.LocalQueueStatus(
        conditions, pending, len(reserving), len(admitted), reserved, used, used
    )
    status.fair_sharing, status.usage_scale = past_usage.render(local, cache.past_usage, now)
    return status


def cohort_status(cohort: kueue.Cohort, cache: Cache, now: float) -> kueue.CohortStatus:
    name = cohort.metadata.name
    conditions = _conditions(cohort, cohort_inactive_reason(cache.config, name), now)
    return kueue.CohortStatus(conditions, _share(cache, cache.tree.cohorts.get(name)))


def _by_phase(cache: Cache, queue: str) -> tuple[list[AdmittedWorkload], list[AdmittedWorkload]]:
    """The workloads that hold quota, and those of them that are admitted."""
    reserving = cache.admitted_in(queue)
    return reserving, [each for each in reserving if not each.admission.awaits_checks]


def _conditions(
    stored: kueue.ClusterQueue | kueue.LocalQueue | kueue.Cohort,
    inactive: InactiveReason | None,
    now: float,
    without_effect: Iterable[str] = (),
) -> tuple[Condition, ...]:
    conditions = Conditions(stored.status.conditions, stored.metadata.generation, now)
    if inactive:
        message = f"Cannot admit new workloads: {inactive.text}"
        conditions.set("Active", False, inactive.code, message)
    else:
        conditions.set("Active", True, "Ready", "Can admit new workloads")
    note_ignored(conditions, [*stored.ignored, *without_effect])
    return conditions.done()


def _usage(
    queue: Queue, workloads: Iterable[AdmittedWorkload], *, with_borrowed: bool
) -> tuple[kueue.FlavorUsage, ...]:
    used = Counter[FlavorResource]()
    for admitted in workloads:
        used.update(admitted.usage)

    def resource_usage(fr: FlavorResource) -> kueue.ResourceUsage:
        excess = max(used[fr] - queue.quotas[fr].nominal, 0) if queue.parent else 0
        borrowed = format_quantity(fr.resource, excess) if with_borrowed else None
        return kueue.ResourceUsage(fr.resource, format_quantity(fr.resource, used[fr]), borrowed)

    return tuple(
        kueue.FlavorUsage(
            flavor,
            tuple(resource_usage(FlavorResource(flavor, r)) for r in sorted(group.resources)),
        )
        for group in queue.groups
        for flavor in group.flavors
    )


def _share(cache: Cache, quota: QuotaNode | None) -> kueue.Share | None:
    if quota is None or not cache.config.fair_sharing:
        return None
    share = quota.share()
    return kueue.Share(
        _INFINITE_SHARE if share.infinite else min(math.ceil(share.per_mille), _INFINITE_SHARE)
    )
