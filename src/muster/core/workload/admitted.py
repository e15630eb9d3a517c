"""The next step for a job that is admitted: start it, resize it, or take its admission back."""

import math
from collections.abc import Iterator

from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.model.gang import Counts
from muster.core.workload import actions
from muster.core.workload.actions import Step
from muster.core.workload.info import Readiness, Record
from muster.core.workload.observed import Drift, Job, Limits, Motion, Situation

STARVED_AFTER = 5.0  # seconds without a new pod, before what is in the way is taken to be the cause
WASTEFUL_AFTER = 30.0  # seconds of holding room in vain
QUICK_TRIES = 16  # withdrawals in a row, which take about ten minutes
_FINAL = (EvictionReason.OUT_OF_TIME, EvictionReason.NEVER_READY)


def next_step(
    situation: Situation, record: Record, admission: Admission, limits: Limits, now: float
) -> Step:
    job, paid = situation.job, admission.counts(record.gang)
    deadlines = _deadlines(situation, record, admission, limits)
    due, lapse = min(deadlines, key=lambda deadline: deadline[0], default=(math.inf, None))
    setback = job.setback if job else None
    if situation.unwritable and not situation.pods.total:
        setback = Eviction(EvictionReason.REFUSED, detail=situation.unwritable.text)
    lapse = _last_straw(lapse if now >= due else setback, record, limits, now)
    if eviction := _eviction(situation, record, paid, lapse):
        return (
            actions.Hold()
            if eviction.reason in _FINAL and record.active
            else actions.Evict(eviction)
        )
    if job is None:
        return actions.Rest(due)
    resize = _resize_flexible if record.gang.resizable else _resize_fixed
    return (
        resize(situation, job, record, admission)
        or _withdraw_if_stranded(situation, job, record)
        or _tend(situation, job, record, admission)
        or actions.Rest(due)
    )


def is_wasteful(record: Record, reason: EvictionReason | None, held_for: float) -> bool:
    """Whether it keeps failing to start, at others' cost or without end, and must back off far."""
    costly = held_for >= WASTEFUL_AFTER or bool(record.admission and record.admission.preempted)
    tries = 1 if costly else QUICK_TRIES
    return (
        reason in (EvictionReason.UNBOUND, EvictionReason.REFUSED) and record.withdrawals >= tries
    )


def _last_straw(
    eviction: Eviction | None, record: Record, limits: Limits, now: float
) -> Eviction | None:
    if eviction is None or limits.timeouts is None or record.timeouts < limits.timeouts:
        return eviction
    counts = eviction.reason is EvictionReason.NOT_READY or is_wasteful(
        record, eviction.reason, now - record.admitted_at
    )
    return Eviction(EvictionReason.NEVER_READY, detail=eviction.detail) if counts else eviction


def _deadlines(
    situation: Situation, record: Record, admission: Admission, limits: Limits
) -> Iterator[tuple[float, Eviction]]:
    """When the admission is taken back if nothing changes, and why."""
    job, pods = situation.job, situation.pods
    if record.time_limit is not None:
        yield (
            record.admitted_at + record.time_limit - record.time_used,
            Eviction(EvictionReason.OUT_OF_TIME),
        )
    if job is None:
        return
    if not job.ready and record.readiness is not Readiness.READY:
        eviction = Eviction(EvictionReason.NOT_READY)
        if record.readiness is Readiness.STARTING:
            yield record.admitted_at + limits.to_start, eviction
        else:
            yield record.readiness_since + limits.to_recover, eviction
    if pods.unbound_since is not None and situation.vacant:
        yield (
            pods.unbound_since + limits.to_bind,
            Eviction(EvictionReason.UNBOUND, nodes=situation.vacant),
        )
    never_whole = record.readiness is Readiness.STARTING and not (job.ready or pods.any_ended)
    if (
        job.making_since
        and never_whole
        and pods.total < sum(admission.counts(record.gang).values())
    ):
        stalled = max(job.making_since, pods.newest)
        if starved := situation.starved:
            yield stalled + STARVED_AFTER, Eviction(EvictionReason.REFUSED, detail=starved.text)
        detail = "not all its pods were created; see the job's events"
        yield stalled + limits.to_bind, Eviction(EvictionReason.REFUSED, detail=detail)
    run_dry = record.readiness is Readiness.RECOVERING and not (job.ready or pods.total)
    if run_dry and (starved := situation.starved):
        yield (
            record.readiness_since + STARVED_AFTER,
            Eviction(EvictionReason.REFUSED, detail=starved.text),
        )


def _eviction(
    situation: Situation, record: Record, paid: Counts, lapse: Eviction | None
) -> Eviction | None:
    if not record.active:
        return lapse if lapse and lapse.reason in _FINAL else Eviction(EvictionReason.HELD)
    if (job := situation.job) is None:
        return lapse or situation.eviction
    fixed = not record.gang.resizable and job.motion is Motion.RUNNING
    grown = fixed and any(count > paid.get(role, 0) for role, count in job.needs.items())
    if grown or job.drift is Drift.SHAPE:
        return Eviction(EvictionReason.CHANGED)
    return lapse or situation.eviction


def _resize_fixed(
    situation: Situation, job: Job, record: Record, admission: Admission
) -> Step | None:
    needed, paid = sum(job.needs.values()), sum(admission.counts(record.gang).values())
    shrunk = job.motion is Motion.RUNNING and situation.pods.total <= needed < paid
    return actions.Resize(job.needs) if shrunk else None


def _resize_flexible(
    situation: Situation, job: Job, record: Record, admission: Admission
) -> Step | None:
    if grant := situation.grant:
        # One that takes seats away waits for their pods to go.
        paid = grant.counts(record.gang)
        return None if _has_surplus(situation, paid) else actions.Admit(grant)
    # What it has given back comes off its admission, or it could take it again unasked.
    if (trimmed := admission.trimmed(record.gang)) != admission:
        return actions.Admit(trimmed)
    if _has_surplus(situation, job.needs):
        return None
    if job.drift is Drift.SIZE:
        # What it gave back of the old size would be taken off the new one too.
        return actions.Resize(record.unreduced) if record.unreduced else actions.Amend()
    return actions.Resize(job.needs) if job.needs != record.gang.counts else None


def _has_surplus(situation: Situation, wanted: Counts) -> bool:
    return any(count > wanted.get(role, 0) for role, count in situation.pods.live.items())


def _withdraw_if_stranded(situation: Situation, job: Job, record: Record) -> Step | None:
    """A vacancy that has gone bad matters only if a pod is to take it."""
    nodes, pods = situation.stranded, situation.pods
    if record.gang.resizable:
        stuck = nodes is not None and not _has_surplus(situation, job.needs)
    elif pods.lost:
        nodes, stuck = pods.lost, True
    else:
        stuck = nodes is not None and (job.motion is Motion.STILL or pods.unschedulable)
    if not stuck:
        return None
    return actions.Evict(
        Eviction(EvictionReason.NODE_LOST, detail=", ".join(sorted(nodes or ())[:5]))
    )


def _tend(situation: Situation, job: Job, record: Record, admission: Admission) -> Step | None:
    """Look after a job that is entitled to run."""
    if job.motion is Motion.STOPPED:
        return actions.Reset()
    if job.motion is Motion.STILL and not situation.pods.total:
        return actions.Start(admission)
    if job.drift is Drift.TERMS:
        return actions.Amend(reshape=False)
    if job.ready != (record.readiness is Readiness.READY):
        return actions.Report(Readiness.READY if job.ready else Readiness.RECOVERING)
    return None
