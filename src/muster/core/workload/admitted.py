"""The next step for a job that is admitted: start it, resize it, or take its admission back."""

import math
from collections.abc import Iterator

from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.model.gang import Counts
from muster.core.workload import actions
from muster.core.workload.actions import Action
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.core.workload.observed import Drift, JobInfo, Observed, RunState, Timeouts
from muster.core.workload.pod_control import rules_for

REFUSED_AFTER = 5.0  # seconds without a new pod, before what is in the way is taken to be the cause
WASTEFUL_AFTER = 30.0  # seconds of holding room in vain
QUICK_TRIES = 16  # withdrawals in a row, which take about ten minutes
_FINAL = (EvictionReason.OUT_OF_TIME, EvictionReason.NEVER_READY)


def next_action(
    observed: Observed, info: WorkloadInfo, admission: Admission, timeouts: Timeouts, now: float
) -> Action:
    job, paid = observed.job, admission.counts(info.gang)
    deadlines = _deadlines(observed, info, admission, timeouts)
    due, lapse = min(deadlines, key=lambda deadline: deadline[0], default=(math.inf, None))
    eviction_request = job.eviction_request if job else None
    if observed.unwritable and not observed.pods.total:
        eviction_request = Eviction(EvictionReason.REFUSED, detail=observed.unwritable.text)
    lapse = _deactivate_if_exhausted(lapse if now >= due else eviction_request, info, timeouts, now)
    if eviction := _eviction(observed, info, paid, lapse):
        return (
            actions.Deactivate()
            if eviction.reason in _FINAL and info.active
            else actions.Evict(eviction)
        )
    if job is None:
        return actions.Wait(due)
    return (
        rules_for(info).resize(observed, job, info, admission)
        or _withdraw_if_nodes_lost(observed, job, info)
        or _keep_running(observed, job, info, admission)
        or actions.Wait(due)
    )


def is_wasteful(info: WorkloadInfo, reason: EvictionReason | None, held_for: float) -> bool:
    """Whether it keeps failing to start, at others' cost or without end, and must back off far."""
    costly = held_for >= WASTEFUL_AFTER or bool(info.admission and info.admission.preempted)
    tries = 1 if costly else QUICK_TRIES
    return reason in (EvictionReason.UNBOUND, EvictionReason.REFUSED) and info.withdrawals >= tries


def _deactivate_if_exhausted(
    eviction: Eviction | None, info: WorkloadInfo, timeouts: Timeouts, now: float
) -> Eviction | None:
    if eviction is None or timeouts.max_requeues is None or info.timeouts < timeouts.max_requeues:
        return eviction
    counts = eviction.reason is EvictionReason.NOT_READY or is_wasteful(
        info, eviction.reason, now - info.admitted_at
    )
    return Eviction(EvictionReason.NEVER_READY, detail=eviction.detail) if counts else eviction


def _deadlines(
    observed: Observed, info: WorkloadInfo, admission: Admission, timeouts: Timeouts
) -> Iterator[tuple[float, Eviction]]:
    """When the admission is taken back if nothing changes, and why."""
    job, pods = observed.job, observed.pods
    if info.time_limit is not None:
        yield (
            info.admitted_at + info.time_limit - info.time_used,
            Eviction(EvictionReason.OUT_OF_TIME),
        )
    if job is None:
        return
    if not job.ready and info.readiness is not Readiness.READY:
        eviction = Eviction(EvictionReason.NOT_READY)
        if info.readiness is Readiness.STARTING:
            yield info.admitted_at + timeouts.to_start, eviction
        else:
            yield info.readiness_since + timeouts.to_recover, eviction
    if pods.unbound_since is not None and observed.unbound_nodes:
        yield (
            pods.unbound_since + timeouts.to_bind,
            Eviction(EvictionReason.UNBOUND, nodes=observed.unbound_nodes),
        )
    never_whole = info.readiness is Readiness.STARTING and not (job.ready or pods.any_ended)
    if (
        job.creating_since
        and never_whole
        and pods.total < sum(admission.counts(info.gang).values())
    ):
        stalled = max(job.creating_since, pods.newest)
        if starved := observed.create_refusal:
            yield stalled + REFUSED_AFTER, Eviction(EvictionReason.REFUSED, detail=starved.text)
        detail = "not all its pods were created; see the job's events"
        yield stalled + timeouts.to_bind, Eviction(EvictionReason.REFUSED, detail=detail)
    run_dry = info.readiness is Readiness.RECOVERING and not (job.ready or pods.total)
    if run_dry and (starved := observed.create_refusal):
        yield (
            info.readiness_since + REFUSED_AFTER,
            Eviction(EvictionReason.REFUSED, detail=starved.text),
        )


def _eviction(
    observed: Observed, info: WorkloadInfo, paid: Counts, lapse: Eviction | None
) -> Eviction | None:
    if not info.active:
        return lapse if lapse and lapse.reason in _FINAL else Eviction(EvictionReason.HELD)
    if (job := observed.job) is None:
        return lapse or observed.eviction
    if rules_for(info).has_outgrown(job, paid) or job.drift is Drift.SHAPE:
        return Eviction(EvictionReason.CHANGED)
    return lapse or observed.eviction


def _withdraw_if_nodes_lost(observed: Observed, job: JobInfo, info: WorkloadInfo) -> Action | None:
    if (nodes := rules_for(info).blocking_nodes(observed, job)) is None:
        return None
    return actions.Evict(Eviction(EvictionReason.NODE_LOST, detail=", ".join(sorted(nodes)[:5])))


def _keep_running(
    observed: Observed, job: JobInfo, info: WorkloadInfo, admission: Admission
) -> Action | None:
    """Look after a job that is entitled to run."""
    if job.run_state is RunState.STOPPED:
        return actions.Reset()
    if job.run_state is RunState.SUSPENDED and not observed.pods.total:
        return actions.Start(admission)
    if job.drift is Drift.FIELDS:
        return actions.UpdateSpec(reshape=False)
    if job.ready != (info.readiness is Readiness.READY):
        return actions.SetPodsReady(Readiness.READY if job.ready else Readiness.RECOVERING)
    return None
