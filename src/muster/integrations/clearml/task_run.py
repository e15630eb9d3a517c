"""Reading a ClearML task's Job, with its pod and its Workload, into one value."""

import re
from collections.abc import Collection
from enum import Enum, auto

from msgspec import Struct

from muster import keys
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.core.lifecycle.state import Fault, FaultKind
from muster.core.workload.observed import RunState
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml
from muster.integrations.clearml.task import Entry
from muster.integrations.managed import pod_failures


class RunPhase(Enum):
    WAITING = auto()  # it has not been started
    ACTIVE = auto()  # it has a pod, or is about to
    STOPPED = auto()  # muster or the bridge has suspended it, and its pod is gone
    ENDED = auto()  # its pod has ended, and it will have no other


class TaskRun(Struct, frozen=True):
    """One enqueueing of a task, as its Job shows it."""

    entry: Entry
    queue: str  # the ID of its ClearML queue
    phase: RunPhase
    disruptions: int = 0
    began: bool = False  # it has been started, so its agent may have taken the task
    halted: bool = False  # it is suspended, and will not start again by itself
    cancelled: bool = False
    held: bool = False
    pod_running: bool = False
    pod_since: float = 0.0
    fault: Fault | None = None
    reason: str = ""  # why it waits


def read_run(job: batch.Job, pods: Collection[Pod], workload: Workload | None) -> TaskRun:
    annotations, progress = job.metadata.annotations, job.progress()
    pod = max(pods, key=lambda each: seconds(each.metadata.creation_timestamp), default=None)
    once = annotations.get(keys.ONCE)
    ended = job.ending() is not None or job.metadata.deleting
    if any(each.live for each in pods):
        phase = RunPhase.ACTIVE
    elif job.spec.suspend and not ended:
        suspended = RunPhase.WAITING if once == batch.UNSPENT else RunPhase.STOPPED
        phase = RunPhase.ACTIVE if progress.run_state is RunState.STOPPING else suspended
    else:
        phase = RunPhase.ENDED if ended or pod else RunPhase.ACTIVE
    return TaskRun(
        entry_of(job),
        annotations.get(keys.CLEARML_QUEUE_ID, ""),
        phase,
        disruptions_before(job),
        began=once == batch.SPENT or not job.spec.suspend,
        halted=job.paused(),
        cancelled=job.metadata.deleting,
        held=workload is not None and not workload.spec.active,
        pod_running=pod is not None and pod.status.phase == "Running",
        pod_since=seconds(pod.metadata.creation_timestamp) if pod else 0.0,
        fault=_fault(job, pod, workload, phase),
        reason=workload.status.muster.reason if workload else "",
    )


def is_genuine(job: batch.Job) -> bool:
    """Whether the bridge created this Job for the task that it names.

    A Job's name is unique and cannot be edited, so a copy fails this test, and so does a Job whose
    label was changed to name another task.
    """
    name = clearml.job_name(entry_of(job), disruptions_before(job))
    return keys.CLEARML_TASK in job.metadata.labels and job.metadata.name == name


def is_open(job: batch.Job) -> bool:
    """A Job is open until the bridge has recorded on it how its task ended."""
    return keys.CLEARML_CLOSED_AT not in job.metadata.annotations


def entry_of(job: batch.Job) -> Entry:
    task = job.metadata.labels.get(keys.CLEARML_TASK, "")
    return Entry(task, job.metadata.annotations.get(keys.CLEARML_ADDED, ""))


def route_of(job: batch.Job) -> tuple[str, str]:
    """Its ClearML queue's name, and its namespace."""
    return job.metadata.annotations.get(keys.CLEARML_QUEUE, ""), job.metadata.namespace


def disruptions_before(job: batch.Job) -> int:
    return number_in(job, keys.CLEARML_DISRUPTIONS)


def number_in(job: batch.Job, annotation: str) -> int:
    text = job.metadata.annotations.get(annotation, "")
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else 0


def _fault(
    job: batch.Job, pod: Pod | None, workload: Workload | None, phase: RunPhase
) -> Fault | None:
    failed = job.ending()
    if failed and failed.reason == "DeadlineExceeded":
        return Fault(FaultKind.PROGRAM, "it ran past its time limit")
    if phase is RunPhase.STOPPED:
        evicted = true_condition(workload.status.conditions, "Evicted") if workload else None
        return Fault(FaultKind.MACHINE, (evicted and evicted.message) or "its pod was stopped")
    fault = pod_failures.fault_of(pod, pod.spec.containers[0].name) if pod else None
    if fault and fault.kind is FaultKind.MACHINE:
        return fault
    if phase is RunPhase.ENDED and (pod is None or pod.metadata.deleting):
        return Fault(FaultKind.MACHINE, "its pod was deleted")
    if pod and fault and fault.kind is FaultKind.PROGRAM:
        exits = [each.state.terminated for each in pod.status.container_statuses]
        code = pod_failures.exit_code_of(pod)
        message = next((end.message for end in exits if end and end.message), "")
        names_code = code is None or f"code {code}" in fault.text
        text = fault.text if names_code else f"{fault.text} (exit code {code})"
        return Fault(FaultKind.PROGRAM, f"{text}\n{message}".strip())
    return fault
