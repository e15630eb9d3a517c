"""Carrying out one action on a job or its Workload, as a write to the API server."""

from functools import partial

from muster import keys
from muster.api.k8s.patch import Patch, conditional
from muster.api.kueue import constants as kueue
from muster.api.kueue import workload_status
from muster.api.kueue.workload import Workload, WorkloadStatus
from muster.controller.jobs.attempts import AttemptObserver
from muster.controller.jobs.events import emit_for_action
from muster.controller.pods.stop import PodStopper
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.controller.state.submitters import Submitters
from muster.core.model.admission import Admission, EvictionReason
from muster.core.nomination.demand import domains_in_words
from muster.core.workload import actions
from muster.core.workload.info import Owner, WorkloadInfo
from muster.core.workload.pod_control import rules_for
from muster.integrations.interface import GenericJob
from muster.integrations.workload import attempt_status, prebuilt
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload.attempts import highest_begun, present_attempt
from muster.integrations.workload.topology import with_assignments
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import Key


class ActionWriter:
    def __init__(self, manager: Manager, attempts: AttemptObserver) -> None:
        self._informers = manager.informers
        self._workloads = manager.workloads
        self._writer = manager.writer
        self._events = manager.events
        self._clock = manager.clock
        self._submitters = Submitters(manager.client, manager.clock)
        self._attempts = attempts
        self._stopper = PodStopper(manager)

    async def apply(
        self,
        action: actions.Action,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
    ) -> None:
        """The objects are as they were when the action was chosen."""
        if job and isinstance(action, actions.CreateWorkload):
            key = self._workload_key(job)
            submitter = await self._submitters.of(job)
            body = workload_builder.create(job, self._workloads.pod_defaults, submitter, key.name)
            await self._writer.create(Workload, key, body)
        elif job and isinstance(action, actions.JobAction) and not job.is_stored():
            await self._stopper.carry_out(action, job, workload)
        elif job and isinstance(action, actions.JobAction):
            await self._write_job(action, job, workload)
        elif workload and info and isinstance(action, actions.StatusAction):
            if _needs_a_recount(action, job, info) and await self._has_unseen_pods(workload):
                return
            await self._write_status(action, job, workload, info)
            if (
                isinstance(action, actions.Evict)
                and action.eviction.reason is EvictionReason.REFUSED
            ):
                self._workloads.shapes.confirm_refusal(info.gang.uid)
        elif workload:
            await self._write_workload(action, job, workload)
        emit_for_action(self._events, action, job, workload, info)

    async def dry_run(
        self,
        action: actions.Start | actions.Admit | actions.ReserveQuota,
        job: GenericJob | None,
        workload: Workload,
        info: WorkloadInfo,
    ) -> None:
        """Raises what `apply` would, and changes nothing."""
        if not isinstance(action, actions.Start):
            after = self._status_after(action, job, workload, info)
            await self._writer.dry_run(workload, workload_status.as_patch(workload, after))
        elif job and job.is_stored():
            await self._writer.dry_run(job, self._start(job, workload, action.admission))

    async def adopt(self, job: GenericJob, found: Workload) -> None:
        submitter, defaults = await self._submitters.of(job), self._workloads.pod_defaults
        patch = prebuilt.adoption(job, found, defaults, submitter, self._clock())
        await self._writer.patch(found, patch)
        emit_for_action(self._events, actions.CreateWorkload(), job, None, None)

    async def annotate_refusal(self, job: GenericJob, text: str | None) -> None:
        patch = conditional(job, {"metadata": {"annotations": {keys.REFUSED: text}}})
        await self._writer.patch(job, patch)

    def _workload_key(self, job: GenericJob) -> Key:
        """A group's Workload has the group's name, which its user may have used before."""
        key = Key(job.metadata.namespace, job.workload_name())
        is_taken = not job.is_stored() and self._informers.workloads.get(*key) is not None
        is_taken = is_taken or key.name == job.prebuilt_workload()  # somebody else creates that
        return key._replace(name=f"{key.name[:240]}-{job.metadata.uid[-5:]}") if is_taken else key

    async def _write_job(
        self, action: actions.JobAction, job: GenericJob, workload: Workload | None
    ) -> None:
        match action:
            case actions.Start(admission) if workload:
                await self._writer.patch(job, self._start(job, workload, admission))
            case actions.Stop():
                await self._writer.patch(job, job.stop(self._clock()))
            case actions.Reset():
                await self._writer.patch(job, job.reset())
            case actions.Fail(message):
                await self._writer.patch(job, job.fail(message, self._clock()))
                self._events.emit(subject_of(job), "DependencyFailed", message, warning=True)

    async def _write_workload(
        self, action: actions.Action, job: GenericJob | None, workload: Workload
    ) -> None:
        match action:
            case actions.UpdateSpec(reshape) if job:
                want = workload_builder.desired(job, self._workloads.pod_defaults)
                patch = workload_builder.update_patch(want, workload, reshape=reshape)
                await self._writer.patch(workload, patch)
            case actions.SetCounts(counts):
                await self._writer.patch(workload, workload_builder.counts_patch(workload, counts))
            case actions.Deactivate():
                patch = conditional(workload, {"spec": {"active": False}})
                await self._writer.patch(workload, patch)
            case actions.DeletePods():
                pods = self._informers.pods_by_job[workload.job_uid]
                staying = [pod for pod in pods if pod.live and not pod.metadata.deleting]
                await for_each_parallel(staying, partial(self._writer.delete_pod_of, job))
                text = "Deleted its pods, as it must make room"
                self._events.emit(subject_of(workload), "PodsDeleted", text, warning=True)
            case actions.RemoveFinalizer():
                await self._writer.remove_finalizer(workload, kueue.FINALIZER)
            case actions.DeleteWorkload():
                await self._writer.delete(workload)

    async def _write_status(
        self,
        action: actions.StatusAction,
        job: GenericJob | None,
        workload: Workload,
        info: WorkloadInfo,
    ) -> None:
        after = self._status_after(action, job, workload, info)
        if isinstance(action, actions.Admit | actions.ReserveQuota):
            body = workload_status.as_application(workload, after)
            await self._writer.apply_status(workload, body, kueue.ADMISSION_MANAGER)
        else:
            await self._writer.patch(workload, workload_status.as_patch(workload, after))

    def _start(self, job: GenericJob, workload: Workload, admission: Admission) -> Patch:
        labels = workload_builder.pod_labels(job, workload.local_queue, admission)
        return job.start(admission, labels, present_attempt(job, workload), self._clock())

    def _status_after(
        self,
        action: actions.StatusAction,
        job: GenericJob | None,
        workload: Workload,
        info: WorkloadInfo,
    ) -> WorkloadStatus:
        now, pods = self._clock(), self._informers.pods_by_job[workload.job_uid]
        status = workload_status.after(action, workload, info, self._local_queue(workload), now)
        if isinstance(action, actions.Admit | actions.ReserveQuota):
            cache, labels_of = self._workloads.scheduler.cache, self._informers.node_labels
            status = with_assignments(status, action.admission, workload, cache.config, labels_of)
            if status.admission and isinstance(action, actions.Admit):
                status.admission.domains = domains_in_words(cache, info.gang, action.admission)
        begun = highest_begun(job, pods)
        attempts = attempt_status.after(
            action, self._attempts.attempts(job, workload), info, begun, now
        )
        status.muster = attempt_status.store(status.muster, workload, attempts)
        return status

    def _local_queue(self, workload: Workload) -> str:
        config = self._workloads.scheduler.cache.config
        return config.resolve(workload.metadata.namespace, workload.spec.queue_name)

    async def _has_unseen_pods(self, workload: Workload) -> bool:
        known = self._live_pods(workload)
        await self._writer.recount_pods(workload.metadata.namespace, workload.job_uid)
        return not self._live_pods(workload) <= known

    def _live_pods(self, workload: Workload) -> set[str]:
        pods = self._informers.pods_by_job[workload.job_uid]
        return {pod.metadata.uid for pod in pods if pod.live}


def _needs_a_recount(action: actions.Action, job: GenericJob | None, info: WorkloadInfo) -> bool:
    """Whether to list the job's pods before freeing its quota, since their watch may lag.

    Only a job that ran to its end is known to have no pods without such a list.
    """
    if not info.charged or info.owner is Owner.NONE:
        return False
    if job and isinstance(action, actions.Finish):
        return rules_for(info).may_have_unseen_pods(job.progress())
    if job and isinstance(action, actions.Resize) and job.progress().outcome:
        return True
    frees = info.owner.gone and isinstance(action, actions.Finish | actions.Resize)
    return frees or isinstance(action, actions.Release)
