"""The status of queues and cohorts, from the books."""

import math
from collections import Counter
from collections.abc import Iterable

from muster.api.k8s.conditions import Condition, Conditions
from muster.api.kueue import queues as kueue
from muster.api.schema.ignored_fields import note_ignored
from muster.core.cache.cache import Books, Holding
from muster.core.cache.quota_tree import Account, cohort_fault
from muster.core.model.queues import STOPPED, InactiveReason, Queue, StopPolicy
from muster.core.model.resources import FlavorResource, format_quantity

_BOUNDLESS = 2**63 - 1


def cluster_queue_status(
    queue: kueue.ClusterQueue, books: Books, pending: int, now: float
) -> kueue.ClusterQueueStatus:
    name = queue.metadata.name
    admitted = books.admitted_in(name)
    usage = _usage(books.setup.queues[name], admitted, with_borrowed=True)
    return kueue.ClusterQueueStatus(
        _conditions(queue, books.tree.faults.get(name), now),
        pending,
        len(admitted),
        len(admitted),
        usage,
        usage,
        _share(books, books.tree.queues[name]),
    )


def local_queue_status(
    local: kueue.LocalQueue, books: Books, pending: int, now: float
) -> kueue.LocalQueueStatus:
    key, name = (local.metadata.namespace, local.metadata.name), local.spec.cluster_queue
    queue, fault = books.setup.queues.get(name), None
    if books.setup.local_queues[key].stop is not StopPolicy.NO:
        fault = STOPPED
    elif queue is None:
        fault = InactiveReason(
            "ClusterQueueDoesNotExist", f"ClusterQueue {name!r} does not exist; create it"
        )
    elif cause := books.tree.faults.get(name):
        fault = InactiveReason(
            "ClusterQueueIsInactive", f"ClusterQueue {name} is inactive: {cause.text}"
        )
    keys = [(local.metadata.namespace, each) for each in books.setup.names_for(*key)]
    admitted = [
        h for h in books.admitted_in(name) if (h.gang.namespace, h.gang.local_queue) in keys
    ]
    usage = _usage(queue, admitted, with_borrowed=False) if queue else ()
    conditions = _conditions(local, fault, now)
    return kueue.LocalQueueStatus(conditions, pending, len(admitted), len(admitted), *[usage] * 3)


def cohort_status(cohort: kueue.Cohort, books: Books, now: float) -> kueue.CohortStatus:
    name = cohort.metadata.name
    conditions = _conditions(cohort, cohort_fault(books.setup, name), now)
    return kueue.CohortStatus(conditions, _share(books, books.tree.cohorts.get(name)))


def _conditions(
    stored: kueue.ClusterQueue | kueue.LocalQueue | kueue.Cohort,
    fault: InactiveReason | None,
    now: float,
) -> tuple[Condition, ...]:
    conditions = Conditions(stored.status.conditions, stored.metadata.generation, now)
    if fault:
        conditions.set("Active", False, fault.code, f"Cannot admit new workloads: {fault.text}")
    else:
        conditions.set("Active", True, "Ready", "Can admit new workloads")
    note_ignored(conditions, stored.ignored)
    return conditions.done()


def _usage(
    queue: Queue, holdings: Iterable[Holding], *, with_borrowed: bool
) -> tuple[kueue.FlavorUsage, ...]:
    used = Counter[FlavorResource]()
    for holding in holdings:
        used.update(holding.usage)

    def line(fr: FlavorResource) -> kueue.ResourceUsage:
        excess = max(used[fr] - queue.quotas[fr].nominal, 0) if queue.parent else 0
        borrowed = format_quantity(fr.resource, excess) if with_borrowed else None
        return kueue.ResourceUsage(fr.resource, format_quantity(fr.resource, used[fr]), borrowed)

    return tuple(
        kueue.FlavorUsage(
            flavor, tuple(line(FlavorResource(flavor, r)) for r in sorted(group.resources))
        )
        for group in queue.groups
        for flavor in group.flavors
    )


def _share(books: Books, account: Account | None) -> kueue.Share | None:
    if account is None or not books.setup.fair_sharing:
        return None
    share = account.share()
    return kueue.Share(
        _BOUNDLESS if share.boundless else min(math.ceil(share.per_mille), _BOUNDLESS)
    )
