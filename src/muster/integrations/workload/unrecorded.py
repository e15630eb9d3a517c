"""The attempts of a Workload that has stored none, because Kueue or an earlier release ran it."""

from muster.api.k8s.conditions import Condition, find_condition, true_condition
from muster.api.k8s.meta import seconds
from muster.api.kueue.attempts import Attempt
from muster.api.kueue.evictions import read_eviction_reason
from muster.api.kueue.workload import Workload
from muster.core.model.causes import Cause, cause_of_eviction
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.workload.attempt_status import charged
from muster.integrations.workload.reader import read_admission

_PREVIOUSLY = "Previously: "


def unrecorded_attempts(job: GenericJob | None, workload: Workload) -> tuple[Attempt, ...]:
    """Its conditions tell of the present admission, and of how the one before it ended."""
    status, admission = workload.status, read_admission(workload)
    evicted = find_condition(status.conditions, "Evicted")
    reserved = true_condition(status.conditions, "QuotaReserved")
    has_run = workload.is_admitted or status.accumulated_past_execution_time_seconds
    if (status.admission_checks or workload.awaits_checks) and not has_run:
        return ()  # to reserve quota, or to lose it, is no attempt
    if not (admission and reserved and workload.is_admitted):
        number = _starts(job, workload) or _evictions(workload)
        return (_evicted(workload, evicted, number),) if evicted else ()
    is_stopping = bool(evicted and evicted.holds)
    number = _starts(job, workload) or _evictions(workload) + (not is_stopping)
    present = charged(Attempt(number, status.muster.admitted_at), admission, None)
    present.admitted_at = present.admitted_at or reserved.last_transition_time
    if ready := true_condition(status.conditions, "PodsReady"):
        present.started_at = ready.last_transition_time
    if evicted and is_stopping:
        stop = _evicted(workload, evicted, number)
        present.cause, present.reason, present.stopped_at = stop.cause, stop.reason, stop.ended_at
    elif evicted and number > 1 and not (isinstance(job, ManagedJob) and job.state().history):
        return _evicted(workload, evicted, number - 1), present
    return (present,)


def _evicted(workload: Workload, evicted: Condition, number: int) -> Attempt:
    conditions, cause = workload.status.conditions, Cause.UNKNOWN
    if evicted.holds:
        cause = cause_of_eviction(read_eviction_reason(evicted, conditions))
    elif (preempted := find_condition(conditions, "Preempted")) and (
        preempted.message == evicted.message
    ):
        cause = Cause.PREEMPTED
    reason = (evicted.message or evicted.reason).removeprefix(_PREVIOUSLY)
    at = evicted.last_transition_time or workload.metadata.creation_timestamp
    return Attempt(max(number, 1), ended_at=at, cause=cause, reason=reason)


def _evictions(workload: Workload) -> int:
    stats = workload.status.scheduling_stats
    return sum(each.count for each in stats.evictions) if stats else 0


def _starts(job: GenericJob | None, workload: Workload) -> int:
    """A managed job's own count, without the restarts that its incidents can tell of."""
    if not isinstance(job, ManagedJob):
        return 0
    state, status = job.state(), workload.status
    since = int(seconds(status.muster.admitted_at))
    told = (each.attempt for each in state.history if each.attempt and each.at >= since)
    is_stopped = state.ending or true_condition(status.conditions, "Evicted")
    return min((state.attempt + (not (state.started or is_stopped)), *told))
