"""The Event and the log line for each action. An ordinary job costs one Event."""

from collections.abc import Callable, Iterator
from functools import partial

from muster.api.kueue import constants as kueue
from muster.api.kueue.check_reader import stray_updates
from muster.api.kueue.evictions import evicted_reason
from muster.api.kueue.queue_names import queue_title
from muster.api.kueue.workload import Workload
from muster.api.kueue.workload_status import eviction_message
from muster.api.schema.ignored_fields import warning
from muster.controller import logs
from muster.controller.state.informers import subject_of
from muster.core.model.admission import PREEMPTIONS, EvictionReason
from muster.core.model.wait_reason import WaitCode
from muster.core.workload import actions
from muster.core.workload.info import Outcome, Owner, WorkloadInfo
from muster.integrations.interface import GenericJob
from muster.kube.events import Events


def emit_for_action(
    events: Events,
    action: actions.Action,
    job: GenericJob | None,
    workload: Workload | None,
    info: WorkloadInfo | None,
) -> None:
    def emit(on: GenericJob | Workload | None, reason: str, text: str, warn: bool = False) -> None:
        if on:
            events.emit(subject_of(on), reason, text, warning=warn)
            logs.log_event(job or on, reason, text, warning=warn)

    for event in _on_workload(action, job, workload, info) if workload else ():
        emit(workload, *event)
    match action:
        case actions.CreateWorkload() if job:
            _warn_of_spec(partial(emit, job, warn=True), job)
        case actions.Start(admission) | actions.Admit(admission) if _starts(action, job, info):
            emit(job, "Started", f"Admitted by {queue_title(admission.queue)}")
        case actions.Stop() if job and job.is_stored():
            why = info.evicted.value if info and info.evicted else "it is not admitted"
            emit(job, "Stopped", f"Suspended because {why}")
        case actions.Evict(eviction) if workload:
            reason = evicted_reason(eviction.reason)
            reason = reason if eviction.reason in PREEMPTIONS else f"EvictedDueTo{reason}"
            emit(workload, reason, eviction_message(eviction, workload.metadata.namespace))
        case actions.SetWaitReason(reason) if reason.code is WaitCode.ORPHANED:
            emit(workload, "Orphaned", reason.text, warn=True)
        case actions.SetWaitReason(reason):
            emit(job or workload, "Pending", reason.text, warn=reason.code.is_permanent)
        case actions.Finish(Outcome.ABANDONED) if info and info.owner is Owner.ORPHANED:
            emit(workload, "OwnerNotFound", "Its job and its pods are gone, so it is being removed")
        case actions.DeleteWorkload() if job and not job.queue_name():
            text = f"It has no label {kueue.QUEUE} any more, so muster leaves it be"
            emit(job, "Dequeued", text)


def _on_workload(
    action: actions.Action, job: GenericJob | None, workload: Workload, info: WorkloadInfo | None
) -> Iterator[tuple[str, str, bool]]:
    """The two phases of an admission. If they are one write, the job's `Started` says it all."""
    match action:
        case actions.ReserveQuota(quota):
            yield "QuotaReserved", f"Quota reserved in {queue_title(quota.queue)}", False
        case actions.Admit(admission) if job is None or (info and info.reserved_quota):
            yield "Admitted", f"Admitted by {queue_title(admission.queue)}", False
            yield from (("FieldsIgnored", text, True) for text in stray_updates(workload))
        case actions.Evict(eviction) if eviction.reason is EvictionReason.REJECTED:
            yield "AdmissionCheckRejected", f"Deactivated, as {eviction.detail}", True


def _starts(action: actions.Action, job: GenericJob | None, info: WorkloadInfo | None) -> bool:
    """A job that is made of pods has nothing to start it but its admission."""
    is_new = info is not None and info.admission is None
    return isinstance(action, actions.Start) or (is_new and job is not None and not job.is_stored())


def _warn_of_spec(warn: Callable[[str, str], None], job: GenericJob) -> None:
    if ignored := job.ignored_fields():
        warn("FieldsIgnored", warning(ignored))
    if doubts := job.doubts():
        warn("DoubtfulResources", doubts[0])
