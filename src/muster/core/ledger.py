"""The next thing to do for one job, to bring it and its entry in the ledger into line.

Every step is one write, chosen from the present state alone. So a crash between any two changes
nothing, and the order in which things came to be so does not matter.

    (no entry) -> waiting -> admitted -> finished
                     ^          |
                     +-- evicted, until its pods are gone
"""

import math
from enum import Enum, auto

from msgspec import Struct

from muster.core import reasons, steps
from muster.core.gang import Admission, Cause, Counts, Eviction
from muster.core.reasons import Reason
from muster.core.record import Outcome, Owner, Readiness, Record
from muster.core.steps import Step

REWORD_AFTER = 30.0  # seconds for which a stored reason stands, unless its kind changes


class Limits(Struct, frozen=True):
    """Deadlines, in seconds."""

    to_start: float = 1800
    to_recover: float = 1800
    first_backoff: float = 60
    longest_backoff: float = 3600
    timeouts: int | None = None  # after this many requeues a job is put on hold instead
    to_leave: float = 60  # for whoever made an entry without an owner to complete its eviction


class Motion(Enum):
    """What a job's own controller is doing with its pods."""

    STILL = auto()  # it has none and will make none, and may be started
    RUNNING = auto()
    STOPPING = auto()
    STOPPED = auto()  # like STILL, but traces of the last admission remain on the job


class Drift(Enum):
    """How a job differs from its entry."""

    NONE = auto()
    TERMS = auto()  # such as its priority, which can change while it runs
    SHAPE = auto()  # its queue or its pods


class Job(Struct, frozen=True):
    motion: Motion
    needs: Counts  # the most pods that it could still run at once
    queued: bool = True  # it names a queue
    ready: bool = False
    outcome: Outcome | None = None
    drift: Drift = Drift.NONE


class Situation(Struct, frozen=True):
    record: Record | None
    job: Job | None = None
    live_pods: int = 0
    # What the scheduler has decided:
    grant: Admission | None = None
    eviction: Eviction | None = None
    reason: Reason | None = None


def next_step(situation: Situation, limits: Limits, now: float) -> Step:
    record, job = situation.record, situation.job
    if record is None:
        return _unrecorded(job)
    if record.finished or (record.deleting and not record.admission):
        return _closing(record, job)
    if record.owner.gone:
        return _abandoned(record, situation.live_pods, now)
    if job and job.outcome:
        return steps.Rest() if situation.live_pods else steps.Finish(job.outcome)
    if record.admission is None:
        return _waiting(situation, record, now)
    if record.evicted or record.deleting:
        return _leaving(situation, record, limits, now)
    return _admitted(situation, record, record.admission, limits, now)


def _unrecorded(job: Job | None) -> Step:
    if job is None or job.outcome or not job.queued:
        return steps.Rest()
    return _stand_down(job) or steps.Enqueue()


def _stand_down(job: Job | None) -> Step | None:
    """What it takes to make a job still."""
    match job and job.motion:
        case Motion.RUNNING:
            return steps.Stop()
        case Motion.STOPPED:
            return steps.Reset()
    return None


def _closing(record: Record, job: Job | None) -> Step:
    if record.guarded:
        return steps.Unguard()
    # An entry that is finished while its job is not makes way for a new one.
    outlived = job.outcome is None if job else record.owner.gone
    return steps.Remove() if outlived and not record.deleting else steps.Rest()


def _abandoned(record: Record, live_pods: int, now: float) -> Step:
    if not (live_pods and record.admission):
        return steps.Finish(Outcome.ABANDONED)
    return _explain(record, reasons.orphaned() if record.owner is Owner.ORPHANED else None, now)


def _waiting(situation: Situation, record: Record, now: float) -> Step:
    if (job := situation.job) and (step := _keep_up_with(job, record)):
        return step
    if situation.grant:
        return steps.Admit(situation.grant)
    if not record.active:
        return _explain(record, reasons.held(record.evicted), now)
    if record.not_before is not None and now < record.not_before:
        return steps.Rest(record.not_before)
    if record.not_before is not None or record.sidelined:
        return steps.Requeue()
    return _explain(record, record.defect or situation.reason, now)


def _keep_up_with(job: Job, record: Record) -> Step | None:
    if not job.queued and job.motion is not Motion.STOPPED:
        return steps.Remove()
    if step := _stand_down(job):
        return step
    if job.drift is not Drift.NONE:
        return steps.Amend()
    if job.needs != {role.name: role.count for role in record.gang.roles}:
        return steps.Resize(job.needs)
    return None


def _explain(record: Record, reason: Reason | None, now: float) -> Step:
    if reason is None or reason == record.reason:
        return steps.Rest()
    if record.reason and record.reason.wait is reason.wait:
        due = record.explained_at + REWORD_AFTER
        if now < due:
            return steps.Rest(due)
    return steps.Explain(reason)


def _admitted(
    situation: Situation, record: Record, admission: Admission, limits: Limits, now: float
) -> Step:
    job, paid = situation.job, admission.counts(record.gang)
    deadline, overdue = _deadline(record, job, limits)
    if eviction := _eviction(situation, record, paid, overdue if now >= deadline else None):
        final = eviction.cause in (Cause.OUT_OF_TIME, Cause.NEVER_READY)
        return steps.Hold() if final and record.active else steps.Evict(eviction)
    return (job and _tend(job, record, paid, situation.live_pods)) or steps.Rest(deadline)


def _deadline(record: Record, job: Job | None, limits: Limits) -> tuple[float, Cause | None]:
    """When the admission is taken back if nothing changes, and why."""
    deadlines: list[tuple[float, Cause | None]] = [(math.inf, None)]
    if record.time_limit is not None:
        left = record.time_limit - record.time_used
        deadlines.append((record.admitted_at + left, Cause.OUT_OF_TIME))
    if job and not job.ready:
        spent = limits.timeouts is not None and record.timeouts >= limits.timeouts
        cause = Cause.NEVER_READY if spent else Cause.NOT_READY
        if record.readiness is Readiness.STARTING:
            deadlines.append((record.admitted_at + limits.to_start, cause))
        elif record.readiness is Readiness.RECOVERING:
            deadlines.append((record.readiness_since + limits.to_recover, cause))
    return min(deadlines, key=lambda deadline: deadline[0])


def _eviction(
    situation: Situation, record: Record, paid: Counts, overdue: Cause | None
) -> Eviction | None:
    if not record.active:
        return Eviction(overdue if overdue and overdue is not Cause.NOT_READY else Cause.HELD)
    if overdue:
        return Eviction(overdue)
    if job := situation.job:
        grown = job.motion is Motion.RUNNING and any(
            n > paid.get(r, 0) for r, n in job.needs.items()
        )
        if grown or job.drift is Drift.SHAPE:
            return Eviction(Cause.CHANGED)
    return situation.eviction


def _tend(job: Job, record: Record, paid: Counts, live_pods: int) -> Step | None:
    """Look after a job that is entitled to run."""
    if job.motion is Motion.STOPPED:
        return steps.Reset()
    if job.motion is Motion.STILL and not live_pods and record.admission:
        return steps.Start(record.admission)
    if job.drift is Drift.TERMS:
        return steps.Amend()
    needed = sum(job.needs.values())
    if job.motion is Motion.RUNNING and needed and live_pods <= needed < sum(paid.values()):
        return steps.Resize(job.needs)
    if job.ready != (record.readiness is Readiness.READY):
        return steps.Report(Readiness.READY if job.ready else Readiness.RECOVERING)
    return None


def _leaving(situation: Situation, record: Record, limits: Limits, now: float) -> Step:
    job = situation.job
    if job and job.motion is Motion.RUNNING:
        return steps.Stop()
    if situation.live_pods or (job and job.motion is Motion.STOPPING):
        return steps.Rest()
    if job is None and record.deleting:
        return steps.Unguard() if record.guarded else steps.Rest()
    if record.owner is Owner.FOREIGN:
        return steps.Rest()  # only its own controller knows when its pods are gone
    if record.owner is Owner.NONE and now < record.evicted_at + limits.to_leave:
        return steps.Rest(record.evicted_at + limits.to_leave)
    return _release(record, limits, now)


def _release(record: Record, limits: Limits, now: float) -> steps.Release:
    ran = max((record.evicted_at or now) - record.admitted_at, 0)
    time_used = 0 if record.evicted is Cause.OUT_OF_TIME else record.time_used + int(ran)
    if not record.active:
        return steps.Release(time_used)
    if record.evicted is not Cause.NOT_READY:
        return steps.Release(time_used, record.timeouts)
    pause = min(limits.first_backoff * 2 ** min(record.timeouts, 32), limits.longest_backoff)
    return steps.Release(time_used, record.timeouts + 1, not_before=now + pause)
