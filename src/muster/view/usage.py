"""What each ClusterQueue and Volcano Queue uses, borrows and has spent."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.k8s.meta import seconds
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.core.model.gpus import is_gpu
from muster.integrations.volcano.names import ROOT_QUEUE, queue_name
from muster.integrations.volcano.queue import BUILT_IN_QUEUES, Queue
from muster.view.gpu_hours import Interval, hourly
from muster.view.jobs import number
from muster.view.lending import Loan, Slot
from muster.view.queues import (
    QueueView,
    Quota,
    view_cluster_queue,
    view_queue,
    view_volcano_queue,
)
from muster.view.summaries import JobSummary


class Share(Struct, frozen=True):
    name: str  # of a queue, or of a cohort that has quota of its own
    amount: float


class Gauge(Struct, frozen=True):
    flavor: str
    resource: str
    used: float
    nominal: float | None  # None if it states none, or if the user may not read it
    borrowed: float = 0
    capability: float | None = None
    lenders: tuple[Share, ...] = ()
    borrowers: tuple[Share, ...] = ()


class QueueUse(Struct, frozen=True, rename="camel"):
    name: str
    cohort: str | None
    reason: str | None  # why it is inactive, if it is
    waiting: int
    admitted: int
    gauges: tuple[Gauge, ...]  # GPUs first
    gpu_hours: tuple[float, ...]  # hour by hour
    whole: bool = True  # False if it is known only through the LocalQueues that the user may read


def view_usage(
    cluster_queues: Iterable[ClusterQueue],
    local_queues: Iterable[LocalQueue],
    volcano_queues: Iterable[Queue],
    summaries: Iterable[JobSummary],
    now: float,
) -> list[QueueUse]:
    intervals = defaultdict[str, list[Interval]](list)
    for summary in summaries:
        for each in summary.attempts:
            if each.admitted_at:
                held = Interval(
                    seconds(each.admitted_at), seconds(each.ended_at) or None, each.gpus
                )
                intervals[each.queue].append(held)

    def use_of(view: QueueView) -> QueueUse:
        cohort = view.cohort
        if cohort and view.kind == Queue.KIND:
            cohort = None if cohort == ROOT_QUEUE else queue_name(cohort)
        gauges = _in_order(_gauge(quota, shares=bool(view.cohort)) for quota in view.quotas)
        hours = hourly(intervals[view.label], now)
        return QueueUse(view.label, cohort, view.reason, view.waiting, view.admitted, gauges, hours)

    uses = {each.metadata.name: use_of(view_cluster_queue(each)) for each in cluster_queues}
    hidden = defaultdict[str, list[LocalQueue]](list)
    for local in local_queues:
        if local.spec.cluster_queue not in uses:
            hidden[local.spec.cluster_queue].append(local)
    for name, members in hidden.items():
        uses[name] = _from_local_queues(name, members, hourly(intervals[name], now))
    for queue in volcano_queues:
        use = use_of(view_volcano_queue(queue))
        is_used = use.waiting or use.admitted or use.gauges or any(use.gpu_hours)
        # Every cluster has the built-in Queues, so they are shown only if they are used.
        if queue.parent and (is_used or queue.metadata.name not in BUILT_IN_QUEUES):
            uses[use.name] = use
    return sorted(uses.values(), key=lambda use: (not use.cohort, use.cohort or "", use.name))


def with_loans(uses: Iterable[QueueUse], loans: Iterable[Loan]) -> list[QueueUse]:
    lenders, borrowers = (defaultdict[tuple[str, Slot], list[Share]](list) for _ in range(2))
    for slot, lender, borrower, amount in loans:
        lenders[borrower, slot].append(Share(lender, number(int(amount))))
        borrowers[lender, slot].append(Share(borrower, number(int(amount))))

    def filled(name: str, gauge: Gauge) -> Gauge:
        key = (name, (gauge.flavor, gauge.resource))
        return replace(gauge, lenders=tuple(lenders[key]), borrowers=tuple(borrowers[key]))

    return [replace(use, gauges=tuple(filled(use.name, g) for g in use.gauges)) for use in uses]


def _gauge(quota: Quota, *, shares: bool) -> Gauge:
    """A Volcano Queue has no flavors, and may have no `deserved` amount."""
    nominal = quota.nominal if quota.flavor or quota.nominal else None
    borrowed = max(quota.used - nominal, 0) if shares and nominal is not None else 0
    return Gauge(quota.flavor, quota.resource, quota.used, nominal, borrowed, quota.capability)


def _from_local_queues(
    name: str, members: Sequence[LocalQueue], hours: tuple[float, ...]
) -> QueueUse:
    """The use of a ClusterQueue that the user may not read, summed from its LocalQueues."""
    views, used = [view_queue(each, None) for each in members], Counter[tuple[str, str]]()
    for flavor in (flavor for each in members for flavor in each.status.flavors_reservation):
        for resource in flavor.resources:
            with contextlib.suppress(BadField):
                used[flavor.name, resource.name] += quantity.parse(resource.total or 0, "total")
    return QueueUse(
        name,
        None,
        None if any(view.active for view in views) else views[0].reason,
        sum(view.waiting for view in views),
        sum(view.admitted for view in views),
        _in_order(Gauge(*slot, number(amount), None) for slot, amount in used.items()),
        hours,
        whole=False,
    )


def _in_order(gauges: Iterable[Gauge]) -> tuple[Gauge, ...]:
    nonzero = (each for each in gauges if each.used or each.nominal or each.capability is not None)
    return tuple(sorted(nonzero, key=lambda each: not is_gpu(each.resource)))
