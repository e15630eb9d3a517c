"""Reconciling Kueue's queues and cohorts: their status, and the finalizer of a ClusterQueue."""

from collections.abc import Iterator

import msgspec

from muster.api.k8s.patch import conditional, difference, with_finalizer
from muster.api.kueue import constants as kueue
from muster.api.kueue import queue_status
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.controller.state.manager import Manager, QueueKey
from muster.core.model.queues import CLUSTER_QUEUE
from muster.core.workload.info import WorkloadInfo

KueueQueue = ClusterQueue | LocalQueue | Cohort


class KueueQueueReconciler:
    kinds = (ClusterQueue, LocalQueue, Cohort)

    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._workloads = manager.workloads
        self._writer = manager.writer
        self._clock = manager.clock
        self._local_queues = self._informers.local_queues.index(lambda q: q.spec.cluster_queue)

    def required(self) -> list[QueueKey]:
        return []

    def affected_by(self, info: WorkloadInfo) -> Iterator[QueueKey]:
        cache, gang = self._workloads.scheduler.cache, info.gang
        local_queue = cache.config.resolve(gang.namespace, gang.local_queue)
        yield QueueKey(LocalQueue, gang.namespace, local_queue)
        for quota in self._workloads.queues_of(info, CLUSTER_QUEUE):
            yield QueueKey(ClusterQueue, "", quota.name)
            for cohort in quota.path_to_root[1:] if cache.config.fair_sharing else ():
                yield QueueKey(Cohort, "", cohort.name)

    async def reconcile(self, key: QueueKey) -> None:
        queue: KueueQueue | None = self._informers.by_kind[key.kind].get(key.namespace, key.name)
        if queue is None:
            return
        if isinstance(queue, ClusterQueue) and await self._sync_finalizer(queue):
            return
        if (status := self._status(queue)) != queue.status:
            old, new = msgspec.to_builtins(queue.status), msgspec.to_builtins(status)
            body = {"status": new | difference(old, new)}  # which removes keys from maps
            await self._writer.patch(queue, conditional(queue, body, "status"))

    async def _sync_finalizer(self, queue: ClusterQueue) -> bool:
        """Returns whether it wrote. A deleted queue stays while its cohort is charged for jobs."""
        has_finalizer = kueue.FINALIZER in queue.metadata.finalizers
        in_use = self._workloads.scheduler.cache.in_queue(queue.metadata.name)
        if not has_finalizer and not queue.metadata.deleting:
            await self._writer.patch(queue, with_finalizer(queue, kueue.FINALIZER, present=True))
        elif has_finalizer and queue.metadata.deleting and not in_use:
            await self._writer.remove_finalizer(queue, kueue.FINALIZER)
        else:
            return False
        return True

    def _status(self, queue: KueueQueue) -> msgspec.Struct:
        cache, now = self._workloads.scheduler.cache, self._clock()
        match queue:
            case ClusterQueue():
                pending = sum(map(self._pending_in, self._local_queues[queue.metadata.name]))
                return queue_status.cluster_queue_status(queue, cache, pending, now)
            case LocalQueue():
                return queue_status.local_queue_status(queue, cache, self._pending_in(queue), now)
            case Cohort():
                return queue_status.cohort_status(queue, cache, now)

    def _pending_in(self, local: LocalQueue) -> int:
        meta = local.metadata
        names = self._workloads.scheduler.cache.config.names_for(meta.namespace, meta.name)
        return sum(self._workloads.pending[meta.namespace, name] for name in names)
