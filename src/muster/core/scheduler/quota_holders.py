"""The gangs that hold quota and are not admitted yet, because their queue has admission checks.

Such a gang is charged in the cache, with no nodes. Once its checks are ready it also waits at the
front of its queue, for nodes alone. So it gets them as any gang does: free ones, an autoscaler's,
those of victims, or those of a reservation.
"""

from muster.core.cache.cache import AdmissionState, AdmittedWorkload, Cache
from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.model.queues import CHECK_INACTIVE, Queue, StopPolicy
from muster.core.queue.pending import route
from muster.core.workload.info import WorkloadInfo


def as_charged(cache: Cache, info: WorkloadInfo, quota: Admission) -> AdmittedWorkload:
    """With the node labels and tolerations that its pods would get now."""
    admission = quota.with_flavor_settings(cache.config.flavors).updated(info.checks.updates)
    state = AdmissionState.EVICTED if info.is_leaving else AdmissionState.ADMITTED
    return AdmittedWorkload(info.gang, admission, quota.usage(info.gang), info.reserved_at, state)


def needs_nodes(cache: Cache, info: WorkloadInfo, quota: Admission) -> bool:
    """Whether it is to be planned now."""
    is_stopped = info.is_leaving or info.invalid_reason or not info.active
    return info.checks.all_ready and not (is_stopped or eviction(cache, info, quota))


def eviction(cache: Cache, info: WorkloadInfo, quota: Admission) -> Eviction | None:
    """Why the queue config no longer lets it keep its quota.

    A check's controller that is down for a while is no such reason.
    """
    config, gang = cache.config, info.gang
    queue, local = (
        config.queues.get(quota.queue),
        config.local_queue(gang.namespace, gang.local_queue),
    )
    if queue and queue.stop is not StopPolicy.NO:
        return Eviction(EvictionReason.QUEUE_STOPPED)
    if local and local.stop is not StopPolicy.NO:
        return Eviction(EvictionReason.LOCAL_QUEUE_STOPPED)
    if not (queue and local and local.queue == queue.name and _has_flavors(cache, queue, quota)):
        return Eviction(EvictionReason.CHANGED, detail="its queue or its flavor is gone")
    inactive, routed = cache.tree.inactive.get(queue.name), route(cache, gang)
    if not (isinstance(routed, Queue) or (inactive and inactive.code == CHECK_INACTIVE)):
        return Eviction(EvictionReason.CHANGED, detail=routed.text)
    if conflict := _conflict_with_flavors(cache, info, quota):
        return Eviction(EvictionReason.REJECTED, detail=conflict)
    return None


def _has_flavors(cache: Cache, queue: Queue, quota: Admission) -> bool:
    offered = {name for group in queue.groups for name in group.flavors}
    return quota.flavors <= offered & cache.config.flavors.keys()


def _conflict_with_flavors(cache: Cache, info: WorkloadInfo, quota: Admission) -> str:
    for each in quota.with_flavor_settings(cache.config.flavors).assignments:
        update = info.checks.updates.get(each.role)
        for key, value in update.node_labels.items() if update else ():
            if (own := each.node_labels.get(key, value)) != value:
                by = " or ".join(answer.check for answer in info.checks.each)
                wanted = f"{by} sets the nodeSelector {key} of {each.role} to {value!r}"
                return f"{wanted}, and its flavor has {own!r}"
    return ""
