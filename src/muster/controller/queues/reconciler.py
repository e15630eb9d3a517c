"""Reconciling a queue or a cohort: its status, and the finalizer of a ClusterQueue."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from muster.api.k8s.patch import conditional, with_finalizer
from muster.api.kueue import constants as kueue
from muster.api.kueue import queue_status
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.controller.state.informers import Informers
from muster.controller.state.workloads import WorkloadSync
from muster.controller.state.writer import Writer
from muster.core.model.queues import VOLCANO
from muster.integrations.volcano.controllers.queues import VolcanoQueueReconciler
from muster.integrations.volcano.queue import Queue

KueueQueue = ClusterQueue | LocalQueue | Cohort
AnyQueue = KueueQueue | Queue


class QueueKey(NamedTuple):
    kind: type[AnyQueue]
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind.KIND} {self.namespace}/{self.name}".replace(" /", " ")


class QueueReconciler:
    def __init__(
        self,
        informers: Informers,
        workloads: WorkloadSync,
        writer: Writer,
        clock: Callable[[], float],
    ) -> None:
        self._informers = informers
        self._workloads = workloads
        self._writer = writer
        self._clock = clock
        self._volcano = VolcanoQueueReconciler(informers, workloads, writer, clock)
        self._local_queues = informers.local_queues.index(lambda local: local.spec.cluster_queue)

    def pending(self, cluster_queue: str) -> int:
        if cluster_queue.startswith(VOLCANO):
            return self._volcano.pending(cluster_queue)
        return sum(map(self._pending_in, self._local_queues[cluster_queue]))

    async def reconcile(self, key: QueueKey) -> None:
        self._workloads.sync()
        if key.kind is Queue:
            await self._volcano.reconcile(key.name)
            return
        queue: KueueQueue | None = self._informers.by_kind[key.kind].get(key.namespace, key.name)
        if queue is None:
            return
        if isinstance(queue, ClusterQueue) and await self._sync_finalizer(queue):
            return
        if (status := self._status(queue)) != queue.status:
            body = {"status": msgspec.to_builtins(status)}
            await self._writer.patch(queue, conditional(queue, body, "status"))

    async def _sync_finalizer(self, queue: ClusterQueue) -> bool:
        """A deleted queue stays while it has jobs running, for its cohort is paying for them."""
        guarded = kueue.FINALIZER in queue.metadata.finalizers
        in_use = self._workloads.scheduler.cache.in_queue(queue.metadata.name)
        if not guarded and not queue.metadata.deleting:
            await self._writer.patch(queue, with_finalizer(queue, kueue.FINALIZER, present=True))
        elif guarded and queue.metadata.deleting and not in_use:
            await self._writer.remove_finalizer(queue, kueue.FINALIZER)
        else:
            return False
        return True

    def _status(self, queue: KueueQueue) -> msgspec.Struct:
        cache, now = self._workloads.scheduler.cache, self._clock()
        match queue:
            case ClusterQueue():
                pending = self.pending(queue.metadata.name)
                return queue_status.cluster_queue_status(queue, cache, pending, now)
            case LocalQueue():
                return queue_status.local_queue_status(queue, cache, self._pending_in(queue), now)
            case Cohort():
                return queue_status.cohort_status(queue, cache, now)

    def _pending_in(self, local: LocalQueue) -> int:
        meta = local.metadata
        spellings = self._workloads.scheduler.cache.config.names_for(meta.namespace, meta.name)
        return sum(self._workloads.pending[meta.namespace, name] for name in spellings)
