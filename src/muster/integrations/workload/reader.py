"""Reading a Workload as a `WorkloadInfo`. A malformed one is read too, with an `invalid_reason`."""

import contextlib
import re
from collections.abc import Iterable, Mapping
from datetime import datetime

from msgspec.structs import replace

from muster import keys
from muster.api import timing, upload
from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, true_condition
from muster.api.k8s.meta import Object, decode_annotation, seconds
from muster.api.k8s.pod import Template
from muster.api.k8s.quantity import parse_valid
from muster.api.kueue import constants as kueue
from muster.api.kueue.check_reader import read_answers
from muster.api.kueue.evictions import counted_as, read_eviction_reason
from muster.api.kueue.rank_order import read_order
from muster.api.kueue.workload import RequeueState, SchedulingStats, Workload
from muster.api.kueue.workload_status import REPLACEMENTS
from muster.api.podspec.defaults import PodDefaults
from muster.api.podspec.shape import ExpectedPod
from muster.core.model.admission import Admission, Assignment, EvictionReason, Pin
from muster.core.model.device_charge import DeviceCharge
from muster.core.model.gang import Gang, PodControl, Role
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload.info import Owner, Readiness, StartEstimate, WorkloadInfo
from muster.integrations.interface import GenericJob
from muster.integrations.workload import priority
from muster.integrations.workload.roles import as_composed, as_started, is_sure_to_run, read_roles

PINNED_TRIES = 2  # withdrawn admissions after which its pods are no longer pinned to nodes
_TIMEOUTS = (EvictionReason.NOT_READY, EvictionReason.REQUEUED)
_NO_TOPOLOGY = (
    "muster does not place the pods of this kind of job, so it cannot keep them in a domain; remove"
    " the required topology"
)
_WAIT_CODES = {code.value: code for code in WaitCode}


def read_workload(
    workload: Workload,
    owner: Owner,
    job: GenericJob | None,
    defaults: PodDefaults,
    now: float,
    expected: Mapping[str, ExpectedPod] | None = None,
) -> WorkloadInfo:
    """`expected` is by role. The pods of a role that is not in it are read from their template."""
    meta, spec, status = workload.metadata, workload.spec, workload.status
    conditions = {condition.type: condition for condition in status.conditions}
    true = {kind: condition for kind, condition in conditions.items() if condition.holds}
    reason = read_eviction_reason(true["Evicted"], status.conditions) if "Evicted" in true else None
    evicted_at = _since(true.get("Evicted"))
    released = "QuotaReserved" in conditions and "QuotaReserved" not in true
    admission, expected = None if released else read_admission(workload), expected or {}
    quota = admission.quota_alone() if admission and workload.awaits_checks else None
    admission = None if quota else admission
    readiness = _readiness(conditions.get("PodsReady"))
    muster, control = status.muster, _control(job)
    queued_at, sequence = _queued(workload)
    roles, problems = read_roles(workload, job, admission, defaults, expected)
    count_limits = job.count_limits() if job else None
    if job and admission and control is PodControl.GATED:
        roles = as_started(
            roles, job, admission, has_been_whole=readiness is not Readiness.STARTING
        )
        count_limits = {role: 0 for role, pod in expected.items() if pod.is_refused} or None
    if job and admission and control is PodControl.COMPOSED:
        goes_on = readiness is not Readiness.STARTING and job.has_independent_pods()
        roles = as_composed(roles, None if goes_on else admission)
    if job and (own_reason := job.wait_reason()):
        problems.insert(0 if job.paused() else len(problems), own_reason)
    if owner is Owner.FOREIGN and any(r.topology and r.topology.is_binding for r in roles):
        problems.append(WaitReason(WaitCode.INVALID, _NO_TOPOLOGY))
    value = _priority(workload, defaults, problems)
    granted = priority.granted_part(workload, value)
    gang = Gang(
        meta.uid,
        meta.namespace,
        workload.job_name,
        spec.queue_name,
        roles,
        granted,
        queued_at,
        sequence,
        muster.displaced_by,
        job=workload.job_uid if _gets_nodes(owner, roles) else "",
        preemptable=not job or meta.annotations.get(keys.PREEMPTABLE) != "false",
        control=control,
        avoid_nodes=frozenset(muster.unbound_on).union(job.nodes_to_avoid(now) if job else ()),
        unpinned=(muster.withdrawals >= PINNED_TRIES and bool(muster.unbound_on))
        or bool(job and job.is_irreplaceable()),
        run_time=read_run_time(workload),
        count_limits=count_limits,
        boost=value - granted,
        preempts=meta.annotations.get(keys.PREEMPTS) != "false"
        and is_sure_to_run(workload, expected),
        min_resources=_min_resources(workload),
        stoppable=owner is not Owner.ADOPTED,
    )
    requeue = status.requeue_state or RequeueState()
    counts = {each.name: each.count for each in spec.pod_sets} if status.reclaimable_pods else None
    return WorkloadInfo(
        gang,
        owner,
        active=spec.active and not (job and job.paused()),
        invalid_reason=_invalid_reason(workload) or next(iter(problems), None),
        time_limit=spec.maximum_execution_time_seconds,
        original_counts=counts,
        admission=admission,
        admitted_at=_admitted_at(workload, true.get("Admitted") or true.get("QuotaReserved")),
        checkpoint_at=_checkpoint(job or workload),
        readiness=readiness,
        readiness_since=_since(conditions.get("PodsReady")),
        awaits_replacements=REPLACEMENTS in true,
        evicted=reason,
        evicted_at=evicted_at,
        eviction_message=(true["Evicted"].message or "") if reason else "",
        finished="Finished" in true,
        reserved_quota=quota,
        reserved_at=_since(true.get("QuotaReserved")),
        checks=read_answers(workload),
        is_stripped=bool(admission and status.admission_checks and not muster.admitted_at),
        time_used=_time_used(workload),
        timeouts=requeue.count,
        requeues_left=_requeues_left(workload, job),
        withdrawals=muster.withdrawals,
        scale_up_refusal=muster.scale_up_refusal.read() if muster.scale_up_refusal else None,
        not_before=seconds(requeue.requeue_at) or None,
        awaits_requeue="Requeued" in conditions and "Requeued" not in true,
        reason=read_reason(workload),
        explained_at=seconds(status.muster.explained_at),
        start_estimate=StartEstimate(
            seconds(muster.expected_start) or None,
            muster.reserved,
            muster.start_is_lower_bound,
            muster.reserved_domains,
            muster.reserved_paths,
        ),
        has_finalizer=kueue.FINALIZER in meta.finalizers,
        deleting=meta.deleting,
    )


def read_queue_position(workload: Workload) -> Gang:
    """Just enough of the gang to order it in its queue, without the cost of reading its pods."""
    meta, value = workload.metadata, workload.spec.priority or 0
    granted = priority.granted_part(workload, value)
    named = (meta.uid, meta.namespace, workload.job_name, "", ())
    return Gang(*named, granted, *_queued(workload), boost=value - granted)


def read_without_templates(
    workload: Workload, owner: Owner, job: GenericJob | None, now: float
) -> WorkloadInfo:
    """The fallback if `read_workload` raises.

    It keeps the admission, so the queue stays charged.
    """
    blank = tuple(replace(each, template=Template()) for each in workload.spec.pod_sets)
    bare = replace(workload, spec=replace(workload.spec, pod_sets=blank))
    text = "muster met a fault of its own in reading it; report the traceback in its log"
    info = read_workload(bare, owner, None, PodDefaults(), now)
    gang = replace(info.gang, control=_control(job))
    return replace(info, gang=gang, invalid_reason=WaitReason(WaitCode.INVALID, text))


def read_reason(workload: Workload) -> WaitReason | None:
    muster = workload.status.muster
    return (
        WaitReason(_WAIT_CODES[muster.wait], muster.reason) if muster.wait in _WAIT_CODES else None
    )


def read_admission(workload: Workload) -> Admission | None:
    if (admission := workload.status.admission) is None:
        return None
    counts = {pod_set.name: pod_set.count for pod_set in workload.spec.pod_sets}
    assignments = tuple(
        Assignment(
            each.name,
            counts.get(each.name, 1) if each.count is None else each.count,
            each.flavors,
            parse_valid(each.resource_usage),
            each.node_selector,
            tuple(toleration.read() for toleration in each.tolerations),
            {pods.node: pods.count for pods in each.nodes},
            Pin.NAME if each.pin else Pin.NONE,
            {rank: node for rank, node in enumerate(each.ranks) if node},
            devices=each.devices.read() if each.devices else DeviceCharge(),
            order=read_order(each.order, (pods.node for pods in each.nodes)),
            update=each.update.read() if each.update else None,
        )
        for each in admission.pod_set_assignments
    )
    return Admission(
        admission.cluster_queue, assignments, admission.preempted, admission.awaits_nodes
    )


def _gets_nodes(owner: Owner, roles: Iterable[Role]) -> bool:
    """A Workload with no job keeps the domain that it asks for, for the job that is to take it."""
    if owner is Owner.NONE:
        return any(role.topology for role in roles)
    return owner not in (Owner.FOREIGN, Owner.ADOPTED)


def _min_resources(workload: Workload) -> Resources:
    text = workload.metadata.annotations.get(keys.MIN_RESOURCES)
    return parse_valid(decode_annotation(text, dict[str, str]) if text else None)


def _control(job: GenericJob | None) -> PodControl:
    return job.pod_control() if job else PodControl.SUSPENDED


def _since(condition: Condition | None) -> float:
    return seconds(condition.last_transition_time) if condition else 0.0


def _admitted_at(workload: Workload, reserved: Condition | None) -> float:
    """The time for which a prebuilt Workload was admitted without a job is not the job's."""
    admitted_at = seconds(workload.status.muster.admitted_at) or _since(reserved)
    adopted = workload.metadata.annotations.get(keys.ADOPTED_AT)
    if admitted_at and adopted:
        with contextlib.suppress(ValueError):
            return max(admitted_at, seconds(datetime.fromisoformat(adopted)))
    return admitted_at


def _queued(workload: Workload) -> tuple[float, int]:
    """Its time and sequence number in line. After either timeout it goes to the back."""
    conditions = workload.status.conditions
    evicted = true_condition(conditions, "Evicted")
    if evicted and read_eviction_reason(evicted, conditions) in _TIMEOUTS:
        return _since(evicted), 0
    stamp = workload.metadata.annotations.get(keys.SUBMITTED, "")
    if match := re.fullmatch(r"([0-9]{1,12})/([0-9]{1,20})", stamp):
        return float(match[1]), int(match[2])
    return seconds(workload.metadata.creation_timestamp), 0


def _requeues_left(workload: Workload, job: GenericJob | None) -> int:
    if not (allowed := job.run_options().requeues if job else 0):
        return 0
    stats = workload.status.scheduling_stats or SchedulingStats()
    counts = {(each.reason, each.underlying_cause): each.count for each in stats.evictions}
    return max(allowed - counts.get(counted_as(EvictionReason.REQUEUED), 0), 0)


def _time_used(workload: Workload) -> int:
    status = workload.status
    return (
        status.accumulated_past_execution_time_seconds
        or status.accumulated_past_exexcution_time_seconds
    )


def read_run_time(workload: Workload) -> float | None:
    limit, estimate = workload.spec.maximum_execution_time_seconds, None
    with contextlib.suppress(BadField):  # `_invalid_reason` reports it
        estimate = timing.read_estimate(workload.metadata.annotations)
    return timing.shortest(estimate, limit and limit - _time_used(workload))


def _checkpoint(stored: Object) -> float:
    try:
        return timing.read_checkpoint(stored.metadata.annotations)
    except BadField:
        return 0.0  # `muster why` says so; it is no reason to stop a job


def _readiness(condition: Condition | None) -> Readiness:
    if condition and condition.holds:
        return Readiness.READY
    recovering = condition and condition.reason == "WaitForRecovery"
    return Readiness.RECOVERING if recovering else Readiness.STARTING


def _priority(workload: Workload, defaults: PodDefaults, problems: list[WaitReason]) -> int:
    try:
        return priority.read_value(workload, defaults)
    except BadField as error:
        problems.append(WaitReason(WaitCode.INVALID, str(error)))
        return 0


def _invalid_reason(workload: Workload) -> WaitReason | None:
    annotations = workload.metadata.annotations
    if workload.unreadable:
        subject = "its Workload" if workload.metadata.controller else "it"
        text = f"{subject} is malformed: {workload.unreadable}; correct that field"
        return WaitReason(WaitCode.INVALID, text)
    if invalid := annotations.get(keys.INVALID):
        return WaitReason(WaitCode.INVALID, invalid)
    if not workload.spec.pod_sets:
        return WaitReason(WaitCode.INVALID, "spec.podSets is empty; say what pods it has")
    if annotations.get(kueue.GATED_BY) == upload.GATE:
        text = (
            "waiting for `muster run` to send its files and secrets; if that was killed, cancel it"
        )
        return WaitReason(WaitCode.GATED, text)
    if gates := annotations.get(kueue.GATED_BY):
        return WaitReason(WaitCode.GATED, f"waiting for {gates[:200]} to remove {kueue.GATED_BY}")
    try:
        timing.read_estimate(annotations)
    except BadField as error:
        return WaitReason(WaitCode.INVALID, str(error))
    return None
