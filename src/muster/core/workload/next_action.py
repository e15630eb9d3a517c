"""The next action for one job, to bring the job and its Workload into agreement.

Every action is one write, chosen from the present state alone. So a crash between any two loses
nothing, and it does not matter how the present state came about.

    (no Workload) -> pending -> (quota reserved, until its checks pass) -> admitted -> finished
                        ^                     |                               |
                        +---------------------+-- evicted, until its pods are gone
"""

from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.admission import LAPSES, WITHDRAWALS, Admission, Eviction, EvictionReason
from muster.core.model.checks import CheckState
from muster.core.model.gang import PodControl
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload import actions, admitted, checks
from muster.core.workload.actions import Action
from muster.core.workload.info import Outcome, Owner, StartEstimate, WorkloadInfo
from muster.core.workload.observed import Drift, JobInfo, Observed, PodSummary, RunState, Timeouts
from muster.core.workload.pod_control import rules_for

REWRITE_REASON_AFTER = 30.0  # seconds for which a stored reason stays, unless its code changes
REWRITE_REMEDY_AFTER = 2.0  # shorter, because somebody who has applied a remedy looks again at once
LONGEST_WITHDRAWAL = 60.0  # seconds of backoff, at most, after a gang could not start whole
# An expected start is written again once it moves by this many seconds, and by this part of the
# remaining wait.
LEAST_SLIP = 60.0
SLIP_SHARE = 0.1
# Like a transient reason, the text of these changes as other jobs come and go.
_ROUTINE = (WaitCode.TURN, WaitCode.NEW_NODES, WaitCode.ARRAY_LIMIT, WaitCode.DEPENDENCY)


def next_action(observed: Observed, timeouts: Timeouts, now: float) -> Action:
    info, job = observed.workload, observed.job
    if info is None:
        return _without_workload(job)
    if info.finished or (info.deleting and not info.admission):
        return _finished_or_deleted(info, job, awaited=observed.awaited)
    if info.owner.gone:
        return _abandoned(observed, info, now)
    if job and job.outcome:
        return _ended(observed, info, job, job.outcome)
    if info.reserved_quota:
        return _reserved(observed, info, timeouts, now)
    if info.admission is None:
        return _waiting(observed, info, timeouts, now)
    if info.evicted or info.deleting:
        return _evicted(observed, info, timeouts, now)
    if action := checks.follow_queue(observed, info):
        return action
    return admitted.next_action(observed, info, info.admission, timeouts, now)


def _without_workload(job: JobInfo | None) -> Action:
    if job is None or job.outcome or not job.queued:
        return actions.Wait()
    return _suspend(job) or actions.CreateWorkload()


def _suspend(job: JobInfo | None) -> Action | None:
    """The next action that leaves the job suspended, with no trace of an admission."""
    match job and job.run_state:
        case RunState.RUNNING:
            return actions.Stop()
        case RunState.STOPPED:
            return actions.Reset()
    return None


def _finished_or_deleted(info: WorkloadInfo, job: JobInfo | None, *, awaited: bool) -> Action:
    if info.has_finalizer:
        is_the_record = awaited and (job is None or job.outcome)  # of how the job ended
        return actions.Wait() if is_the_record else actions.RemoveFinalizer()
    # A Workload that is finished while its job is not makes way for a new one.
    outlived = job.outcome is None if job else info.owner.gone
    return actions.DeleteWorkload() if outlived and not info.deleting else actions.Wait()


def _abandoned(observed: Observed, info: WorkloadInfo, now: float) -> Action:
    """The job is deleted. Pods that it left behind stay charged, and can still be preempted."""
    pods = observed.pods
    if not (pods.total and info.admission):
        return actions.Finish(Outcome.ABANDONED)
    if pods.any_staying and (observed.eviction or info.evicted):
        return actions.DeletePods()
    if info.owner is not Owner.ORPHANED:
        return actions.Wait()
    return _shrink_to_live_pods(info, pods) or _set_reason(info, reasons.orphaned(), now)


def _ended(observed: Observed, info: WorkloadInfo, job: JobInfo, outcome: Outcome) -> Action:
    """Pods that are left running stay charged, until somebody needs their room."""
    # Its controller replaces the pods that muster deletes, and those stay at the gate.
    is_gated = info.gang.control is PodControl.GATED
    is_kept_up = job.leaves_pods and is_gated
    if rules_for(info).pods_to_leave(observed.pods) == (observed.pods.gated if is_kept_up else 0):
        return actions.Finish(outcome)
    wanted_back = observed.eviction or info.evicted or not info.active
    if is_gated and wanted_back and observed.pods.any_ungated_staying:
        return actions.DeletePods()
    keeps_pods = rules_for(info).can_delete_pods() and job.run_state is RunState.RUNNING
    if wanted_back and keeps_pods and rules_for(info).must_stop(job, observed.pods):
        return actions.Stop()
    if not (is_kept_up or (job.leaves_pods and keeps_pods)):
        return actions.Wait()
    return _shrink_to_live_pods(info, observed.pods) or _recharge(observed, info) or actions.Wait()


def _recharge(observed: Observed, info: WorkloadInfo) -> actions.Admit | None:
    """The scheduler has found that the same pods request other amounts than they are charged."""
    old, new = info.admission, observed.assumed_admission
    is_same_size = old and new and old.counts(info.gang) == new.counts(info.gang)
    return actions.Admit(new) if new and is_same_size else None


def _shrink_to_live_pods(info: WorkloadInfo, pods: PodSummary) -> actions.Resize | None:
    """No more pods will be created, so keep quota and nodes only for those that live."""
    if info.admission is None:
        return None
    charged = info.admission.counts(info.gang)
    left = {role: min(pods.live.get(role, 0), count) for role, count in charged.items()}
    asks_more = any(role.count > left.get(role.name, 0) for role in info.gang.roles)
    return actions.Resize(left) if asks_more and pods.live.keys() <= charged.keys() else None


def _waiting(observed: Observed, info: WorkloadInfo, timeouts: Timeouts, now: float) -> Action:
    if (job := observed.job) and (action := _sync_with_job(job, info)):
        return action
    if assumed := observed.assumed_admission:
        needs_checks = assumed.awaits_checks or observed.checks
        return (
            _reserve(observed, info, assumed, timeouts, now)
            if needs_checks
            else actions.Admit(assumed)
        )
    if job and observed.failed_dependency:
        return actions.Fail(observed.failed_dependency)
    if action := checks.follow_queue(observed, info):
        return action
    if (verdict := checks.verdict(observed, info)) and verdict.reason is EvictionReason.REJECTED:
        return admitted.evict(info, verdict)
    if not info.active:
        held = info.own_hold or reasons.held(info.evicted, info.eviction_message)
        return _set_reason(info, held, now)
    if info.not_before is not None and now < info.not_before:
        return actions.Wait(info.not_before)
    if retried := info.checks.that_are(CheckState.RETRY):
        if now >= (due := checks.retry_at(info, timeouts)):
            return actions.RetryChecks()
        return _until(due, _set_reason(info, reasons.check_retry(retried), now))
    if info.not_before is not None or info.awaits_requeue:
        return actions.Requeue()
    return _explain(observed, info, info.invalid_reason or observed.reason, now)


def _reserve(
    observed: Observed, info: WorkloadInfo, assumed: Admission, timeouts: Timeouts, now: float
) -> actions.ReserveQuota:
    reserved = replace(info, reserved_at=int(now))  # a condition has whole seconds
    reason, _, _ = checks.wait(observed, reserved, timeouts)
    names = tuple(check.name for check in observed.checks or ())
    return actions.ReserveQuota(assumed.quota_alone(), names, reason)


def _reserved(observed: Observed, info: WorkloadInfo, timeouts: Timeouts, now: float) -> Action:
    """It holds quota and has no pods. An edit costs it that quota, so that it is checked anew."""
    job = observed.job
    if action := _suspend(job):
        return action
    if info.evicted:
        return _release(info, timeouts, now)
    if action := checks.follow_queue(observed, info):
        return action
    if eviction := checks.verdict(observed, info) or observed.eviction or _withdrawal(info, job):
        return admitted.evict(info, eviction)
    if job and job.drift is Drift.FIELDS:
        return actions.UpdateSpec(reshape=False)
    if observed.assumed_admission and info.checks.all_ready:
        return actions.Admit(observed.assumed_admission)
    reason, due, lapse = checks.wait(observed, info, timeouts)
    if now >= due:
        return actions.Evict(lapse)
    return _until(due, _explain(observed, info, reason, now))


def _withdrawal(info: WorkloadInfo, job: JobInfo | None) -> Eviction | None:
    """Why a job that holds quota alone would not be given it again."""
    if not info.active:
        return Eviction(EvictionReason.HELD)
    if (invalid := info.invalid_reason) and invalid.code is not WaitCode.DRY_RUN:
        return Eviction(EvictionReason.CHANGED, detail=invalid.text)
    is_edited = job and (job.drift in (Drift.SIZE, Drift.SHAPE) or _needs_other_counts(job, info))
    return Eviction(EvictionReason.CHANGED) if is_edited or (job and not job.queued) else None


def _until(due: float, action: Action) -> Action:
    return actions.Wait(min(action.until, due)) if isinstance(action, actions.Wait) else action


def _explain(
    observed: Observed, info: WorkloadInfo, reason: WaitReason | None, now: float
) -> Action:
    action = _set_reason(info, reason, now)
    estimate = observed.start_estimate
    has_moved = estimate and _has_moved(estimate, info.start_estimate, now)
    if estimate and has_moved and isinstance(action, actions.Wait):
        return actions.SetExpectedStart(estimate)
    return action


def _has_moved(new: StartEstimate, stored: StartEstimate, now: float) -> bool:
    """The further off a start is, the more it may move before it is written again."""
    if replace(new, start=stored.start) != stored:
        return True
    if new.start is None or stored.start is None:
        return new != stored
    return abs(new.start - stored.start) > max(LEAST_SLIP, (new.start - now) * SLIP_SHARE)


def _sync_with_job(job: JobInfo, info: WorkloadInfo) -> Action | None:
    if not job.queued and job.run_state is not RunState.STOPPED:
        return actions.DeleteWorkload()
    if action := _suspend(job):
        return action
    if job.drift is not Drift.NONE:
        return actions.UpdateSpec()
    return actions.Resize(job.needs) if _needs_other_counts(job, info) else None


def _needs_other_counts(job: JobInfo, info: WorkloadInfo) -> bool:
    return any(job.needs.get(role, 0) != count for role, count in info.gang.counts.items())


def _set_reason(info: WorkloadInfo, reason: WaitReason | None, now: float) -> Action:
    if reason is None or reason == info.reason:
        return actions.Wait()
    if info.reason and _are_same_kind(info.reason.code, reason.code):
        is_routine = reason.code.is_transient or reason.code in _ROUTINE
        due = info.explained_at + (REWRITE_REASON_AFTER if is_routine else REWRITE_REMEDY_AFTER)
        if now < due:
            return actions.Wait(due)
    return actions.SetWaitReason(reason)


def _are_same_kind(old: WaitCode, new: WaitCode) -> bool:
    """A change from `RESERVED` to another transient reason is frequent, so it waits too."""
    return old is new or (old is WaitCode.RESERVED and new.is_transient)


def _evicted(observed: Observed, info: WorkloadInfo, timeouts: Timeouts, now: float) -> Action:
    job, rules = observed.job, rules_for(info)
    if job and rules.must_stop(job, observed.pods):
        can_force = rules.can_delete_pods() and observed.pods.any_staying
        by_force = observed.unwritable and can_force
        return actions.DeletePods() if by_force else actions.Stop()
    if rules.pods_to_leave(observed.pods):
        if job is None or rules.can_delete_pods():
            return actions.Wait()
        return _delete_if_overdue(observed.pods, info.evicted_at + timeouts.to_leave, now)
    if job is None and info.deleting:
        return actions.RemoveFinalizer() if info.has_finalizer else actions.Wait()
    if info.owner is Owner.FOREIGN:
        return actions.Wait()  # only its own controller knows when its pods are gone
    # Kubernetes may never confirm that a Job has stopped, for example if the Job is too large.
    unconfirmed = info.owner is Owner.NONE or (job and job.run_state is RunState.STOPPING)
    if unconfirmed and now < info.evicted_at + timeouts.to_leave:
        return actions.Wait(info.evicted_at + timeouts.to_leave)
    return _release(info, timeouts, now)


def _delete_if_overdue(pods: PodSummary, due: float, now: float) -> Action:
    """The job's own controller may be down, or a pod may be beyond its reach.

    Gated pods that are left over go last, since that controller may replace them at once.
    """
    if not (pods.any_ungated_staying or (pods.any_staying and pods.gated == pods.total)):
        return actions.Wait()
    return actions.DeletePods() if now >= due else actions.Wait(due)


def _release(info: WorkloadInfo, timeouts: Timeouts, now: float) -> actions.Release:
    ran = max((info.evicted_at or now) - info.admitted_at, 0)
    if info.evicted is EvictionReason.NO_NEW_NODES or info.reserved_quota:
        ran = 0
    at_limit = info.evicted in (EvictionReason.OUT_OF_TIME, EvictionReason.REQUEUED)
    time_used = 0 if at_limit else info.time_used + int(ran)
    holds = (EvictionReason.HELD, EvictionReason.OUT_OF_TIME, EvictionReason.NEVER_READY)
    if info.evicted in (*holds, EvictionReason.REJECTED):
        return actions.Release(time_used)  # a resumed job starts with no backoff
    if info.evicted is EvictionReason.CHECK_RETRY:
        not_before = info.not_before if (info.not_before or 0) > now else None
        return actions.Release(time_used, info.timeouts, not_before)
    if info.evicted in LAPSES:
        pause = _backoff(timeouts, max(info.checks.timeouts - 1, 0))
        return actions.Release(time_used, info.timeouts, now + pause)
    # The count ends when its pods are ready, so only a job that changes at every start backs off.
    may_recur = info.evicted in (*WITHDRAWALS, EvictionReason.CHANGED)
    withdrawals = info.withdrawals + 1 if may_recur else 0
    if info.evicted is EvictionReason.NOT_READY or admitted.is_wasteful(info, info.evicted, ran):
        pause = _backoff(timeouts, info.timeouts)
        return actions.Release(time_used, info.timeouts + 1, now + pause, withdrawals)
    pause = min(2 ** min(withdrawals - 2, 32), LONGEST_WITHDRAWAL) if withdrawals > 1 else 0
    return actions.Release(time_used, info.timeouts, now + pause if pause else None, withdrawals)


def _backoff(timeouts: Timeouts, earlier: int) -> float:
    return min(timeouts.first_backoff * 2.0 ** min(earlier, 32), timeouts.longest_backoff)
