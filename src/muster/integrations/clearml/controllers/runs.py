"""A Job that runs a task, read as what the bridge needs to know of it."""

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


class Stage(Enum):
    WAITING = auto()  # it has not been started
    ACTIVE = auto()  # it has a pod, or is about to
    STOPPED = auto()  # muster or the bridge has suspended it, and its pod is gone
    ENDED = auto()  # its pod has ended, and it will have no other


class Run(Struct, frozen=True):
    entry: Entry
    queue: str
    stage: Stage
    disruptions: int = 0
    began: bool = False  # it has been started, so its agent may have taken the task
    halted: bool = False  # it is suspended, and will not start again by itself
    cancelled: bool = False
    held: bool = False
    pod_running: bool = False
    pod_since: float = 0.0
    trouble: Fault | None = None
    reason: str = ""  # why it waits


def read_run(job: batch.Job, pods: Collection[Pod], workload: Workload | None) -> Run:
    notes, progress = job.metadata.annotations, job.progress()
    pod = max(pods, key=lambda each: seconds(each.metadata.creation_timestamp), default=None)
    once = notes.get(keys.ONCE)
    ended = job.ending() is not None or job.metadata.deleting
    if any(each.live for each in pods):
        stage = Stage.ACTIVE
    elif job.spec.suspend and not ended:
        quiet = Stage.WAITING if once == batch.UNSPENT else Stage.STOPPED
        stage = Stage.ACTIVE if progress.run_state is RunState.STOPPING else quiet
    else:
        stage = Stage.ENDED if ended or pod else Stage.ACTIVE
    return Run(
        entry_of(job),
        notes.get(keys.CLEARML_QUEUE_ID, ""),
        stage,
        disruptions_before(job),
        began=once == batch.SPENT or not job.spec.suspend,
        halted=job.paused(),
        cancelled=job.metadata.deleting,
        held=workload is not None and not workload.spec.active,
        pod_running=pod is not None and pod.status.phase == "Running",
        pod_since=seconds(pod.metadata.creation_timestamp) if pod else 0.0,
        trouble=_trouble(job, pod, workload, stage),
        reason=workload.status.muster.reason if workload else "",
    )


def is_genuine(job: batch.Job) -> bool:
    """A name cannot be edited or had twice, so neither a copy nor a Job aimed at another passes."""
    name = clearml.job_name(entry_of(job), disruptions_before(job))
    return keys.CLEARML_TASK in job.metadata.labels and job.metadata.name == name


def is_open(job: batch.Job) -> bool:
    return keys.CLEARML_CLOSED_AT not in job.metadata.annotations


def entry_of(job: batch.Job) -> Entry:
    meta = job.metadata
    return Entry(
        meta.labels.get(keys.CLEARML_TASK, ""), meta.annotations.get(keys.CLEARML_ADDED, "")
    )


def route_of(job: batch.Job) -> tuple[str, str]:
    """Its ClearML queue's name, and its namespace."""
    return job.metadata.annotations.get(keys.CLEARML_QUEUE, ""), job.metadata.namespace


def disruptions_before(job: batch.Job) -> int:
    return number_in(job, keys.CLEARML_DISRUPTIONS)


def number_in(job: batch.Job, annotation: str) -> int:
    text = job.metadata.annotations.get(annotation, "")
    return int(text) if re.fullmatch(r"[0-9]{1,12}", text) else 0


def _trouble(
    job: batch.Job, pod: Pod | None, workload: Workload | None, stage: Stage
) -> Fault | None:
    failed = job.ending()
    if failed and failed.reason == "DeadlineExceeded":
        return Fault(FaultKind.PROGRAM, "it ran past its time limit")
    if stage is Stage.STOPPED:
        evicted = true_condition(workload.status.conditions, "Evicted") if workload else None
        return Fault(FaultKind.MACHINE, (evicted and evicted.message) or "its pod was stopped")
    fault = pod_failures.fault_of(pod, pod.spec.containers[0].name) if pod else None
    if fault and fault.kind is FaultKind.MACHINE:
        return fault
    if stage is Stage.ENDED and (pod is None or pod.metadata.deleting):
        return Fault(FaultKind.MACHINE, "its pod was deleted")
    if pod and fault and fault.kind is FaultKind.PROGRAM:
        ends = [each.state.terminated for each in pod.status.container_statuses]
        code = pod_failures.exit_code_of(pod)
        last_words = next((end.message for end in ends if end and end.message), "")
        text = (
            fault.text
            if f"code {code}" in fault.text or code is None
            else f"{fault.text} (exit code {code})"
        )
        return Fault(FaultKind.PROGRAM, f"{text}\n{last_words}".strip())
    return fault
