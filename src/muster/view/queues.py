"""One queue that jobs can name, with the quota behind it."""

import contextlib
from collections.abc import Iterator

from msgspec import Struct

from muster.formats import quantity
from muster.formats.kueue.queues import ClusterQueue, LocalQueue
from muster.formats.objects import BadField, find_condition
from muster.view.jobs import number

_UNSEEN = "no controller has looked at it yet; check that `muster controller` is running"


class Quota(Struct, frozen=True):
    flavor: str
    resource: str
    used: int | float  # by all the queues that share the ClusterQueue
    nominal: int | float


class QueueView(Struct, frozen=True, rename="camel"):
    kind: str
    api_version: str
    namespace: str
    name: str
    cluster_queue: str | None
    cohort: str | None
    active: bool
    reason: str | None
    waiting: int
    admitted: int
    quotas: tuple[Quota, ...]


def view_queue(local: LocalQueue, behind: ClusterQueue | None) -> QueueView:
    """`behind` is None if it does not exist, or if the user may not read it."""
    active = find_condition(local.status.conditions, "Active")
    return QueueView(
        local.KIND,
        local.API_VERSION,
        local.metadata.namespace,
        local.metadata.name,
        local.spec.cluster_queue or None,
        (behind.spec.cohort_name or behind.spec.cohort or None) if behind else None,
        bool(active and active.holds),
        _UNSEEN if active is None else None if active.holds else active.message,
        local.status.pending_workloads,
        local.status.admitted_workloads,
        tuple(_quotas(behind)) if behind else (),
    )


def _quotas(queue: ClusterQueue) -> Iterator[Quota]:
    used = {
        (flavor.name, resource.name): resource.total
        for flavor in queue.status.flavors_reservation
        for resource in flavor.resources
    }
    for flavor in (flavor for group in queue.spec.resource_groups for flavor in group.flavors):
        for quota in flavor.resources:
            with contextlib.suppress(BadField):  # the queue is inactive, and its reason says why
                taken = quantity.parse(used.get((flavor.name, quota.name)) or 0, "total")
                nominal = quantity.parse(quota.nominal_quota, "nominalQuota", round_down=True)
                yield Quota(flavor.name, quota.name, number(taken), number(nominal))
