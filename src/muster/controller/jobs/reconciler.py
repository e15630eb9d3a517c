"""Reconciling one job: observe its present state, and ask the core for the next operation."""

import math
from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from muster.api.k8s.meta import Object, seconds
from muster.api.kueue.workload import Workload
from muster.controller.jobs.attempts import AttemptObserver
from muster.controller.jobs.corrections import Corrections
from muster.controller.jobs.outcomes import OutcomeKeeper
from muster.controller.jobs.pod_summaries import PodSummarizer
from muster.controller.jobs.prebuilt import adopt_prebuilt
from muster.controller.jobs.refused import RefusedJobs
from muster.controller.jobs.writer import ActionWriter
from muster.controller.operation import SETTLE, Operation, Purpose
from muster.controller.pods.delete import PodDeleter
from muster.controller.pods.gates import GateOpener
from muster.controller.pods.members import MemberKeeper
from muster.controller.pods.observe import JobObserver
from muster.controller.pods.reconciler import PodReconciler
from muster.controller.state.manager import Manager
from muster.controller.state.nodes import NodeSync
from muster.controller.state.refusals import Refusals
from muster.core import reasons
from muster.core.model.admission import Eviction, EvictionReason
from muster.core.model.wait_reason import WaitReason
from muster.core.workload import actions, admitted, checks, next_action
from muster.core.workload.info import Owner, WorkloadInfo
from muster.core.workload.observed import Observed
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.workload import builder as workload_builder

AWAIT_NAME_FOR = 10.0  # seconds, after which a group's Workload takes another name


class JobReconciler:
    def __init__(self, manager: Manager, nodes: NodeSync) -> None:
        self._manager = manager
        self._informers = manager.informers
        self._workloads = manager.workloads
        self._scale_ups = manager.scale_ups
        self._clock = manager.clock
        self._tracebacks = manager.tracebacks
        self._timeouts = manager.informers.settings.timeouts()
        self._pods = PodSummarizer(manager.informers, nodes, manager.clock)
        self._observer = JobObserver(manager, nodes)
        self._pod_reconciler = PodReconciler(manager)
        self._deleter = PodDeleter(manager, nodes)
        self._gates = GateOpener(manager, nodes)
        self._members = MemberKeeper(manager)
        self._corrections = Corrections(manager)
        self._outcomes = OutcomeKeeper(manager)
        self._attempts = AttemptObserver(manager)
        self._action_writer = ActionWriter(manager, self._attempts)
        self._refusals = Refusals(manager.events, manager.clock)
        self._refused = RefusedJobs(manager.workloads, self._action_writer)

    def next_operation(self, job_uid: str) -> Operation | float:
        """The first urgent operation, else the first of low priority, else when to come back."""
        job = self._informers.job(job_uid)
        workloads = sorted(self._informers.workloads_by_job[job_uid], key=self._original_first)
        if workloads and self._workloads.infos[workloads[0].metadata.uid].owner is Owner.ADOPTED:
            return math.inf  # it is never evicted, and `PodAdopter` deletes it
        objects: list[Object] = [job, *workloads[:1]] if job else [*workloads[:1]]
        needed, deferred, times = set[str](), [], [math.inf]
        for option in self._options(job_uid, job, workloads, needed):
            if isinstance(option, Operation):
                needed.add(option.name)
                option = self._refusals.with_backoff(job_uid, option, objects)
            if not isinstance(option, Operation):
                times.append(option)
            elif option.low_priority:
                deferred.append(option)
            else:
                return option
        self._refusals.retain(job_uid, needed)
        return deferred[0] if deferred else min(times)

    def _options(
        self, job_uid: str, job: GenericJob | None, workloads: list[Workload], needed: set[str]
    ) -> Iterator[Operation | float]:
        """Each option is an operation or a time to come back. `needed` names those yielded so far.

        A managed job's state is stored first, since the Workload's next action depends on it. Its
        pods are created only once the Workload needs no urgent write. The caller stops at the first
        urgent operation that it can run, so it reads past one only if that one has been refused.
        """
        now, workload = self._clock(), workloads[0] if workloads else None
        info = self._workloads.infos[workload.metadata.uid] if workload else None
        yield adopt_prebuilt(self._manager, self._action_writer, job, workloads)
        yield self._outcomes.next_operation(job_uid, workload, info)
        yield self._resolve(job, now)
        if workload and info:
            yield from self._corrections.operations(workload, info)
            yield self._read_tracebacks(job_uid, info)
        managed = store_state = None
        if isinstance(job, ManagedJob):
            assumed = self._workloads.scheduler.assumed_admission(info.gang.uid) if info else None
            managed = self._observer.observe(job, info, assumed, now)
            store_state = self._pod_reconciler.sync_status(managed, has_workload=info is not None)
        yield store_state or self._deleter.untrack_disrupted(job)
        yield self._record_attempts(job_uid, job, workload, info)
        if info and info.owner.gone:
            yield self._deleter.delete_gated(job_uid)
        yield self._deleter.delete_strays(job)
        yield from filter(None, map(self._delete_copy, workloads[1:]))

        observed = self._observe(job, workload, info, now)
        self._corrections.follow_refusal(observed)
        yield self._refused.block_unstartable(observed)
        yield self._move_refused_pods(observed, now)
        action = next_action.next_action(observed, self._timeouts, now)
        if isinstance(action, actions.Wait):
            option: Operation | float = action.until
        else:
            held = self._hold_for_logs(action, job_uid, job) or self._await_name(action, job, now)
            option = held or self._operation(action, job, workload, info)
        yield option
        if isinstance(option, Operation) and not option.low_priority:
            refusal = self._refusals.of(job_uid)[option.name]
            yield self._refused.free_quota(refusal, action, observed)
        elif managed and not store_state:
            yield self._pod_reconciler.sync_pods(managed)
        elif job and workload and info and info.gang.control.gates_pods:
            yield self._gates.next_operation(job, workload, observed, now)
        yield from self._members.operations(job_uid, job, workload, info, now)

        if info or managed:
            yield self._deleter.force_delete(job_uid, now)
        if not store_state:
            yield self._deleter.remove_finalizers(job_uid, managed)
        if workload and info:
            refused = self._refusal_reasons(job_uid, needed)
            yield self._refused.try_again(job, workload, info, refused)
        if job and job.is_stored() and job.queue_name():
            yield self._refused.annotate(job, info, self._refusal_reasons(job_uid, needed))

    def _resolve(self, job: GenericJob | None, now: float) -> Operation | float:
        """It comes before the Workload, which is then created with its pod sets."""
        if not (job and (named := job.unresolved()) and job.queue_name()) or job.progress().outcome:
            return math.inf
        if not (source := self._informers.of(named.kind).get(named.namespace, named.name)):
            return math.inf
        store = partial(self._manager.writer.patch, job, job.resolve(source, now))
        return Operation("Resolve", store, Purpose.STORE_STATE)

    def _hold_for_logs(
        self, action: actions.Action, uid: str, job: GenericJob | None
    ) -> float | None:
        """A managed job's pods are deleted by its `PodReconciler`, which holds them itself."""
        stops = isinstance(action, actions.Stop) and not isinstance(job, ManagedJob)
        if not (stops or isinstance(action, actions.DeletePods)):
            return None
        live = [pod for pod in self._informers.pods_by_job[uid] if pod.live]
        return self._manager.hold_for_logs(uid, live)

    def _await_name(
        self, action: actions.Action, job: GenericJob | None, now: float
    ) -> float | None:
        """The Workload of an earlier group of the same name is about to be removed."""
        if not (job and isinstance(action, actions.CreateWorkload)):
            return None
        is_taken = self._informers.workloads.get(job.metadata.namespace, job.workload_name())
        is_new = now < seconds(job.metadata.creation_timestamp) + AWAIT_NAME_FOR
        return now + SETTLE if is_taken and is_new and not job.is_stored() else None

    def _read_tracebacks(self, job_uid: str, info: WorkloadInfo) -> Operation | float:
        if not (info.charged and (unread := self._tracebacks.unread(job_uid))):
            return math.inf
        return Operation("ReadTracebacks", partial(self._tracebacks.read, unread))

    def _record_attempts(
        self, uid: str, job: GenericJob | None, workload: Workload | None, info: WorkloadInfo | None
    ) -> Operation | float:
        """It can wait for a managed job, whose own status has it. Others' next pods need it."""
        is_at_work = job and info and info.charged and not job.progress().outcome
        if not (job and workload and is_at_work and self._attempts.has_news(job, workload)):
            self._attempts.forget(uid)
            return math.inf
        record = self._operation(actions.RecordAttempts(), job, workload, info)
        return replace(record, low_priority=isinstance(job, ManagedJob))

    def _move_refused_pods(self, observed: Observed, now: float) -> Operation | float:
        info, nodes = observed.workload, observed.pods.refused_on
        scheduler = self._workloads.scheduler
        if info is None or nodes <= scheduler.refused_nodes(info.gang.uid):
            return math.inf
        if now < (due := admitted.move_refused_at(observed)):
            return due
        mark = partial(scheduler.mark_refused, info.gang.uid, nodes, now)
        return Operation.in_memory("MoveRefusedPods", mark)

    def _refusal_reasons(self, job_uid: str, needed: set[str]) -> list[WaitReason]:
        refusals = self._refusals.of(job_uid).items()
        return [refusal.reason for name, refusal in refusals if name in needed]

    def _operation(
        self,
        action: actions.Action,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
    ) -> Operation:
        apply = partial(self._action_writer.apply, action, job, workload, info)
        return Operation.for_action(action, apply)

    def _original_first(self, workload: Workload) -> tuple[bool, bool, object, str]:
        """Sorts the job's real Workload before any copies that somebody has made of it."""
        meta = workload.metadata
        info = self._workloads.infos[meta.uid]
        return (
            not info.charged,
            info.invalid_reason == reasons.copied(),
            meta.creation_timestamp,
            meta.name,
        )

    def _delete_copy(self, copy: Workload) -> Operation | None:
        """A job has one Workload. A copy must not be admitted, or the job would run twice."""
        info = self._workloads.infos[copy.metadata.uid]
        if info.owner is Owner.FOREIGN or info.charged:
            return None
        if info.deleting and not info.has_finalizer:
            return None
        action = actions.RemoveFinalizer() if info.has_finalizer else actions.DeleteWorkload()
        return self._operation(action, None, copy, info)

    def _observe(
        self,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
        now: float,
    ) -> Observed:
        defaults = self._workloads.pod_defaults
        job_info = workload_builder.job_info(job, workload, info, defaults) if job else None
        if workload is None or info is None:
            return Observed(None, job_info)
        scheduler, gang = self._workloads.scheduler, info.gang
        cluster, pods = scheduler.cache.cluster, self._pods.summarize(workload.job_uid, now)
        sweeps, create_refusal, reason = self._workloads.sweeps, None, scheduler.reason(gang.uid)
        if job and job_info and job.stray_pods(self._informers.pods_by_job[workload.job_uid]):
            handed_over = Eviction(EvictionReason.CHANGED, detail="another controller now runs it")
            job_info = replace(job_info, eviction_request=handed_over)
        if job and job_info and job_info.creating_since:
            # A refusal that is older than the job's newest pod no longer applies.
            since = max(job_info.creating_since, pods.newest - 1)
            shortage = cluster.resource_quota_shortage(gang)
            create_refusal = shortage or self._pods.refused_pod(job, since)
        assumed = scheduler.assumed_admission(gang.uid)
        return Observed(
            info,
            job_info,
            pods,
            assumed,
            scheduler.eviction(gang.uid),
            job.explained(reason) if job and reason else reason,
            self._workloads.estimator.estimate(gang.uid),
            frozenset(node for nodes in cluster.assumed_pods(gang).values() for node in nodes),
            scheduler.lost_nodes(gang.uid),
            create_refusal,
            self._refusals.unwritable(workload.job_uid),
            scheduler.is_undercharged(gang.uid),
            scale_up_deadline=self._scale_ups.deadline(info, now),
            checks=checks.required(scheduler.cache.config, info, assumed),
            failed_dependency=sweeps.verdict(workload.job_uid).failure,
            awaited=sweeps.is_awaited(gang.namespace, workload.job_uid),
        )
