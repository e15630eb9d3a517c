"""A Workload's status after each action, written with the conditions that Kueue uses."""

import math

import msgspec
from msgspec.structs import replace

from muster import keys
from muster.api.k8s.conditions import Conditions, true_condition
from muster.api.k8s.meta import Json, moment
from muster.api.k8s.patch import Patch, conditional, difference
from muster.api.k8s.quantity import format_all
from muster.api.k8s.selectors import Toleration
from muster.api.kueue import check_status
from muster.api.kueue import workload as schema
from muster.api.kueue.admission_checks import PodSetUpdate
from muster.api.kueue.evictions import CONDITION_REASONS, counted_as, evicted_reason
from muster.api.kueue.queue_names import queue_title
from muster.api.kueue.rank_order import render_order
from muster.api.kueue.workload import Workload, WorkloadStatus
from muster.core import reasons
from muster.core.model.admission import PREEMPTIONS, Admission, Eviction, EvictionReason
from muster.core.model.checks import CheckState
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload import actions
from muster.core.workload.info import Outcome, Readiness, StartEstimate, WorkloadInfo

REMEMBERED_NODES = 256
REPLACEMENTS = "WaitingForReplacementPods"
_INADMISSIBLE = {WaitCode.NO_QUEUE, WaitCode.QUEUE_INACTIVE, WaitCode.INVALID}
_FINISHED = {
    Outcome.SUCCEEDED: ("Succeeded", "The job succeeded"),
    Outcome.FAILED: ("Failed", "The job failed"),
    Outcome.ABANDONED: ("OwnerNotFound", "Its job is gone, and so are its pods"),
}


def after(
    action: actions.StatusAction,
    workload: Workload,
    info: WorkloadInfo,
    local_queue: str,
    now: float,
) -> WorkloadStatus:
    """The status that an action leaves. `local_queue` is what `spec.queueName` resolves to."""
    editor = _StatusEditor(workload, info, now)
    if not (info.admission or info.reserved_quota):
        is_alias = local_queue != workload.spec.queue_name
        editor.status.muster.local_queue = local_queue if is_alias else ""
    match action:
        case actions.Admit(admission):
            editor.admit(admission)
        case actions.ReserveQuota():
            editor.reserve(action)
        case actions.Evict(eviction):
            editor.evict(eviction)
        case actions.Release():
            editor.release(action)
        case actions.Requeue():
            editor.requeue()
        case actions.Resize():
            editor.resize(action)
        case actions.Finish(outcome):
            editor.finish(outcome)
        case _:
            _note(editor, action)
    return replace(editor.status, conditions=editor.conditions.done())


def _note(editor: "_StatusEditor", action: actions.StatusAction) -> None:
    """The actions that change no quota."""
    match action:
        case actions.SetChecks(names):
            editor.set_checks(names)
        case actions.RetryChecks():
            editor.reset_checks(CheckState.RETRY)
        case actions.CheckGrowth(names):
            editor.check_growth(names)
        case actions.SetPodsReady(readiness):
            editor.set_pods_ready(readiness)
        case actions.SetAwaitsReplacements(awaits):
            editor.set_awaits_replacements(awaits)
        case actions.SetWaitReason(reason):
            editor.set_wait_reason(reason)
        case actions.SetExpectedStart(estimate):
            editor.set_expected_start(estimate)


def as_patch(workload: Workload, status: WorkloadStatus) -> Patch:
    changes = difference(msgspec.to_builtins(workload.status), msgspec.to_builtins(status))
    return conditional(workload, {"status": changes}, "status")


def as_application(workload: Workload, status: WorkloadStatus) -> Json:
    """The status for server-side apply, which removes any field that its manager stops setting."""
    meta = workload.metadata
    return {
        "apiVersion": Workload.API_VERSION,
        "kind": Workload.KIND,
        "metadata": {"name": meta.name, "resourceVersion": meta.resource_version},
        "status": status,
    }


def read_outcome(workload: Workload) -> Outcome | None:
    """How its job ended. None if it has not, or was deleted first."""
    finished = true_condition(workload.status.conditions, "Finished")
    word = workload.metadata.annotations.get(keys.OUTCOME) or (finished and finished.reason)
    ends = (Outcome.SUCCEEDED, Outcome.FAILED)
    return next((each for each in ends if _FINISHED[each][0] == word), None)


def outcome_annotation(outcome: Outcome) -> dict[str, str]:
    return {keys.OUTCOME: _FINISHED[outcome][0]}


def eviction_message(eviction: Eviction, namespace: str) -> str:
    """The message for users of `namespace`. It does not name another namespace's job."""
    if gang := eviction.preemptor:
        name = gang if gang.namespace == namespace else "a job of another namespace"
        return f"Preempted to accommodate {name} (UID: {gang.uid}): {eviction.reason.value}"
    detail = f": {eviction.detail}" if eviction.detail else ""
    return f"Evicted because {eviction.reason.value}{detail}"


class _StatusEditor:
    def __init__(self, workload: Workload, info: WorkloadInfo, now: float) -> None:
        self.status = replace(workload.status, muster=replace(workload.status.muster))
        self.conditions = Conditions(self.status.conditions, workload.metadata.generation, now)
        self._pod_sets = workload.spec.pod_sets
        self._info = info
        self._now = now

    def _store_admission(self, admission: Admission) -> None:
        assignments = tuple(
            schema.PodSetAssignment(
                each.role,
                each.count,
                dict(each.flavors),
                format_all(each.resources),
                dict(each.node_labels),
                tuple(map(Toleration.render, each.tolerations)),
                tuple(schema.PodsOnNode(node, count) for node, count in each.nodes.items()),
                each.pin.value,
                tuple(each.ranks.get(n, "") for n in range(max(each.ranks, default=-1) + 1)),
                devices=schema.DeviceCharge.render(each.devices),
                order=render_order(each.order, each.nodes),
                update=PodSetUpdate.render(each.role, each.update) if each.update else None,
            )
            for each in admission.assignments
        )
        self.status.admission = schema.Admission(
            admission.queue, assignments, admission.preempted, admission.awaits_nodes
        )

    def admit(self, admission: Admission) -> None:
        self._store_admission(admission)
        if (before := self._info.admission) and (admission.awaits_nodes or not before.awaits_nodes):
            return  # a running gang has been moved or resized
        self._store_reason(reasons.new_nodes() if admission.awaits_nodes else None)
        self.status.muster.admitted_at = moment(self._now, exact=True)
        if not admission.awaits_nodes:
            self.status.muster.scale_up_refusal = None
        if before:
            return  # it has got its new nodes, and its time counts from now
        if self._info.reserved_quota:
            self.status.muster.checked_counts = dict(self._info.gang.counts)
        self._set_quota_reserved(admission.queue)
        self.conditions.set("Admitted", True, "Admitted", "The workload is admitted")

    def reserve(self, action: actions.ReserveQuota) -> None:
        self._store_admission(action.admission)
        self._set_quota_reserved(action.admission.queue)
        message = "The workload has not all checks ready"
        self.conditions.set("Admitted", False, "UnsatisfiedAdmissionChecks", message)
        self.set_checks(action.checks)
        self.set_expected_start(StartEstimate())
        self._store_reason(action.reason)

    def set_checks(self, names: tuple[str, ...]) -> None:
        entries = self.status.admission_checks
        self.status.admission_checks = check_status.for_checks(entries, names, self._now)

    def reset_checks(self, *states: CheckState) -> None:
        entries = self.status.admission_checks
        self.status.admission_checks = check_status.reset(entries, self._now, *states)

    def check_growth(self, names: tuple[str, ...]) -> None:
        self.status.muster.checked_counts = dict(self._info.gang.counts)
        entries = self.status.admission_checks
        self.status.admission_checks = check_status.for_growth(entries, names, self._now)

    def _set_quota_reserved(self, queue: str) -> None:
        reserved = f"Quota reserved in {queue_title(queue)}"
        self.conditions.set("QuotaReserved", True, "QuotaReserved", reserved)
        for kind in ("Evicted", "Preempted"):
            if past := true_condition(self.status.conditions, kind):
                self.conditions.clear(kind, "QuotaReserved", f"Previously: {past.message}")
        if self._info.awaits_requeue:
            self.requeue()

    def evict(self, eviction: Eviction) -> None:
        reason, message = eviction.reason, eviction_message(eviction, self._info.gang.namespace)
        self.conditions.set("Evicted", True, evicted_reason(reason), message)
        if reason in PREEMPTIONS:
            self.conditions.set("Preempted", True, CONDITION_REASONS[reason], message)
        if eviction.preemptor:
            preempted = self._info.gang.after_preemption_by(eviction.preemptor)
            self.status.muster.displaced_by = preempted.preempted_by
        if self._info.reserved_quota or (
            self._info.admission and self._info.admission.awaits_nodes
        ):
            self._store_reason(None)
        self.reset_checks(*CheckState)
        if eviction.not_before:
            at = moment(math.ceil(eviction.not_before))
            self.status.requeue_state = schema.RequeueState(self._info.timeouts, at)
        if refusal := eviction.scale_up_refusal:
            self.status.muster.scale_up_refusal = schema.ScaleUpRefusal.render(refusal)
        if eviction.nodes:
            nodes = (*sorted(eviction.nodes), *self.status.muster.unbound_on)
            self.status.muster.unbound_on = tuple(dict.fromkeys(nodes))[:REMEMBERED_NODES]
        stats = self.status.scheduling_stats or schema.SchedulingStats()
        counts = {(each.reason, each.underlying_cause): each.count for each in stats.evictions}
        counts[counted_as(reason)] = counts.get(counted_as(reason), 0) + 1
        self.status.scheduling_stats = schema.SchedulingStats(
            tuple(schema.EvictionCount(*key, count) for key, count in counts.items())
        )

    def release(self, action: actions.Release) -> None:
        status, reason = self.status, self._info.evicted or EvictionReason.OTHER
        evicted = true_condition(status.conditions, "Evicted")
        message = (evicted and evicted.message) or "Its quota was given back"
        status.admission = status.muster.admitted_at = None
        status.muster.withdrawals, status.muster.checked_counts = action.withdrawals, {}
        # An answer that came since the eviction is about the admission that ends here.
        self.reset_checks(CheckState.READY)
        status.accumulated_past_execution_time_seconds = action.time_used
        status.accumulated_past_exexcution_time_seconds = action.time_used
        requeue_at = None if action.not_before is None else moment(math.ceil(action.not_before))
        status.requeue_state = (
            schema.RequeueState(action.timeouts, requeue_at)
            if action.timeouts or requeue_at
            else None
        )
        self.conditions.set("QuotaReserved", False, "Pending", message)
        self.conditions.set("Admitted", False, "NoReservation", "The workload has no reservation")
        in_line = self._info.active and requeue_at is None
        self.conditions.set("Requeued", in_line, evicted_reason(reason), message)
        if self._info.readiness is not Readiness.STARTING:
            self.set_pods_ready(Readiness.STARTING)
        if requeue_at:
            self._store_reason(reasons.backoff(message))

    def requeue(self) -> None:
        if state := self.status.requeue_state:
            self.status.requeue_state = schema.RequeueState(state.count)
        reason = "Reactivated" if self._info.not_before is None else "BackoffFinished"
        self.conditions.set("Requeued", True, reason, "It is back in line")

    def resize(self, action: actions.Resize) -> None:
        reclaimable = {
            each.name: each.count - action.needs.get(each.name, 0) for each in self._pod_sets
        }
        self.status.reclaimable_pods = tuple(
            schema.ReclaimablePods(name, count) for name, count in reclaimable.items() if count > 0
        )

    def finish(self, outcome: Outcome) -> None:
        self.conditions.set("Finished", True, *_FINISHED[outcome])
        self.set_awaits_replacements(False)
        self._store_reason(None)

    def set_pods_ready(self, readiness: Readiness) -> None:
        if readiness is Readiness.READY:
            self.status.muster.withdrawals, self.status.muster.unbound_on = 0, ()
            reason = "Recovered" if self._info.readiness is Readiness.RECOVERING else "Started"
            message = "All its pods are ready or have succeeded"
            self.conditions.set("PodsReady", True, reason, message)
        else:
            reason = "WaitForRecovery" if readiness is Readiness.RECOVERING else "WaitForStart"
            self.conditions.set("PodsReady", False, reason, "Not all its pods are ready")

    def set_awaits_replacements(self, awaits: bool) -> None:
        """Clients compare the messages too, so they are Kueue's."""
        if awaits:
            self.conditions.set(
                REPLACEMENTS, True, "PodsFailed", "Some Failed pods need replacement"
            )
        else:
            self.conditions.clear(REPLACEMENTS, "PodsReady", "No pods need replacement")

    def set_wait_reason(self, reason: WaitReason) -> None:
        self._store_reason(reason)
        if not (self._info.admission or self._info.reserved_quota):
            code = "Inadmissible" if reason.code in _INADMISSIBLE else "Pending"
            code = "OnHold" if reason == self._info.own_hold else code
            self.conditions.set("QuotaReserved", False, code, reason.text)
            self.status.resource_requests = tuple(
                schema.PodSetRequest(role.name, format_all(role.charge_for(role.count)))
                for role in self._info.gang.roles
            )

    def set_expected_start(self, estimate: StartEstimate) -> None:
        muster = self.status.muster
        start = estimate.start
        muster.expected_start = None if start is None else moment(math.ceil(start))
        muster.reserved, muster.start_is_lower_bound = estimate.reserved, estimate.is_lower_bound
        muster.reserved_domains, muster.reserved_paths = estimate.domains, estimate.paths

    def _store_reason(self, reason: WaitReason | None) -> None:
        muster = self.status.muster
        muster.wait, muster.reason = (reason.code.value, reason.text) if reason else ("", "")
        muster.explained_at = moment(self._now) if reason else None
        if reason is None or reason.code.is_permanent or reason.code is WaitCode.HELD:
            self.set_expected_start(StartEstimate())
