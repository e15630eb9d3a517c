"""The status of a Volcano Queue, from the scheduler's cache. A parent's includes its children's."""

from collections.abc import Callable, Mapping

from muster.api.k8s.conditions import Condition, Conditions
from muster.api.k8s.quantity import format_all
from muster.api.schema.ignored_fields import note_ignored
from muster.core.cache.cache import AdmittedWorkload, Cache
from muster.core.cache.quota_tree import QuotaNode, cohort_inactive_reason
from muster.core.model.queues import InactiveReason
from muster.core.model.resources import Resources, total
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.integrations.volcano.names import bare_name, queue_name
from muster.integrations.volcano.queue import MusterStatus, Queue, QueueStatus, State


def admitted(queue: Queue, cache: Cache) -> list[AdmittedWorkload]:
    leaves = _quota_node(queue, cache).leaves
    return [each for leaf in leaves for each in cache.admitted_in(leaf.name)]


def queue_status(
    queue: Queue,
    cache: Cache,
    infos: Mapping[str, WorkloadInfo],
    pending: Callable[[str], int],
    now: float,
) -> QueueStatus:
    quota, workloads = _quota_node(queue, cache), admitted(queue, cache)
    starting = sum(infos[each.gang.uid].readiness is Readiness.STARTING for each in workloads)
    closed = (
        node.name
        for node in quota.path_to_root[1:]
        if node.spec.inactive_reason and node.spec.inactive_reason.code == "Closed"
    )
    closed_by = "" if queue.closed else bare_name(next(closed, ""))
    state: State = "Open"
    if queue.closed or closed_by or queue.metadata.deleting:
        state = "Closing" if workloads else "Closed"
    is_parent = quota.name in cache.tree.cohorts
    if is_parent:
        inactive = cohort_inactive_reason(cache.config, quota.name)
    else:
        inactive = cache.tree.inactive.get(quota.name)
    usage = (Resources({fr.resource: n for fr, n in each.usage.items()}) for each in workloads)
    return QueueStatus(
        state,
        format_all(total(usage)),
        sum(pending(leaf.name) for leaf in quota.leaves),
        starting,
        len(workloads) - starting,
        _conditions(queue, inactive, is_parent, now),
        MusterStatus(
            closed_by,
            queue.status.muster.last_order,
            queue.spec.charged_as(cache.config.device_resources),
        ),
    )


def _quota_node(queue: Queue, cache: Cache) -> QuotaNode:
    name = queue_name(queue.metadata.name)
    return cache.tree.cohorts.get(name) or cache.tree.queues[name]


def _conditions(
    queue: Queue, inactive: InactiveReason | None, is_parent: bool, now: float
) -> tuple[Condition, ...]:
    ignored = queue.ignored_fields()
    if is_parent and not queue.spec.reclaimable:
        ignored.append("spec.reclaimable of a Queue with children")
    conditions = Conditions(queue.status.conditions, queue.metadata.generation, now)
    if inactive:
        conditions.set("Active", False, inactive.code, f"Takes no new jobs: {inactive.text}")
    else:
        conditions.set("Active", True, "Ready", "Its children take jobs" if is_parent else "Ready")
    note_ignored(conditions, ignored)
    return conditions.done()
