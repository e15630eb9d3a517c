"""One term of leadership: everything that is built from the caches, and the loops that drive it."""

import asyncio
import contextlib
import math
import time
from typing import NoReturn

from muster.api.k8s.meta import Object, seconds
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.api.schema.ignored_fields import warning
from muster.controller.jobs.reconciler import JobReconciler
from muster.controller.jobs.writer import ActionWriter
from muster.controller.operation import Operation
from muster.controller.pods.delete import PodDeleter
from muster.controller.pods.dependents import Dependents
from muster.controller.pods.observe import JobObserver
from muster.controller.pods.reconciler import PodReconciler
from muster.controller.pods.status import StatusWriter
from muster.controller.queues.reconciler import AnyQueue, QueueKey, QueueReconciler
from muster.controller.state.informers import Informers, subject_of
from muster.controller.state.nodes import NodeSync
from muster.controller.state.refusals import Refusals
from muster.controller.state.workloads import WorkloadSync
from muster.controller.state.writer import Writer
from muster.core.model.queues import VOLCANO
from muster.core.workload.info import WorkloadInfo
from muster.integrations.managed import pods as managed_pods
from muster.integrations.volcano.controllers.commands import CommandReconciler
from muster.integrations.volcano.controllers.pod_groups import PodGroupReconciler
from muster.integrations.volcano.names import bare_name
from muster.integrations.volcano.queue import STANDING_QUEUES, Queue
from muster.kube.client import Client
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.events import Events
from muster.kube.pace import Pace
from muster.kube.workqueue import WorkQueue

QUEUE_KINDS = (ClusterQueue, LocalQueue, Cohort, Queue)
WORKERS = 32
OPERATIONS_IN_A_ROW = 64
# A reason or a status waits this many seconds to be written, since it is often overtaken.
SETTLE = 0.25
SETTLE_WHEN_BUSY = 2.0
HEAD_START = 5.0  # for jobs submitted while no controller ran to get in line, before any is served


class LeaderSession:
    def __init__(self, client: Client, informers: Informers) -> None:
        """The caches must be full."""
        writer = Writer(client, informers)
        self._pace = pace = Pace()
        self.informers = informers
        self.workloads = WorkloadSync(informers, time.time)
        self.job_work = WorkQueue[str](
            workers=WORKERS, low_priority_workers=2, pace=pace, namespace_of=self._namespace_of
        )
        self.queue_work = WorkQueue[QueueKey](
            workers=2, pace=pace, namespace_of=lambda key: key.namespace
        )
        self.queues = QueueReconciler(informers, self.workloads, writer, time.time)
        self._events = Events(client, pace)
        cluster = self.workloads.scheduler.cache.cluster
        nodes = NodeSync(informers, cluster)
        actions_writer = ActionWriter(informers, self.workloads, writer, self._events, time.time)
        self.commands = CommandReconciler(informers, writer, self._events)
        self.pod_groups = PodGroupReconciler(
            informers, self.workloads, writer, self._events, pace.busy, time.time
        )
        observer = JobObserver(informers, cluster, nodes, self.commands.command_for)
        status = StatusWriter(writer, self._events, self.workloads.recorder)
        pod_reconciler = PodReconciler(
            informers, observer, writer, Dependents(client), status, time.time
        )
        deleter = PodDeleter(informers, nodes, writer)
        refusals = Refusals(self._events, time.time)
        self._jobs = JobReconciler(
            informers,
            self.workloads,
            nodes,
            deleter,
            actions_writer,
            pod_reconciler,
            refusals,
            time.time,
        )
        self._schedule_requested = asyncio.Event()
        self._deciding = False
        self._failure: Exception | None = None

        self.workloads.on_job = nodes.on_job = self.commands.on_job = self.job_work.add
        self.workloads.estimator.on_change = self._refresh_reason
        self.workloads.on_workload = self._workload_changed
        self.workloads.on_config = self._touch_every_queue
        self.workloads.request_schedule = nodes.request_schedule = self._schedule_requested.set
        queue_caches = [informers.by_kind[kind] for kind in QUEUE_KINDS]
        for queues in queue_caches:
            queues.listen(self._queue_changed)
        for kind in (*queue_caches, informers.flavors, informers.workloads):
            kind.listen(self._warn_of_ignored)
            for stored in kind.values():
                self._warn_of_ignored(None, stored)

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.job_work.run(self._reconcile_job))
            tasks.create_task(self.queue_work.run(self.queues.reconcile))
            tasks.create_task(self.commands.work.run(self.commands.reconcile))
            tasks.create_task(self.pod_groups.work.run(self.pod_groups.reconcile))
            tasks.create_task(self._events.run())
            await self._enqueue_unseen_jobs()
            self._deciding = True
            self._decide()
            self._touch_every_queue()
            for workload in self.informers.workloads.values():
                self.job_work.add(workload.job_uid)
            for pod in self.informers.pods.values():
                if pod.job_uid and managed_pods.FINALIZER in pod.metadata.finalizers:
                    self.job_work.add(pod.job_uid)
            tasks.create_task(self.workloads.estimator.run(self._review_estimates))
            await self._keep_deciding()

    async def _enqueue_unseen_jobs(self) -> None:
        """Otherwise whichever job got its entry first would start, whatever its priority."""
        jobs = [job for informer in self.informers.jobs for job in informer.values()]
        late = [
            job.metadata
            for job in jobs
            if job.queue_name() and not self.informers.workloads_by_job[job.metadata.uid]
        ]
        for meta in sorted(late, key=lambda meta: seconds(meta.creation_timestamp)):
            self.job_work.add(meta.uid)
        deadline = time.monotonic() + HEAD_START
        while len(self.job_work) and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def _keep_deciding(self) -> NoReturn:
        while True:
            self._schedule_requested.clear()
            self._decide()
            wait = self.workloads.due_at() - time.time()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if wait == math.inf else max(wait, 0.001)):
                    await self._schedule_requested.wait()

    def _decide(self) -> None:
        """A failure may leave the books half changed, so it ends the term, whoever meets it."""
        if self._failure:
            raise self._failure
        try:
            self._catch_up_and_decide()
        except Exception as error:
            self._failure = error
            self._schedule_requested.set()
            raise

    def _catch_up_and_decide(self) -> None:
        self.workloads.sync()
        self.workloads.scheduler.cache.cluster.sync()
        if not self._deciding:
            return
        scheduler = self.workloads.scheduler
        began = time.monotonic()
        decided = scheduler.schedule(time.time())
        if (admitted := any(map(self._is_newly_admitted, decided))) or scheduler.tried:
            self.workloads.recorder.count_attempt(time.monotonic() - began, admitted=admitted)
        for job_uid in filter(None, map(self.workloads.job_uid, decided)):
            self.job_work.add(job_uid)
        for uid in scheduler.take_reason_changes():
            self._refresh_reason(uid)

    def _is_newly_admitted(self, workload_uid: str) -> bool:
        """A running gang gets a grant too, to be moved or grown."""
        granted = self.workloads.scheduler.assumed_admission(workload_uid)
        return granted is not None and self.workloads.infos[workload_uid].admission is None

    def _refresh_reason(self, workload_uid: str) -> None:
        if job_uid := self.workloads.job_uid(workload_uid):
            self.job_work.add_after(job_uid, SETTLE, low_priority=True)

    def _review_estimates(self) -> None:
        """Until the first forecast none is written, and those of an earlier term stand."""
        for uid, info in self.workloads.infos.items():
            if info.start_estimate != self.workloads.estimator.estimate(uid):
                self._refresh_reason(uid)

    def _namespace_of(self, job_uid: str) -> str:
        """Its Workload and its pods may outlast a job."""
        informers = self.informers
        found = (
            informers.job(job_uid)
            or informers.workloads_by_job.first(job_uid)
            or informers.pods_by_job.first(job_uid)
        )
        return found.metadata.namespace if found else ""

    async def _reconcile_job(self, job_uid: str) -> None:
        namespace = self._namespace_of(job_uid)
        for _ in range(OPERATIONS_IN_A_ROW):
            self._decide()
            operation = self._jobs.next_operation(job_uid)
            if not isinstance(operation, Operation):
                return self._rest(job_uid, operation)
            if operation.low_priority and not self.job_work.is_low_priority(job_uid):
                return self.job_work.add_after(job_uid, SETTLE, low_priority=True)
            urgency = (
                contextlib.nullcontext()
                if operation.low_priority
                else self._pace.urgently(namespace)
            )
            # After these the cache is fresh again, so the next move is chosen anew.
            with urgency, contextlib.suppress(Conflict, NotFound):
                await operation.run()
        raise KubeError(f"it does not settle; its last move was {operation}")

    def _rest(self, job_uid: str, until: float) -> None:
        self.job_work.cancel_timer(job_uid)
        if until < math.inf:
            self.job_work.add_after(job_uid, until - time.time())

    def _touch(self, key: QueueKey, namespace: str) -> None:
        """For a change that was made in this namespace."""
        delay = SETTLE_WHEN_BUSY if self._pace.busy(namespace) else SETTLE
        self.queue_work.add_after(key, delay, low_priority=True)

    def _workload_changed(self, info: WorkloadInfo) -> None:
        cache, gang = self.workloads.scheduler.cache, info.gang
        local = cache.config.local_queue(gang.namespace, gang.local_queue)
        local_name = cache.config.resolve(gang.namespace, gang.local_queue)
        self._touch(QueueKey(LocalQueue, gang.namespace, local_name), gang.namespace)
        for name in {local and local.queue, info.admission and info.admission.queue}:
            if not name or (quota := cache.tree.queues.get(name)) is None:
                continue
            if name.startswith(VOLCANO):
                for each in quota.path_to_root:
                    self._touch(QueueKey(Queue, "", bare_name(each.name)), gang.namespace)
            else:
                self._touch(QueueKey(ClusterQueue, "", name), gang.namespace)
                for cohort in quota.path_to_root[1:] if cache.config.fair_sharing else ():
                    self._touch(QueueKey(Cohort, "", cohort.name), gang.namespace)

    def _touch_every_queue(self) -> None:
        for name in STANDING_QUEUES:
            self.queue_work.add(QueueKey(Queue, "", name))
        for kind in QUEUE_KINDS:
            for queue in self.informers.by_kind[kind].values():
                self._queue_changed(None, queue)

    def _queue_changed(self, old: AnyQueue | None, new: AnyQueue | None) -> None:
        if new:
            key = QueueKey(type(new), new.metadata.namespace, new.metadata.name)
            if old is None or old.status == new.status:
                self.queue_work.add(key)
            else:
                self._touch(key, key.namespace)

    def _warn_of_ignored(self, old: Object | None, new: Object | None) -> None:
        if new and new.ignored and not (old and old.ignored == new.ignored):
            self._events.emit(subject_of(new), "FieldsIgnored", warning(new.ignored), warning=True)
