"""One queue that jobs can name, with the quota behind it."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Iterator

from msgspec import Struct

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.k8s.conditions import Condition, find_condition
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.integrations.volcano.names import queue_name
from muster.integrations.volcano.queue import Queue
from muster.view.jobs import CHECK_CONTROLLER, number

_AWAITING_CONTROLLER = "the controller has yet to get to it"


class Quota(Struct, frozen=True):
    flavor: str
    resource: str
    used: int | float  # by all the queues that share the ClusterQueue
    nominal: int | float
    capability: int | float | None = None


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
    used: dict[str, int | float] | None = None  # by a LocalQueue's own jobs

    @property
    def label(self) -> str:
        return queue_name(self.name) if self.kind == Queue.KIND else self.name


def view_queue(local: LocalQueue, cluster_queue: ClusterQueue | None) -> QueueView:
    """`cluster_queue` is None if it does not exist, or if the user may not read it."""
    return QueueView(
        local.KIND,
        local.API_VERSION,
        local.metadata.namespace,
        local.metadata.name,
        local.spec.cluster_queue or None,
        (cluster_queue.cohort or None) if cluster_queue else None,
        *_activity(local.status.conditions),
        _waiting(local),
        local.status.admitted_workloads,
        tuple(_quotas(cluster_queue)) if cluster_queue else (),
        _own_use(local),
    )


def view_cluster_queue(queue: ClusterQueue) -> QueueView:
    return QueueView(
        queue.KIND,
        queue.API_VERSION,
        "",
        queue.metadata.name,
        queue.metadata.name,
        queue.cohort or None,
        *_activity(queue.status.conditions),
        _waiting(queue),
        queue.status.admitted_workloads,
        tuple(_quotas(queue)),
    )


def view_volcano_queue(queue: Queue) -> QueueView:
    status = queue.status
    quotas: tuple[Quota, ...] = ()
    with contextlib.suppress(BadField):  # the queue is inactive, and its reason says why
        quotas = tuple(_volcano_quotas(queue))
    return QueueView(
        queue.KIND,
        queue.API_VERSION,
        "",
        queue.metadata.name,
        None,
        queue.parent or None,
        *_activity(status.conditions),
        status.pending,
        status.inqueue + status.running,
        quotas,
    )


def without_controller(reason: str | None) -> str | None:
    """A queue's reason, for a caller who has found that no controller runs."""
    absent = f"no controller has looked at it yet; {CHECK_CONTROLLER}"
    return absent if reason == _AWAITING_CONTROLLER else reason


def _waiting(queue: LocalQueue | ClusterQueue) -> int:
    """With the jobs that hold quota while they wait for their admission checks."""
    status = queue.status
    return status.pending_workloads + max(status.reserving_workloads - status.admitted_workloads, 0)


def _activity(conditions: Iterable[Condition]) -> tuple[bool, str | None]:
    if (active := find_condition(conditions, "Active")) is None:
        return False, _AWAITING_CONTROLLER
    return active.holds, None if active.holds else active.message


def _own_use(local: LocalQueue) -> dict[str, int | float]:
    used = Counter[str]()
    for each in (each for flavor in local.status.flavors_reservation for each in flavor.resources):
        with contextlib.suppress(BadField):
            used[each.name] += quantity.parse(each.total or 0, "total")
    return {name: number(amount) for name, amount in sorted(used.items()) if amount}


def _volcano_quotas(queue: Queue) -> Iterator[Quota]:
    used = quantity.parse_all(queue.status.allocated, "allocated")
    guarantee, deserved, capability = queue.spec.amounts(queue.status.muster.device_resources)
    deserved = deserved.at_least(guarantee)
    for name in sorted({*used, *capability, *deserved}):
        limit = number(capability[name]) if name in capability else None
        yield Quota("", name, number(used[name]), number(deserved[name]), limit)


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
