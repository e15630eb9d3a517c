"""The next thing to do for one job, to bring it and its entry in the ledger into line.

Every step is one write, chosen from the present state alone. So a crash between any two changes
nothing, and the order in which things came to be so does not matter.

    (no entry) -> waiting -> admitted -> finished
                     ^          |
                     +-- evicted, until its pods are gone
"""

from muster.core import reasons
from muster.core.model.admission import WITHDRAWALS, EvictionReason
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload import actions, admitted
from muster.core.workload.actions import Step
from muster.core.workload.info import Outcome, Outlook, Owner, Record
from muster.core.workload.observed import Census, Drift, Job, Limits, Motion, Situation

REWORD_AFTER = 30.0  # seconds for which a stored reason stands, unless its kind changes
REWORD_SHORTFALL_AFTER = 2.0  # that of a ResourceQuota says by how much, which goes stale
LONGEST_WITHDRAWAL = 60.0
LEAST_SLIP = 60.0  # by which an expected start must move to be written again,
SLIP_SHARE = 0.1  # and the same as a share of the wait that is left


def next_step(situation: Situation, limits: Limits, now: float) -> Step:
    record, job = situation.record, situation.job
    if record is None:
        return _unrecorded(job)
    if record.finished or (record.deleting and not record.admission):
        return _closing(record, job)
    if record.owner.gone:
        return _abandoned(situation, record, now)
    if job and job.outcome:
        return _ended(situation, record, job, job.outcome)
    if record.admission is None:
        return _waiting(situation, record, now)
    if record.evicted or record.deleting:
        return _leaving(situation, record, limits, now)
    return admitted.next_step(situation, record, record.admission, limits, now)


def _unrecorded(job: Job | None) -> Step:
    if job is None or job.outcome or not job.queued:
        return actions.Rest()
    return _stand_down(job) or actions.Enqueue()


def _stand_down(job: Job | None) -> Step | None:
    """What it takes to make a job still."""
    match job and job.motion:
        case Motion.RUNNING:
            return actions.Stop()
        case Motion.STOPPED:
            return actions.Reset()
    return None


def _closing(record: Record, job: Job | None) -> Step:
    if record.guarded:
        return actions.Unguard()
    # An entry that is finished while its job is not makes way for a new one.
    outlived = job.outcome is None if job else record.owner.gone
    return actions.Remove() if outlived and not record.deleting else actions.Rest()


def _abandoned(situation: Situation, record: Record, now: float) -> Step:
    """Deleting a job so that its pods stay is no way to escape preemption."""
    pods = situation.pods
    if not (pods.total and record.admission):
        return actions.Finish(Outcome.ABANDONED)
    if pods.any_staying and (situation.eviction or record.evicted):
        return actions.DeletePods()
    if record.owner is not Owner.ORPHANED:
        return actions.Rest()
    return _dwindle(record, pods) or _explain(record, reasons.orphaned(), now)


def _ended(situation: Situation, record: Record, job: Job, outcome: Outcome) -> Step:
    """Pods that are left running stay charged, until somebody needs their room."""
    if not situation.pods.total:
        return actions.Finish(outcome)
    wanted_back = situation.eviction or record.evicted or not record.active
    keeps_pods = record.gang.resizable and job.motion is Motion.RUNNING
    if wanted_back and keeps_pods:
        return actions.Stop()
    shrink = _dwindle(record, situation.pods) if job.leaves_pods and keeps_pods else None
    return shrink or actions.Rest()


def _dwindle(record: Record, pods: Census) -> actions.Resize | None:
    """Nobody will make another pod, so neither quota nor a node is kept or found for one."""
    if record.admission is None:
        return None
    paid = record.admission.counts(record.gang)
    left = {role: min(pods.live.get(role, 0), count) for role, count in paid.items()}
    asks_more = any(role.count > left.get(role.name, 0) for role in record.gang.roles)
    return actions.Resize(left) if asks_more and pods.live.keys() <= paid.keys() else None


def _waiting(situation: Situation, record: Record, now: float) -> Step:
    if (job := situation.job) and (step := _keep_up_with(job, record)):
        return step
    if situation.grant:
        return actions.Admit(situation.grant)
    if not record.active:
        return _explain(record, reasons.held(record.evicted), now)
    if record.not_before is not None and now < record.not_before:
        return actions.Rest(record.not_before)
    if record.not_before is not None or record.sidelined:
        return actions.Requeue()
    step = _explain(record, record.defect or situation.reason, now)
    if isinstance(step, actions.Rest) and (outlook := situation.outlook):
        return actions.Foretell(outlook) if _is_news(outlook, record.outlook, now) else step
    return step


def _is_news(new: Outlook, stored: Outlook, now: float) -> bool:
    """The further off a start is, the more it may move unsaid. So it is written few times."""
    if new.reserved != stored.reserved or new.start is None or stored.start is None:
        return new != stored
    return abs(new.start - stored.start) > max(LEAST_SLIP, (new.start - now) * SLIP_SHARE)


def _keep_up_with(job: Job, record: Record) -> Step | None:
    if not job.queued and job.motion is not Motion.STOPPED:
        return actions.Remove()
    if step := _stand_down(job):
        return step
    if job.drift is not Drift.NONE:
        return actions.Amend()
    if any(job.needs.get(role, 0) != count for role, count in record.gang.counts.items()):
        return actions.Resize(job.needs)
    return None


def _explain(record: Record, reason: WaitReason | None, now: float) -> Step:
    if reason is None or reason == record.reason:
        return actions.Rest()
    if record.reason and _are_akin(record.reason.code, reason.code):
        brief = reason.code is WaitCode.RESOURCE_QUOTA
        due = record.explained_at + (REWORD_SHORTFALL_AFTER if brief else REWORD_AFTER)
        if now < due:
            return actions.Rest(due)
    return actions.Explain(reason)


def _are_akin(old: WaitCode, new: WaitCode) -> bool:
    """Room for a reservation comes and goes, so that reason does not get ahead of the pause."""
    return old is new or (old is WaitCode.RESERVED and new.is_transient)


def _leaving(situation: Situation, record: Record, limits: Limits, now: float) -> Step:
    job = situation.job
    if job and job.motion is Motion.RUNNING:
        # Kubernetes would only make the pods of a Job again.
        by_force = situation.unwritable and record.gang.resizable and situation.pods.any_staying
        return actions.DeletePods() if by_force else actions.Stop()
    if situation.pods.total:
        return actions.Rest()
    if job is None and record.deleting:
        return actions.Unguard() if record.guarded else actions.Rest()
    if record.owner is Owner.FOREIGN:
        return actions.Rest()  # only its own controller knows when its pods are gone
    # Kubernetes may never be able to say that a Job has stopped, as of one that is too large.
    unconfirmed = record.owner is Owner.NONE or (job and job.motion is Motion.STOPPING)
    if unconfirmed and now < record.evicted_at + limits.to_leave:
        return actions.Rest(record.evicted_at + limits.to_leave)
    return _release(record, limits, now)


def _release(record: Record, limits: Limits, now: float) -> actions.Release:
    ran = max((record.evicted_at or now) - record.admitted_at, 0)
    time_used = 0 if record.evicted is EvictionReason.OUT_OF_TIME else record.time_used + int(ran)
    if record.evicted in (
        EvictionReason.HELD,
        EvictionReason.OUT_OF_TIME,
        EvictionReason.NEVER_READY,
    ):
        return actions.Release(time_used)  # whoever resumes it gives it a fresh start
    withdrawals = record.withdrawals + 1 if record.evicted in WITHDRAWALS else 0
    if record.evicted is EvictionReason.NOT_READY or admitted.is_wasteful(
        record, record.evicted, ran
    ):
        pause = min(limits.first_backoff * 2 ** min(record.timeouts, 32), limits.longest_backoff)
        return actions.Release(time_used, record.timeouts + 1, now + pause, withdrawals)
    pause = min(2 ** min(withdrawals - 2, 32), LONGEST_WITHDRAWAL) if withdrawals > 1 else 0
    return actions.Release(time_used, record.timeouts, now + pause if pause else None, withdrawals)
