"""Reconciling a Volcano Queue: its finalizer and status, and creating `root` and `default`."""

import msgspec

from muster import keys
from muster.api.k8s.patch import conditional, difference, with_finalizer
from muster.api.kueue.queue_names import VOLCANO_QUEUE
from muster.controller.state.manager import Manager, QueueKey
from muster.core.workload.info import WorkloadInfo
from muster.integrations.volcano.names import bare_name
from muster.integrations.volcano.queue import BUILT_IN_QUEUES, Queue, built_in_queue
from muster.integrations.volcano.queue_status import admitted, queue_status
from muster.kube.resource import Key


class VolcanoQueueReconciler:
    kinds = (Queue,)

    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._workloads = manager.workloads
        self._writer = manager.writer
        self._clock = manager.clock

    def required(self) -> list[QueueKey]:
        return [QueueKey(Queue, "", name) for name in BUILT_IN_QUEUES]

    def affected_by(self, info: WorkloadInfo) -> list[QueueKey]:
        """A parent's status counts the jobs of its children."""
        leaves = self._workloads.queues_of(info, VOLCANO_QUEUE)
        names = (bare_name(each.name) for leaf in leaves for each in leaf.path_to_root)
        return [QueueKey(Queue, "", name) for name in names]

    def _pending(self, queue: str) -> int:
        config = self._workloads.scheduler.cache.config
        return sum(
            count
            for key, count in self._workloads.pending.items()
            if (local := config.local_queue(*key)) and local.queue == queue
        )

    async def reconcile(self, key: QueueKey) -> None:
        name = key.name
        queue, cache = self._informers.volcano_queues.get("", name), self._workloads.scheduler.cache
        if queue is None:
            if name in BUILT_IN_QUEUES and Queue not in self._informers.unmanaged_kinds:
                await self._writer.create(Queue, Key("", name), built_in_queue(name))
            return
        # A deleted queue stays while it has admitted jobs, since its parents are charged for them.
        meta = queue.metadata
        has_finalizer = keys.QUEUE_IN_USE in meta.finalizers
        if not has_finalizer and not meta.deleting and name not in BUILT_IN_QUEUES:
            await self._writer.patch(queue, with_finalizer(queue, keys.QUEUE_IN_USE, present=True))
        elif has_finalizer and meta.deleting and not admitted(queue, cache):
            await self._writer.remove_finalizer(queue, keys.QUEUE_IN_USE)
        else:
            status = queue_status(queue, cache, self._workloads.infos, self._pending, self._clock())
            if status != queue.status:
                after = msgspec.to_builtins(status)
                changes = after | difference(msgspec.to_builtins(queue.status), after)
                await self._writer.patch(queue, conditional(queue, {"status": changes}, "status"))
