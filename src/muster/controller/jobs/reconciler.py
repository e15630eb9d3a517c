"""Reconciling one job: read the present, and ask the core for the next move."""

import math
from collections.abc import Callable, Iterator
from functools import partial

from muster.api.k8s.meta import Object
from muster.api.kueue.workload import Workload
from muster.controller.jobs.refused import RefusedJobs
from muster.controller.jobs.writer import Clerk
from muster.controller.operation import Move
from muster.controller.pods.delete import Termination
from muster.controller.pods.reconciler import Crews
from muster.controller.state.informers import World
from muster.controller.state.nodes import Surveyor
from muster.controller.state.refusals import Refusals
from muster.controller.state.workloads import Bookkeeper
from muster.core import reasons
from muster.core.model.wait_reason import WaitReason
from muster.core.workload import actions, next_action
from muster.core.workload.info import Owner, WorkloadInfo
from muster.core.workload.observed import Drift, JobInfo, Observed, RunState
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.workload import builder as workload_builder


class Jobs:
    def __init__(
        self,
        world: World,
        workloads: Bookkeeper,
        surveyor: Surveyor,
        termination: Termination,
        clerk: Clerk,
        crews: Crews,
        refusals: Refusals,
        clock: Callable[[], float],
    ) -> None:
        self._world = world
        self._workloads = workloads
        self._surveyor = surveyor
        self._termination = termination
        self._clerk = clerk
        self._crews = crews
        self._refusals = refusals
        self._refused = RefusedJobs(workloads, clerk)
        self._clock = clock
        self._timeouts = world.settings.limits()

    def plan(self, job_uid: str) -> Move | float:
        """The first urgent move that is due, else the first chore, else when to look again."""
        job = self._world.job(job_uid)
        entries = sorted(self._world.workloads_by_job[job_uid], key=self._seniority)
        about: list[Object] = [job, *entries[:1]] if job else [*entries[:1]]
        called_for, chores, times = set[str](), [], [math.inf]
        for option in self._options(job_uid, job, entries, called_for):
            if isinstance(option, Move):
                called_for.add(option.what)
                option = self._refusals.guard(job_uid, option, about)
            if not isinstance(option, Move):
                times.append(option)
            elif option.chore:
                chores.append(option)
            else:
                return option
        self._refusals.keep(job_uid, called_for)
        return chores[0] if chores else min(times)

    def _options(
        self, job_uid: str, job: GenericJob | None, entries: list[Workload], called_for: set[str]
    ) -> Iterator[Move | float]:
        """What has happened to a job's pods is stored first, for the ledger to go by. Pods are made
        last, once the ledger has no objection.
        """
        now, workload = self._clock(), entries[0] if entries else None
        info = self._workloads.records[workload.metadata.uid] if workload else None
        assumed = self._workloads.scheduler.assumed_admission(info.gang.uid) if info else None
        roll_call = self._crews.roll_call
        roll = roll_call.take(job, info, assumed, now) if isinstance(job, ManagedJob) else None
        news = self._crews.news(roll, has_entry=info is not None) if roll else None
        yield news or self._termination.excuse(job)
        yield from filter(None, map(self._discard, entries[1:]))
        situation = self._situation(job, workload, info, now)
        yield self._refused.keep_out_of_line(situation)
        action = next_action.next_action(situation, self._timeouts, now)
        entered = (
            action.until
            if isinstance(action, actions.Wait)
            else self._move(action, job, workload, info)
        )
        yield entered
        if isinstance(entered, Move) and not entered.chore:  # so it has been refused
            yield self._refused.free_quota(
                self._refusals.of(job_uid)[entered.what], action, situation
            )
        elif roll and not news:
            yield self._crews.work(roll)
        if info or roll:
            yield self._termination.force(job_uid, now)
        if not news:
            yield self._termination.release(job_uid, roll)
        if workload and info:
            yield self._refused.try_again(job, workload, info, self._met(job_uid, called_for))
        if job and job.queue_name():
            yield self._refused.note(job, info, self._met(job_uid, called_for))

    def _met(self, job_uid: str, called_for: set[str]) -> list[WaitReason]:
        refusals = self._refusals.of(job_uid).items()
        return [refusal.reason for what, refusal in refusals if what in called_for]

    def _move(
        self,
        action: actions.Action,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
    ) -> Move:
        take = partial(self._clerk.take, action, job, workload, info)
        chore = isinstance(
            action, actions.SetWaitReason | actions.SetExpectedStart | actions.SetPodsReady
        )
        return Move(type(action).__name__, take, chore)

    def _seniority(self, workload: Workload) -> tuple[bool, bool, object, str]:
        meta = workload.metadata
        info = self._workloads.records[meta.uid]
        return (
            not info.charged,
            info.invalid_reason == reasons.copied(),
            meta.creation_timestamp,
            meta.name,
        )

    def _discard(self, copy: Workload) -> Move | None:
        """A job has one entry, and a copy of it must not run it again."""
        info = self._workloads.records[copy.metadata.uid]
        if info.owner is Owner.FOREIGN or info.charged:
            return None
        if info.deleting and not info.has_finalizer:
            return None
        return self._move(
            actions.RemoveFinalizer() if info.has_finalizer else actions.DeleteWorkload(),
            None,
            copy,
            info,
        )

    def _situation(
        self,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
        now: float,
    ) -> Observed:
        facts = self._facts(job, workload, info) if job else None
        if workload is None or info is None:
            return Observed(None, facts)
        scheduler, gang = self._workloads.scheduler, info.gang
        cluster, pods = scheduler.cache.cluster, self._surveyor.census(workload.job_uid, now)
        starved = None
        if job and facts and facts.creating_since:
            # A refusal from before its newest pod has been overcome.
            since = max(facts.creating_since, pods.newest - 1)
            starved = cluster.resource_quota_shortage(gang) or self._surveyor.refused_pod(
                job, since
            )
        return Observed(
            info,
            facts,
            pods,
            scheduler.assumed_admission(gang.uid),
            scheduler.eviction(gang.uid),
            scheduler.reason(gang.uid),
            self._workloads.forecaster.outlook(gang.uid),
            frozenset(node for nodes in cluster.assumed_pods(gang).values() for node in nodes),
            scheduler.lost_nodes(gang.uid),
            starved,
            self._refusals.of_the_job_itself(workload.job_uid),
        )

    def _facts(
        self, job: GenericJob, workload: Workload | None, info: WorkloadInfo | None
    ) -> JobInfo:
        progress, drift = job.progress(), Drift.NONE
        needs = progress.needs
        if workload and info and not progress.outcome:
            resizable = job.MAKES_PODS
            running = info.charged if resizable else progress.run_state is RunState.RUNNING
            want = workload_builder.desired(job, self._workloads.context)
            drift = workload_builder.drift(want, workload, running=running, resizable=resizable)
            if resizable and running and not want.spec.pod_sets:  # it cannot grow while invalid
                needs = {s.name: min(needs.get(s.name, 0), s.count) for s in workload.spec.pod_sets}
                drift = Drift.SHAPE if workload_builder.has_other_pods(job, workload) else drift
        return JobInfo(
            progress.run_state,
            needs,
            bool(job.queue_name()),
            progress.ready,
            progress.outcome,
            drift,
            progress.eviction_request,
            progress.creating_since,
            progress.leaves_pods,
        )
