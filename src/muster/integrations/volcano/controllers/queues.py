"""Reconciling a Volcano Queue: that it exists if it must, its finalizer, and its status."""

from collections.abc import Callable

import msgspec

from muster.api.k8s.patch import conditional, difference, with_finalizer
from muster.controller.state.informers import Informers
from muster.controller.state.workloads import WorkloadSync
from muster.controller.state.writer import Writer
from muster.integrations.volcano.names import FINALIZER
from muster.integrations.volcano.queue import STANDING_QUEUES, Queue, standing_queue
from muster.integrations.volcano.queue_status import admitted, queue_status
from muster.kube.resource import Key


class VolcanoQueueReconciler:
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

    def pending(self, queue: str) -> int:
        config = self._workloads.scheduler.cache.config
        return sum(
            count
            for key, count in self._workloads.pending.items()
            if (local := config.local_queue(*key)) and local.queue == queue
        )

    async def reconcile(self, name: str) -> None:
        """The books must have caught up with the caches."""
        queue, cache = self._informers.volcano_queues.get("", name), self._workloads.scheduler.cache
        if queue is None:
            if name in STANDING_QUEUES and Queue not in self._informers.unmanaged_kinds:
                await self._writer.create(Queue, Key("", name), standing_queue(name))
            return
        # A deleted queue stays while it has jobs running, for its parents are paying for them.
        meta = queue.metadata
        if FINALIZER not in meta.finalizers and not meta.deleting and name not in STANDING_QUEUES:
            await self._writer.patch(queue, with_finalizer(queue, FINALIZER, present=True))
        elif FINALIZER in meta.finalizers and meta.deleting and not admitted(queue, cache):
            await self._writer.remove_finalizer(queue, FINALIZER)
        else:
            status = queue_status(queue, cache, self._workloads.infos, self.pending, self._clock())
            if status != queue.status:
                after = msgspec.to_builtins(status)
                changes = after | difference(msgspec.to_builtins(queue.status), after)
                await self._writer.patch(queue, conditional(queue, {"status": changes}, "status"))
