"""The next action for an admitted job: start it, resize it, or evict it."""

import math
from collections.abc import Iterator

from msgspec.structs import replace

from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.model.gang import Counts
from muster.core.workload import actions, checks
from muster.core.workload.actions import Action
from muster.core.workload.gates import pods_to_begin
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.core.workload.observed import Drift, JobInfo, Observed, RunState, Timeouts
from muster.core.workload.pod_control import rules_for

REFUSED_AFTER = 5.0  # seconds without a new pod, before a known obstacle is taken as the cause
UNSCHEDULABLE_AFTER = 8.0  # seconds; kube-scheduler tries again a few times within these
WASTEFUL_AFTER = 30.0  # seconds of holding room without starting
QUICK_TRIES = 16  # withdrawals in a row, which take about ten minutes
_FINAL = (EvictionReason.OUT_OF_TIME, EvictionReason.NEVER_READY, EvictionReason.REJECTED)


def next_action(
    observed: Observed, info: WorkloadInfo, admission: Admission, timeouts: Timeouts, now: float
) -> Action:
    job, charged = observed.job, admission.counts(info.gang)
    if job and not job.ready and _is_ready_as_charged(observed, job, charged):
        observed = replace(observed, job=(job := replace(job, ready=True)))
    deadlines = _deadlines(observed, info, admission, timeouts)
    due, overdue = min(deadlines, key=lambda deadline: deadline[0], default=(math.inf, None))
    eviction_request = job.eviction_request if job else None
    if observed.unwritable and observed.pods.total == observed.pods.gated:
        eviction_request = Eviction(EvictionReason.REFUSED, detail=observed.unwritable.text)
    overdue = checks.verdict(observed, info) or _deactivate_if_exhausted(
        overdue if now >= due else eviction_request, info, timeouts, now
    )
    if eviction := _eviction(observed, info, charged, overdue):
        return evict(info, eviction)
    if job is None:
        return actions.Wait(due)
    return (
        rules_for(info).resize(observed, job, info, admission)
        or checks.check_growth(observed, info)
        or _withdraw_if_nodes_lost(observed, job, info)
        or _keep_running(observed, job, info, admission)
        or actions.Wait(due)
    )


def evict(info: WorkloadInfo, eviction: Eviction) -> actions.Deactivate | actions.Evict:
    """A job that must not come back by itself is put on hold first."""
    is_final = eviction.reason in _FINAL
    return actions.Deactivate() if is_final and info.active else actions.Evict(eviction)


def _is_ready_as_charged(observed: Observed, job: JobInfo, charged: Counts) -> bool:
    """Pods that wait at the gate for room hold nothing, so they have no deadline."""
    pods = observed.pods
    may_wait = job.independent_pods or job.most_pods is not None
    return may_wait and pods.gated > 0 and pods.ready >= sum(charged.values()) > 0


def move_refused_at(observed: Observed) -> float:
    """When a running job's pods that kube-scheduler refuses are to be tried on other nodes."""
    info, pods = observed.workload, observed.pods
    if not (info and info.gang.resizable and info.charged) or info.readiness is Readiness.STARTING:
        return math.inf
    if pods.unschedulable_since is None or pods.unbound_since is None:
        return math.inf
    # A sweep binds other pods all the time, so that does not put it off.
    return pods.unbound_since + UNSCHEDULABLE_AFTER


def is_wasteful(info: WorkloadInfo, reason: EvictionReason | None, held_for: float) -> bool:
    """Whether a job needs the long backoff, because it keeps failing to start.

    That is so at its second failure if it preempted others or held its room for long, and otherwise
    after `QUICK_TRIES`.
    """
    costly = held_for >= WASTEFUL_AFTER or bool(info.admission and info.admission.preempted)
    tries = 1 if costly else QUICK_TRIES
    return reason in (EvictionReason.UNBOUND, EvictionReason.REFUSED) and info.withdrawals >= tries


def _deactivate_if_exhausted(
    eviction: Eviction | None, info: WorkloadInfo, timeouts: Timeouts, now: float
) -> Eviction | None:
    if eviction is None or timeouts.max_requeues is None or info.timeouts < timeouts.max_requeues:
        return eviction
    wasteful = is_wasteful(info, eviction.reason, now - info.admitted_at)
    if wasteful or eviction.reason is EvictionReason.NOT_READY:
        return Eviction(EvictionReason.NEVER_READY, detail=eviction.detail)
    return eviction


def _deadlines(
    observed: Observed, info: WorkloadInfo, admission: Admission, timeouts: Timeouts
) -> Iterator[tuple[float, Eviction]]:
    """Each time at which the job is evicted if nothing changes, with the reason."""
    job, pods = observed.job, observed.pods
    if observed.scale_up_deadline:
        yield observed.scale_up_deadline
    if (limit := info.out_of_time_at) is not None:
        # Its time counts anew once it has its new nodes, and the wait must not use it up first.
        reason = EvictionReason.REQUEUED if info.requeues_left else EvictionReason.OUT_OF_TIME
        yield limit + timeouts.to_scale_up * admission.awaits_nodes, Eviction(reason)
    if job is None:
        return
    if not job.ready and info.readiness is not Readiness.READY:
        detail = pods.other_gate and f"a pod has the scheduling gate {pods.other_gate}"
        eviction = Eviction(EvictionReason.NOT_READY, detail=detail or info.missing_claim)
        if info.readiness is Readiness.STARTING:
            since, timeout = info.admitted_at, timeouts.to_start
        else:
            since, timeout = info.readiness_since, timeouts.to_recover
        yield pods.startup.deadline(since, timeout, info.timeouts), eviction
    if pods.unbound_since is not None and observed.unbound_nodes and not job.irreplaceable:
        eviction = Eviction(EvictionReason.UNBOUND, None, pods.why_unbound, observed.unbound_nodes)
        yield pods.unbound_since + timeouts.to_bind, eviction
        if pods.unschedulable_since is not None and info.readiness is Readiness.STARTING:
            yield pods.unschedulable_since + UNSCHEDULABLE_AFTER, eviction
    never_whole = info.readiness is Readiness.STARTING and not (job.ready or pods.any_ended)
    charged, last_progress = admission.counts(info.gang), pods.newest
    incomplete = pods.total < sum(charged.values())
    yield from _for_missing_claim(observed, info, job) if never_whole else ()
    if job.due:  # its other pods come late on purpose, and a restart deletes all for a moment
        incomplete = pods.gated == pods.total < pods_to_begin(info, job, pods, charged)
        last_progress = max(pods.newest, pods.last_gone)
    if job.creating_since and never_whole and incomplete:
        last_progress = max(job.creating_since, last_progress)
        if refusal := observed.create_refusal:
            yield (
                last_progress + REFUSED_AFTER,
                Eviction(EvictionReason.REFUSED, detail=refusal.text),
            )
        detail = "not all its pods were created; see the job's events"
        yield last_progress + timeouts.to_bind, Eviction(EvictionReason.REFUSED, detail=detail)
    has_no_pods = info.readiness is Readiness.RECOVERING and not (job.ready or pods.total)
    if has_no_pods and (refusal := observed.create_refusal):
        eviction = Eviction(EvictionReason.REFUSED, detail=refusal.text)
        yield info.readiness_since + REFUSED_AFTER, eviction


def _for_missing_claim(
    observed: Observed, info: WorkloadInfo, job: JobInfo
) -> Iterator[tuple[float, Eviction]]:
    pods = observed.pods
    if info.missing_claim and (pods.gated == pods.total or not job.irreplaceable):
        eviction = Eviction(EvictionReason.REFUSED, detail=info.missing_claim)
        yield max(info.admitted_at, pods.newest) + REFUSED_AFTER, eviction


def _eviction(
    observed: Observed, info: WorkloadInfo, charged: Counts, overdue: Eviction | None
) -> Eviction | None:
    if not info.active:
        return overdue if overdue and overdue.reason in _FINAL else Eviction(EvictionReason.HELD)
    if (job := observed.job) is None:
        return overdue or observed.eviction
    if rules_for(info).has_outgrown(job, info, charged) or job.drift is Drift.SHAPE:
        return Eviction(EvictionReason.CHANGED)
    if observed.undercharged and info.claims_grew:
        return Eviction(EvictionReason.CHANGED, detail="its claims now ask for more devices")
    # A job that has all its pods at work runs on, and is charged the rest as soon as there is room.
    if observed.undercharged and (info.readiness is Readiness.STARTING or observed.pods.gated):
        return Eviction(EvictionReason.CHANGED, detail="its pods are larger than a dry run showed")
    return overdue or observed.eviction or checks.readmission(observed, info)


def _withdraw_if_nodes_lost(observed: Observed, job: JobInfo, info: WorkloadInfo) -> Action | None:
    if (nodes := rules_for(info).blocking_nodes(observed, job)) is None:
        return None
    return actions.Evict(Eviction(EvictionReason.NODE_LOST, detail=", ".join(sorted(nodes)[:5])))


def _keep_running(
    observed: Observed, job: JobInfo, info: WorkloadInfo, admission: Admission
) -> Action | None:
    """Start a job that is entitled to run, and keep its Workload up to date."""
    if job.run_state is RunState.STOPPED:
        return actions.Reset()
    if job.run_state is RunState.SUSPENDED and not observed.pods.total:
        return actions.Start(admission)
    if job.drift is Drift.FIELDS:
        return actions.UpdateSpec(reshape=False)
    if job.ready != (info.readiness is Readiness.READY):
        return actions.SetPodsReady(Readiness.READY if job.ready else Readiness.RECOVERING)
    awaits = job.lacks_pods and not (job.starts_singly and info.readiness is Readiness.STARTING)
    return actions.SetAwaitsReplacements(awaits) if awaits != info.awaits_replacements else None
