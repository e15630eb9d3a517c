"""What a job's admission checks mean for it: which it needs, their verdict, and its deadline."""

from collections.abc import Sequence

from muster import defaults
from muster.core import reasons
from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.model.checks import Answer, Check, CheckState
from muster.core.model.gang import Counts
from muster.core.model.queues import QueueConfig
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload import actions
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.core.workload.observed import Observed, Timeouts

MOST_DOUBLINGS = 10


def required(
    config: QueueConfig, info: WorkloadInfo, assumed: Admission | None
) -> tuple[Check, ...] | None:
    """The checks that its Workload should list. None if its queue is unknown.

    Until it has flavors, those are the checks for every job, and any other that it has already,
    whose count of retries would be lost.
    """
    if admission := info.admission or info.reserved_quota or assumed:
        queue = config.queues.get(admission.queue)
        return admission.checks_in(queue) if queue and queue.groups else None
    local = config.local_queue(info.gang.namespace, info.gang.local_queue)
    if (queue := config.queues.get(local.queue) if local else None) is None or not queue.groups:
        return None
    listed = {answer.check for answer in info.checks.each}
    return tuple(check for check in queue.checks if not check.flavors or check.name in listed)


def follow_queue(observed: Observed, info: WorkloadInfo) -> actions.SetChecks | None:
    if observed.checks is None or not (observed.checks or info.checks.each):
        return None
    names = tuple(check.name for check in observed.checks)
    is_current = {*names} == {answer.check for answer in info.checks.each}
    return None if is_current else actions.SetChecks(names)


def growth_limits(checks: Sequence[Check], info: WorkloadInfo) -> Counts:
    """For the roles of a running job that want more pods than its checks allow: the most."""
    if info.admission is None or not (covering := [c for c in checks if c.covers_growth]):
        return {}
    passed = {} if unanswered(covering, info) else info.checks.counts
    return _below_wanted(info, info.admission, passed)


def check_growth(observed: Observed, info: WorkloadInfo) -> actions.CheckGrowth | None:
    """A controller that erases the counts with each answer would be asked without end."""
    names = tuple(check.name for check in observed.checks or () if check.covers_growth)
    if not names or info.admission is None or info.is_stripped:
        return None
    has_grown = _below_wanted(info, info.admission, info.checks.counts)
    return actions.CheckGrowth(names) if has_grown else None


def _below_wanted(info: WorkloadInfo, admission: Admission, checked: Counts) -> Counts:
    charged, wanted = admission.counts(info.gang), info.gang.counts
    most = {role: max(charged.get(role, 0), checked.get(role, 0)) for role in wanted}
    return {role: count for role, count in most.items() if count < wanted[role]}


def readmission(observed: Observed, info: WorkloadInfo) -> Eviction | None:
    """Why an admitted job has to go through both phases again."""
    if not (observed.checks and info.admission):
        return None
    limits, roles = growth_limits(observed.checks, info), info.gang.roles
    if any(role.minimum > limits.get(role.name, role.count) for role in roles):
        detail = "it needs more pods than its admission checks have passed"
        return Eviction(EvictionReason.CHANGED, detail=detail)
    if info.is_stripped and info.readiness is not Readiness.READY and info.gang.job:
        unplanned = {a.role for a in info.admission.assignments if a.count and not a.nodes}
        if any(r.name in unplanned and r.topology and r.topology.is_binding for r in roles):
            detail = "a check's controller has erased the nodes of its required domain"
            return Eviction(EvictionReason.CHANGED, detail=detail)
    return None


def verdict(observed: Observed, info: WorkloadInfo) -> Eviction | None:
    """The eviction that its checks ask for, if any."""
    if not info.checks.each:
        return None
    if rejected := info.checks.that_are(CheckState.REJECTED):
        return Eviction(EvictionReason.REJECTED, detail=reasons.said_by(rejected))
    if retried := info.checks.that_are(CheckState.RETRY):
        asked = [each.since + each.retry_after for each in retried if each.retry_after]
        detail, not_before = reasons.said_by(retried), max(asked, default=None)
        return Eviction(EvictionReason.CHECK_RETRY, detail=detail, not_before=not_before)
    if info.reserved_quota and info.checks.conflict:
        return Eviction(EvictionReason.REJECTED, detail=info.checks.conflict)
    if _runs_elsewhere(observed, info):
        return Eviction(EvictionReason.CHANGED, detail="muster cannot follow it to another cluster")
    return None


def _runs_elsewhere(observed: Observed, info: WorkloadInfo) -> bool:
    """Such a job must never have pods here."""
    remote = {check.name for check in observed.checks or () if check.elsewhere}
    return any(each.check in remote for each in info.checks.that_are(CheckState.READY))


def retry_at(info: WorkloadInfo, timeouts: Timeouts) -> float:
    """Until when a job without quota stays out of line, for a check that says `Retry`."""
    return max(
        each.since + (timeouts.first_backoff if each.retry_after is None else each.retry_after)
        for each in info.checks.that_are(CheckState.RETRY)
    )


def unanswered(checks: Sequence[Check], info: WorkloadInfo) -> list[tuple[Check, Answer]]:
    """The checks that are not ready, the one with the first deadline first."""
    answers = {answer.check: answer for answer in info.checks.each}
    pairs = ((check, answers.get(check.name, Answer(check.name))) for check in checks)
    waiting = (pair for pair in pairs if pair[1].state is not CheckState.READY)
    return sorted(waiting, key=lambda pair: pair[0].timeout)


def wait(
    observed: Observed, info: WorkloadInfo, timeouts: Timeouts
) -> tuple[WaitReason | None, float, Eviction]:
    """For a job that holds quota alone: why it waits, until when, and how that wait then ends."""
    checks = observed.checks or [Check(answer.check) for answer in info.checks.each]
    if waiting := unanswered(checks, info):
        check, answer = waiting[0]
        until = info.reserved_at + check.timeout
        eviction = Eviction(EvictionReason.CHECK_TIMEOUT, detail=reasons.said_by([answer]))
        return reasons.checks(waiting, until), until, eviction
    until, reason = _nodes_due_at(checks, info, timeouts), info.invalid_reason or observed.reason
    if reason and any(update.brings_nodes for update in info.checks.updates.values()):
        reason = reasons.provisioned_nodes(reason)
    eviction = Eviction(EvictionReason.NO_ROOM, detail=reason.text if reason else "")
    return reason and reasons.past_checks(reason, until), until, eviction


def _nodes_due_at(checks: Sequence[Check], info: WorkloadInfo, timeouts: Timeouts) -> float:
    """The time doubles at each try, so that at last it outlasts the jobs that are in its way."""
    longest = max((check.timeout for check in checks), default=defaults.CHECK_TIMEOUT)
    answered_at = max((info.reserved_at, *(answer.since for answer in info.checks.each)))
    is_preempting = info.reason is not None and info.reason.code is WaitCode.PREEMPTING
    allowed = timeouts.to_scale_up
    if info.start_estimate.reserved or is_preempting:  # room is being made for it
        allowed = max(allowed, longest)
    doubled: int = 2 ** min(info.checks.timeouts, MOST_DOUBLINGS)
    return min(answered_at, info.reserved_at + longest) + allowed * doubled
