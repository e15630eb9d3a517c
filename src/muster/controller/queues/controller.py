"""The work queue of queues and cohorts, and the changes that put one on it."""

from typing import Any

from muster.controller.operation import SETTLE
from muster.controller.state.manager import Manager, QueueKey
from muster.core.workload.info import WorkloadInfo
from muster.kube.workqueue import WorkQueue

SETTLE_WHEN_BUSY = 2.0  # seconds, in place of `SETTLE` while the namespace has urgent writes


class QueueController:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[QueueKey](
            workers=2, throttle=manager.throttle, namespace_of=lambda key: key.namespace
        )
        self._manager = manager
        self._by_kind = {kind: each for each in manager.queue_reconcilers for kind in each.kinds}
        self.informers = [manager.informers.of(kind) for kind in self._by_kind]
        for informer in self.informers:
            informer.listen(self._queue_changed)

    async def reconcile(self, key: QueueKey) -> None:
        self._manager.workloads.sync()
        await self._by_kind[key.kind].reconcile(key)

    def workload_changed(self, info: WorkloadInfo) -> None:
        for reconciler in self._manager.queue_reconcilers:
            for key in reconciler.affected_by(info):
                self._enqueue_later(key, info.gang.namespace)

    def usage_sampled(self) -> None:
        past_usage = self._manager.workloads.scheduler.cache.past_usage
        for local in self._manager.informers.local_queues.values():
            if local.spec.cluster_queue in past_usage.scales:
                meta = local.metadata
                self._enqueue_later(
                    QueueKey(type(local), meta.namespace, meta.name), meta.namespace
                )

    def enqueue_all(self) -> None:
        for reconciler in self._manager.queue_reconcilers:
            for key in reconciler.required():
                self.work.add(key)
        for informer in self.informers:
            for queue in informer.values():
                self._queue_changed(None, queue)

    def _queue_changed(self, old: Any, new: Any) -> None:
        if new:
            key = QueueKey(type(new), new.metadata.namespace, new.metadata.name)
            if old is None or old.status == new.status:
                self.work.add(key)
            else:
                self._enqueue_later(key, key.namespace)

    def _enqueue_later(self, key: QueueKey, namespace: str) -> None:
        """For a change that was made in this namespace."""
        delay = SETTLE_WHEN_BUSY if self._manager.throttle.busy(namespace) else SETTLE
        self.work.add_after(key, delay, low_priority=True)
