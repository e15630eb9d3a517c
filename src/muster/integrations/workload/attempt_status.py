"""What each action on a Workload does to the attempts in its status."""

from collections.abc import Sequence
from datetime import datetime

from msgspec.structs import replace

from muster.api.k8s.meta import moment, seconds
from muster.api.kueue.attempts import KEPT_ATTEMPTS, KEPT_NODES, Attempt, Preemptor
from muster.api.kueue.workload import MusterStatus, Workload
from muster.core.model.admission import Admission, Eviction
from muster.core.model.causes import Cause, cause_of_eviction
from muster.core.model.gang import Counts
from muster.core.model.gpus import gpus_in
from muster.core.model.resources import ONE
from muster.core.workload import actions
from muster.core.workload.info import Outcome, Readiness, WorkloadInfo


def after(
    action: actions.StatusAction,
    attempts: Sequence[Attempt],
    info: WorkloadInfo,
    begun: int,
    now: float,
) -> tuple[Attempt, ...]:
    """`begun` is the highest number that the job itself has given an attempt."""
    at, last = moment(now, exact=True), attempts[-1] if attempts else None
    if isinstance(action, actions.Admit) and not (info.admission and last and not last.ended_at):
        past = [each if each.ended_at else _ended(each, Cause.UNKNOWN, "", at) for each in attempts]
        new = Attempt(max(begun, last.number if last else 0) + 1, at)
        return (*past, charged(new, action.admission, action.admission.counts(info.gang)))
    if last is None or last.ended_at:
        return tuple(attempts)
    return (*attempts[:-1], _edited(action, last, info, at))


def store(muster: MusterStatus, workload: Workload, attempts: Sequence[Attempt]) -> MusterStatus:
    """Those that are not kept are added to the sums."""
    earlier, dropped = muster.earlier_attempts, attempts[:-KEPT_ATTEMPTS]
    if attempts and not muster.attempts:
        unrecorded = workload.status.accumulated_past_execution_time_seconds
        earlier = replace(earlier, seconds=float(unrecorded))
    kept = tuple(attempts[-KEPT_ATTEMPTS:])
    earlier = replace(
        earlier,
        count=kept[0].number - 1 if kept else 0,
        seconds=earlier.seconds + sum(each.seconds(0.0) for each in dropped),
        gpu_seconds=earlier.gpu_seconds + sum(each.gpu_seconds(0.0) for each in dropped),
    )
    return replace(muster, attempts=kept, earlier_attempts=earlier)


def charged(attempt: Attempt, admission: Admission, counts: Counts | None) -> Attempt:
    """A job uses no GPU while it waits for an autoscaler's nodes."""
    parts = (
        each if counts is None else each.scaled(min(each.count, counts.get(each.role, 0)))
        for each in admission.assignments
    )
    gpus = 0.0 if admission.awaits_nodes else sum(gpus_in(each.resources) for each in parts) / ONE
    nodes = tuple(dict.fromkeys((*attempt.nodes, *admission.nodes)))[:KEPT_NODES]
    return replace(attempt, queue=admission.queue, nodes=nodes, gpus=gpus)


def _edited(
    action: actions.StatusAction, last: Attempt, info: WorkloadInfo, at: datetime
) -> Attempt:
    if info.admission and info.admission.awaits_nodes and not last.stopped_at:
        last = replace(last, admitted_at=at)  # its time has yet to begin
    match action:
        case actions.Admit(admission):
            return _recharged(last, admission, admission.counts(info.gang), at)
        case actions.Resize(needs) if info.admission:
            return _recharged(last, info.admission, needs, at)
        case actions.SetPodsReady(Readiness.READY):
            return replace(last, started_at=last.started_at or at)
        case actions.Evict(eviction) if not last.cause:
            return _evicted(last, eviction, info, at)
        case actions.Release():
            return _ended(last, Cause.EVICTED, "its Workload was deleted", at)
        case actions.Finish(Outcome.ABANDONED):
            return _ended(last, Cause.CANCELLED, "its job was deleted", at)
        case actions.Finish(outcome):
            return _ended(last, Cause[outcome.name], "", at)
    return last


def _recharged(last: Attempt, admission: Admission, counts: Counts, at: datetime) -> Attempt:
    new = charged(last, admission, counts)
    if new.gpus == last.gpus or last.admitted_at == at:
        return new
    return replace(new, resized_at=at, gpu_seconds_until_resized=last.gpu_seconds(seconds(at)))


def _evicted(last: Attempt, eviction: Eviction, info: WorkloadInfo, at: datetime) -> Attempt:
    """Nothing is said of another namespace's job but its queue."""
    reason, preemptor = ": ".join(filter(None, (eviction.reason.value, eviction.detail))), None
    if gang := eviction.preemptor:
        named = (gang.name, gang.job) if gang.namespace == info.gang.namespace else ()
        preemptor = Preemptor(eviction.preemptor_queue, *named)
    cause, first = cause_of_eviction(eviction.reason), last.first_failure
    if cause is Cause.LOST_NODE and first and first.cause is not cause:
        last = replace(last, first_failure=None)  # that pod had only lost its peer
    return replace(last, stopped_at=at, cause=cause, reason=reason, preemptor=preemptor)


def _ended(last: Attempt, cause: Cause, reason: str, at: datetime) -> Attempt:
    """The cause is for an attempt that has none yet."""
    last = last if last.cause else replace(last, cause=cause, reason=reason)
    return replace(last, stopped_at=min(last.stopped_at or at, at), ended_at=at)
