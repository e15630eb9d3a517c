"""Reconciling one job: read the present, and ask the core for the next move."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from muster.api.k8s.meta import Object
from muster.api.kueue.workload import Workload
from muster.controller.jobs.refused import RefusedJobs
from muster.controller.jobs.writer import ActionWriter
from muster.controller.operation import Operation
from muster.controller.pods.delete import PodDeleter
from muster.controller.pods.reconciler import PodReconciler
from muster.controller.state.informers import Informers
from muster.controller.state.nodes import NodeSync
from muster.controller.state.refusals import Refusals
from muster.controller.state.workloads import WorkloadSync
from muster.core import reasons
from muster.core.model.wait_reason import WaitReason
from muster.core.workload import actions, next_action
from muster.core.workload.info import Owner, WorkloadInfo
from muster.core.workload.observed import Observed
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.workload import builder as workload_builder


class JobReconciler:
    def __init__(
        self,
        informers: Informers,
        workloads: WorkloadSync,
        nodes: NodeSync,
        deleter: PodDeleter,
        actions_writer: ActionWriter,
        pod_reconciler: PodReconciler,
        refusals: Refusals,
        clock: Callable[[], float],
    ) -> None:
        self._informers = informers
        self._workloads = workloads
        self._nodes = nodes
        self._deleter = deleter
        self._actions_writer = actions_writer
        self._pod_reconciler = pod_reconciler
        self._refusals = refusals
        self._refused = RefusedJobs(workloads, actions_writer)
        self._clock = clock
        self._timeouts = informers.settings.timeouts()

    def next_operation(self, job_uid: str) -> Operation | float:
        """The first urgent move that is due, else the first chore, else when to look again."""
        job = self._informers.job(job_uid)
        entries = sorted(self._informers.workloads_by_job[job_uid], key=self._seniority)
        about: list[Object] = [job, *entries[:1]] if job else [*entries[:1]]
        called_for, chores, times = set[str](), [], [math.inf]
        for option in self._options(job_uid, job, entries, called_for):
            if isinstance(option, Operation):
                called_for.add(option.name)
                option = self._refusals.guard(job_uid, option, about)
            if not isinstance(option, Operation):
                times.append(option)
            elif option.low_priority:
                chores.append(option)
            else:
                return option
        self._refusals.keep(job_uid, called_for)
        return chores[0] if chores else min(times)

    def _options(
        self, job_uid: str, job: GenericJob | None, entries: list[Workload], called_for: set[str]
    ) -> Iterator[Operation | float]:
        """What has happened to a job's pods is stored first, for the ledger to go by. Pods are made
        last, once the ledger has no objection.
        """
        now, workload = self._clock(), entries[0] if entries else None
        info = self._workloads.infos[workload.metadata.uid] if workload else None
        assumed = self._workloads.scheduler.assumed_admission(info.gang.uid) if info else None
        observer = self._pod_reconciler.observer
        observed = (
            observer.observe(job, info, assumed, now) if isinstance(job, ManagedJob) else None
        )
        news = (
            self._pod_reconciler.sync_status(observed, has_workload=info is not None)
            if observed
            else None
        )
        yield news or self._deleter.excuse(job)
        yield from filter(None, map(self._discard, entries[1:]))
        situation = self._observe(job, workload, info, now)
        yield self._refused.block_unstartable(situation)
        action = next_action.next_action(situation, self._timeouts, now)
        entered = (
            action.until
            if isinstance(action, actions.Wait)
            else self._operation(action, job, workload, info)
        )
        yield entered
        if isinstance(entered, Operation) and not entered.low_priority:  # so it has been refused
            yield self._refused.free_quota(
                self._refusals.of(job_uid)[entered.name], action, situation
            )
        elif observed and not news:
            yield self._pod_reconciler.sync_pods(observed)
        if info or observed:
            yield self._deleter.force_delete(job_uid, now)
        if not news:
            yield self._deleter.release(job_uid, observed)
        if workload and info:
            yield self._refused.try_again(job, workload, info, self._met(job_uid, called_for))
        if job and job.queue_name():
            yield self._refused.note(job, info, self._met(job_uid, called_for))

    def _met(self, job_uid: str, called_for: set[str]) -> list[WaitReason]:
        refusals = self._refusals.of(job_uid).items()
        return [refusal.reason for what, refusal in refusals if what in called_for]

    def _operation(
        self,
        action: actions.Action,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
    ) -> Operation:
        take = partial(self._actions_writer.apply, action, job, workload, info)
        low_priority = isinstance(
            action, actions.SetWaitReason | actions.SetExpectedStart | actions.SetPodsReady
        )
        return Operation(type(action).__name__, take, low_priority)

    def _seniority(self, workload: Workload) -> tuple[bool, bool, object, str]:
        meta = workload.metadata
        info = self._workloads.infos[meta.uid]
        return (
            not info.charged,
            info.invalid_reason == reasons.copied(),
            meta.creation_timestamp,
            meta.name,
        )

    def _discard(self, copy: Workload) -> Operation | None:
        """A job has one entry, and a copy of it must not run it again."""
        info = self._workloads.infos[copy.metadata.uid]
        if info.owner is Owner.FOREIGN or info.charged:
            return None
        if info.deleting and not info.has_finalizer:
            return None
        return self._operation(
            actions.RemoveFinalizer() if info.has_finalizer else actions.DeleteWorkload(),
            None,
            copy,
            info,
        )

    def _observe(
        self,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
        now: float,
    ) -> Observed:
        defaults = self._workloads.pod_defaults
        facts = workload_builder.job_info(job, workload, info, defaults) if job else None
        if workload is None or info is None:
            return Observed(None, facts)
        scheduler, gang = self._workloads.scheduler, info.gang
        cluster, pods = scheduler.cache.cluster, self._nodes.pod_summary(workload.job_uid, now)
        starved = None
        if job and facts and facts.creating_since:
            # A refusal from before its newest pod has been overcome.
            since = max(facts.creating_since, pods.newest - 1)
            starved = cluster.resource_quota_shortage(gang) or self._nodes.refused_pod(job, since)
        return Observed(
            info,
            facts,
            pods,
            scheduler.assumed_admission(gang.uid),
            scheduler.eviction(gang.uid),
            scheduler.reason(gang.uid),
            self._workloads.estimator.estimate(gang.uid),
            frozenset(node for nodes in cluster.assumed_pods(gang).values() for node in nodes),
            scheduler.lost_nodes(gang.uid),
            starved,
            self._refusals.of_the_job_itself(workload.job_uid),
        )
