"""A managed job's pods: what muster adds to each, and reading a `PodState` back from one."""

import msgspec

from muster import keys
from muster.api.k8s.conditions import find_condition, true_condition
from muster.api.k8s.meta import Json, seconds
from muster.api.k8s.pod import DEFAULT_SCHEDULER, Pod
from muster.api.kueue import constants as kueue
from muster.api.podspec.inject import (
    for_kube_scheduler,
    inject_into_own_pod,
    pin_annotation,
    with_update,
)
from muster.core.lifecycle.state import PodPhase, PodState, ReplicaId
from muster.core.model.admission import Assignment
from muster.integrations.interface import GenericJob
from muster.integrations.managed import name_wait, pod_failures, run_options
from muster.integrations.managed.pod_startup import last_step

ATTEMPT_VARIABLE = "MUSTER_ATTEMPT"
CLOCKS_DIFFER_BY = 2  # seconds, unnoticed; one of them is because timestamps are rounded down
_PHASES = {
    "Running": PodPhase.RUNNING,
    "Unknown": PodPhase.RUNNING,
    "Succeeded": PodPhase.SUCCEEDED,
    "Failed": PodPhase.FAILED,
}


def owner_reference(job: GenericJob) -> Json:
    """A reference that makes a foreground deletion of the job wait for the object that has it."""
    reference: Json = msgspec.to_builtins(job.reference())
    return reference | {"controller": True, "blockOwnerDeletion": True}


def complete(
    draft: Json,
    job: GenericJob,
    name: str,
    replica: ReplicaId,
    attempt: int,
    assignment: Assignment,
    labels: dict[str, str],
) -> Json:
    """Turn what `pod_builder` gave into a whole pod. A pinned `assignment` must have one node."""
    meta = draft.get("metadata") or {}
    spec = inject_into_own_pod(for_kube_scheduler(draft["spec"]), assignment)
    annotations = {keys.RANK: str(replica.rank), keys.ATTEMPT: str(attempt)}
    annotations |= pin_annotation(assignment)
    values = {ATTEMPT_VARIABLE: str(attempt)} | run_options.variables(job.metadata)
    variables = [{"name": name, "value": value} for name, value in values.items()]
    for kind in ("containers", "initContainers"):
        spec[kind] = [
            c | {"env": [*variables, *(c.get("env") or ())]} for c in spec.get(kind) or ()
        ]
    metadata = {
        "name": name,
        "labels": {**(meta.get("labels") or {}), **labels, kueue.POD_SET: replica.role},
        "annotations": {**(meta.get("annotations") or {}), **annotations},
        "ownerReferences": [owner_reference(job)],
        "finalizers": [keys.JOB_TRACKING],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": with_update(metadata, assignment),
        "spec": spec,
    }


def replica_of(pod: Pod) -> ReplicaId | None:
    role, rank = pod.metadata.labels.get(kueue.POD_SET), _number(pod, keys.RANK)
    return None if role is None or rank is None else ReplicaId(role, rank)


def stamped_attempt(pod: Pod) -> int | None:
    return _number(pod, keys.ATTEMPT)


def version(pod: Pod) -> int:
    text = pod.metadata.resource_version
    return int(text) if text.isdecimal() else 0


def read_pod_state(
    pod: Pod,
    container: str,
    not_ready_since: float | None,
    misplaced: bool,
    failed_mount: str = "",
    *,
    seen_deleted_at: float | None = None,
    raised_at: float | None = None,
) -> PodState:
    meta, status = pod.metadata, pod.status
    return PodState(
        meta.name,
        stamped_attempt(pod) or 0,
        _PHASES.get(status.phase, PodPhase.PENDING),
        seconds(meta.creation_timestamp),
        pod.spec.node_name,
        ready=true_condition(status.conditions, "Ready") is not None,
        live=pod.live,
        deleting=meta.deleting and _was_told_to_stop(pod, seen_deleted_at),
        unschedulable=is_unschedulable(pod) and not status.nominated_node_name,
        misplaced=misplaced,
        node_not_ready_since=not_ready_since,
        fault=pod_failures.fault_of(pod, container, failed_mount),
        exit_code=pod_failures.exit_code_of(pod, container),
        ended_at=_ended_at(pod),
        crashes=sum(each.restart_count for each in status.container_statuses),
        last_step=last_step(pod),
        killed_worker=pod_failures.has_killed_worker(pod, container),
        cannot_wait=name_wait.cannot_start(pod),
        restarts=pod_failures.restarts_of(pod),
        version=version(pod),
        raised_at=raised_at,
        exit_codes=pod_failures.exit_codes_of(pod),
    )


def is_unschedulable(pod: Pod) -> bool:
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    return scheduled is not None and scheduled.reason == "Unschedulable"


def scheduler_message(pod: Pod) -> str:
    """Why a pod that has no gate is not bound. Empty if it is, or if there is no telling."""
    if pod.spec.node_name:
        return ""
    scheduled = find_condition(pod.status.conditions, "PodScheduled")
    # The condition from the gate stays until a scheduler has bound or refused the pod.
    if scheduled is None or scheduled.holds or scheduled.reason == "SchedulingGated":
        if pod.spec.scheduler_name != DEFAULT_SCHEDULER:
            return f"its schedulerName is {pod.spec.scheduler_name}, which has not bound it"
        claims = ", ".join(pod.spec.claim_names)
        return claims and f"kube-scheduler may be waiting for a volume for the claim {claims}"
    # The rest is about kube-scheduler's own preemption, and only confuses.
    detail = (scheduled.message or scheduled.reason).partition(" preemption: ")[0]
    return detail.partition(" no new claims")[0]


def ended_before_deletion(pod: Pod) -> bool:
    """Whether a pod that is being deleted had ended first.

    Timestamps cannot settle it, because the kubelet's final deletion moves `deletionTimestamp`.
    """
    meta, status = pod.metadata, pod.status
    if not pod.ended or meta.deletion_grace_period_seconds:
        return False
    # A deletion raises the generation, and a kubelet observes no new one after the pod has ended.
    if status.observed_generation:
        return status.observed_generation < meta.generation
    # Before Kubernetes 1.34 there is no `observedGeneration`. A failure is then put down to the
    # deletion.
    return status.phase == "Succeeded" and (_ended_at(pod) or 0) <= seconds(meta.deletion_timestamp)


def _was_told_to_stop(pod: Pod, seen_deleted_at: float | None) -> bool:
    if _succeeded_before(pod, seen_deleted_at or pod.grace_began_at):
        return False
    return seen_deleted_at is not None or not ended_before_deletion(pod)


def _succeeded_before(pod: Pod, deleted_at: float) -> bool:
    """A kubelet may report an end only after the deletion, but it reports the true time.

    That is by the node's clock, which is behind if it started the pod before the pod was created.
    """
    ended_at, taken_at = _ended_at(pod), seconds(pod.status.start_time)
    if pod.status.phase != "Succeeded" or not (ended_at and taken_at):
        return False
    behind = max(seconds(pod.metadata.creation_timestamp) - taken_at, 0)
    return ended_at + behind + CLOCKS_DIFFER_BY <= deleted_at


def _ended_at(pod: Pod) -> float | None:
    ends = [each.state.terminated for each in pod.status.container_statuses]
    if not (ends and all(ends)) or (pod.live and pod.spec.restart_policy != "Never"):
        return None
    return max(seconds(end.finished_at) for end in ends if end)


def _number(pod: Pod, annotation: str) -> int | None:
    text = pod.metadata.annotations.get(annotation, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else None
