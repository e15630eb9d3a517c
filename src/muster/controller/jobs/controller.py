"""The work queue of jobs, and the loop that carries out each job's operations."""

import contextlib
import math
import time

from muster import keys
from muster.api.k8s.meta import seconds
from muster.controller.jobs.reconciler import JobReconciler
from muster.controller.operation import SETTLE, Operation
from muster.controller.state.manager import Manager
from muster.controller.state.nodes import is_tracked
from muster.controller.state.scheduling_loop import SchedulingLoop
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.workqueue import WorkQueue

WORKERS = 32
OPERATIONS_IN_A_ROW = 64


class JobController:
    """Its keys are the UIDs of jobs, even of those that are gone."""

    def __init__(self, manager: Manager, reconciler: JobReconciler, loop: SchedulingLoop) -> None:
        self.work = WorkQueue[str](
            workers=WORKERS,
            low_priority_workers=2,
            throttle=manager.throttle,
            namespace_of=self._namespace_of,
        )
        self._informers = manager.informers
        self._workloads = manager.workloads
        self._throttle = manager.throttle
        self._reconciler = reconciler
        self._loop = loop

    async def reconcile(self, job_uid: str) -> None:
        namespace = self._namespace_of(job_uid)
        for _ in range(OPERATIONS_IN_A_ROW):
            self._informers.composer.flush_job(job_uid)
            self._loop.schedule()
            self.work.mark_read(job_uid)
            operation = self._reconciler.next_operation(job_uid)
            if not isinstance(operation, Operation):
                return self._requeue_at(job_uid, operation)
            if operation.low_priority and not self.work.is_low_priority(job_uid):
                return self.work.add_after(job_uid, SETTLE, low_priority=True)
            urgency: contextlib.AbstractContextManager[None] = contextlib.nullcontext()
            if not operation.low_priority:
                urgency = self._throttle.urgent_write(namespace)
            # After either error the informer is fresh again, so the next operation is chosen anew.
            with urgency, contextlib.suppress(Conflict, NotFound):
                await operation.run()
        raise KubeError(f"it does not settle; its last operation was {operation}")

    def carry_out_decision(self, workload_uid: str) -> None:
        if job_uid := self._workloads.job_uid(workload_uid):
            self.work.add(job_uid)

    def refresh_reason(self, workload_uid: str) -> None:
        if job_uid := self._workloads.job_uid(workload_uid):
            self.work.add_after(job_uid, SETTLE, low_priority=True)

    def refresh_estimates(self) -> None:
        """Estimates that an earlier leader wrote stand until this one has computed its own."""
        for uid, info in self._workloads.infos.items():
            if info.start_estimate != self._workloads.estimator.estimate(uid):
                self.refresh_reason(uid)

    def enqueue_those_without_workloads(self) -> None:
        informers = self._informers
        jobs = (job for informer in informers.jobs for job in informer.values())
        late = [
            job.metadata
            for job in jobs
            if job.queue_name() and not informers.workloads_by_job[job.metadata.uid]
        ]
        for meta in sorted(late, key=lambda meta: seconds(meta.creation_timestamp)):
            self.work.add(meta.uid)

    def enqueue_all(self) -> None:
        for workload in self._informers.workloads.values():
            self.work.add(workload.job_uid)
        for pod in self._informers.pods.values():
            if pod.job_uid and is_tracked(pod):
                self.work.add(pod.job_uid)
        for job in (job for informer in self._informers.jobs for job in informer.values()):
            if keys.AWAITED in job.metadata.finalizers:  # one that is in no queue has no Workload
                self.work.add(job.metadata.uid)

    def _requeue_at(self, job_uid: str, when: float) -> None:
        self.work.cancel_timer(job_uid)
        if when < math.inf:
            self.work.add_after(job_uid, when - time.time())

    def _namespace_of(self, job_uid: str) -> str:
        """Its Workload and its pods may outlast a job."""
        informers = self._informers
        found = (
            informers.job(job_uid)
            or informers.workloads_by_job.first(job_uid)
            or informers.pods_by_job.first(job_uid)
        )
        return found.metadata.namespace if found else ""
