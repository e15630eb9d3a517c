"""One period of leadership: every part of the controller, built and wired together."""

import asyncio
import time
from importlib import import_module
from typing import Any, NoReturn

from muster.api.k8s.meta import Object
from muster.api.kueue.provisioning_config import ProvisioningRequestConfig
from muster.api.schema.ignored_fields import warning
from muster.controller.jobs.controller import JobController
from muster.controller.jobs.corrections import Corrections
from muster.controller.jobs.reconciler import JobReconciler
from muster.controller.log_keeping.service import LogKeeping
from muster.controller.log_keeping.sink import LogSink
from muster.controller.metrics.collector import Sources
from muster.controller.pods.adoption import PodAdopter
from muster.controller.queues.controller import QueueController
from muster.controller.queues.kueue import KueueQueueReconciler
from muster.controller.state.dry_runs import DryRuns
from muster.controller.state.informers import Informers, subject_of
from muster.controller.state.manager import Controllers, Manager
from muster.controller.state.nodes import NodeSync
from muster.controller.state.scheduling_loop import SchedulingLoop
from muster.controller.visibility.positions import Snapshot
from muster.integrations.registry import INTEGRATIONS
from muster.kube.client import Client
from muster.kube.informer import Informer
from muster.kube.workqueue import drained

HEAD_START = 5.0  # seconds for jobs that were submitted while no controller ran to get in line


class LeaderSession:
    def __init__(
        self,
        client: Client,
        informers: Informers,
        dry_runs: DryRuns,
        log_sink: LogSink | None = None,
    ) -> None:
        """The informers must have synced."""
        self._manager = manager = Manager(client, informers, dry_runs.shapes, time.time)
        self._dry_runs = dry_runs
        self.set_node_pools = manager.scale_ups.set_pools
        workloads = manager.workloads
        self._nodes = nodes = NodeSync(informers, workloads.scheduler.cache.cluster)
        manager.queue_reconcilers.append(KueueQueueReconciler(manager))
        for module in filter(None, (each.controllers for each in INTEGRATIONS)):
            import_module(module).setup(manager)
        self._log_keeping = LogKeeping(manager, log_sink)

        self._loop = loop = SchedulingLoop(workloads)
        self._jobs = jobs = JobController(manager, JobReconciler(manager, nodes), loop)
        self._queues = queues = QueueController(manager)
        self._adopter = adopter = PodAdopter(manager)
        self._controllers: Controllers = {
            adopter.work: adopter.reconcile,
            jobs.work: jobs.reconcile,
            queues.work: queues.reconcile,
            dry_runs.work: dry_runs.reconcile,
            **manager.controllers,
        }

        workloads.on_job = nodes.on_job = jobs.work.add
        workloads.claims.on_pod.append(nodes.claim_changed)
        workloads.claims.on_pod.append(adopter.claim_changed)
        workloads.on_workload = queues.workload_changed
        workloads.on_config = self._config_changed
        workloads.request_schedule = nodes.request_schedule = loop.request
        loop.on_sample = queues.usage_sampled
        loop.on_decision = jobs.carry_out_decision
        loop.on_reason = workloads.estimator.on_change = jobs.refresh_reason
        corrections = Corrections(manager)
        for info in list(workloads.infos.values()):
            corrections.follow_pods(info)
        checked: list[Informer[Any]] = [
            *queues.informers,
            informers.flavors,
            informers.topologies,
            informers.workloads,
            informers.of(ProvisioningRequestConfig),
        ]
        for informer in (*checked, informers.hyper_nodes, informers.admission_checks):
            informer.listen(self._warn_of_ignored)
            for stored in informer.values():
                self._warn_of_ignored(None, stored)

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            for work, reconcile in self._controllers.items():
                tasks.create_task(work.run(reconcile))
            tasks.create_task(self._manager.events.run())
            tasks.create_task(self._log_keeping.run())
            # Before any admission, so that no job starts just for getting in line first.
            self._jobs.enqueue_those_without_workloads()
            await drained([self._jobs.work, self._dry_runs.work, self._adopter.work], HEAD_START)
            self._loop.start()
            self._queues.enqueue_all()
            self._jobs.enqueue_all()
            tasks.create_task(self._manager.workloads.estimator.run(self._jobs.refresh_estimates))
            await self._loop.run()

    @property
    def manager(self) -> Manager:
        return self._manager

    def metric_sources(self) -> Sources:
        workloads = self._manager.workloads
        return Sources(
            workloads.scheduler,
            workloads.recorder,
            workloads.infos.values(),
            self._manager.informers.local_queues.values(),
            reconcile_errors=sum(work.errors for work in self._controllers),
        )

    def snapshot(self) -> Snapshot:
        informers = self._manager.informers
        return Snapshot(
            list(informers.workloads.values()),
            list(informers.local_queues.values()),
            list(informers.cluster_queues.values()),
        )

    def _config_changed(self) -> None:
        self._nodes.follow_hyper_nodes()
        self._queues.enqueue_all()
        self._adopter.enqueue_all()

    def _warn_of_ignored(self, old: Object | None, new: Object | None) -> None:
        if new and new.ignored and not (old and old.ignored == new.ignored):
            text = warning(new.ignored)
            self._manager.events.emit(subject_of(new), "FieldsIgnored", text, warning=True)
