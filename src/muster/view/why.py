"""Why a job is where it is, when that will change, and what its user could do about it.

Nothing is decided again here. The reasons and times are those that the controller has stored.
"""

from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum

from msgspec import Struct

from muster import keys
from muster.api import timing
from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, find_condition
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.attempts import Attempt, FirstFailure
from muster.api.kueue.workload import Workload
from muster.core import reasons
from muster.core.estimation.estimate import DEPTH, MOST_WAITING
from muster.core.lifecycle.state import Incident
from muster.core.model.wait_reason import WaitCode
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.queue_order import IN_LINE, STUCK, QueueOrder
from muster.integrations.workload import priority
from muster.integrations.workload.attempts import attempts_of
from muster.integrations.workload.limits import checked_pod_sets
from muster.integrations.workload.reader import read_run_time
from muster.view import pods as pod_view
from muster.view.attempt_words import describe_attempts
from muster.view.jobs import PENDING, JobView, State, view_job
from muster.view.phrases import moment, ordinal, some, span, times

MOST_INCIDENTS = 5
STATE_A_LIMIT = f"`run --time`, the label {kueue.TIME_LIMIT} or the annotation {keys.ESTIMATE}"


class Topic(StrEnum):
    PLACE = "place"
    RESERVATION = "reservation"
    START = "start"
    END = "end"
    DOMAINS = "domains"
    EVICTION = "eviction"
    ATTEMPTS = "attempts"
    HISTORY = "history"
    ADVICE = "advice"


class Finding(Struct, frozen=True):
    topic: Topic
    text: str


class Why(Struct, frozen=True):
    job: JobView
    position: int | None  # in its queue, from 1
    findings: tuple[Finding, ...]
    attempts: tuple[Attempt, ...] = ()


def explain(
    job: GenericJob,
    workload: Workload | None,
    pods: Collection[Pod],
    order: QueueOrder | None,
    now: float,
    *,
    no_controller: bool = False,
) -> Why:
    view, findings = view_job(job, workload, pods, now), list[Finding]()
    view = view.without_controller() if no_controller else view
    uids = [each.metadata.uid for each in order.waiting] if order else []
    position = None
    in_line = view.state is State.WAITING and workload and workload.status.muster.wait in IN_LINE
    if workload and order and in_line and workload.metadata.uid in uids:
        position = uids.index(workload.metadata.uid) + 1
        findings += _in_line(view, order, position, now)
    elif view.state in (State.WAITING, State.HELD):
        findings.append(Finding(Topic.START, _out_of_line(view, workload, now)))
    elif view.admitted_at and view.run_time is not None and not view.ended:
        # The time counts anew when a job gets its new nodes, which only `status.muster` records.
        began = (workload and workload.status.muster.admitted_at) or view.admitted_at
        due = moment(seconds(began) + view.run_time, now)
        findings.append(Finding(Topic.END, f"by its time limit or estimate, {due}"))
    if domains := domains_held(view, workload):
        findings.append(Finding(Topic.DOMAINS, domains))
    if workload and not view.ended and (advice := priority.advice(workload)):
        findings.append(Finding(Topic.ADVICE, advice))
    known = attempts_of(job, workload, pods)
    attempts = known if workload and workload.status.muster.attempts else ()
    if workload and not attempts:
        findings += _evictions(workload, now)
    findings += _attempts(attempts, now)
    if isinstance(job, ManagedJob):
        findings += _history(job, attempts, now)
    else:
        findings += _failures(job, pods, view, attempts)
    try:
        timing.read_checkpoint(job.metadata.annotations)
    except BadField as error:
        findings.append(Finding(Topic.ADVICE, str(error)))
    if view.state in (State.STARTING, State.RUNNING) and workload:
        try:
            checked_pod_sets(job)
        except BadField as error:
            findings.append(Finding(Topic.ADVICE, f"it runs on as it was admitted, but {error}"))
    return Why(view, position, tuple(findings), known)


def domains_held(view: JobView, workload: Workload | None) -> str:
    admission = workload.status.admission if workload and not view.ended else None
    return admission.domains if admission else ""


def explain_record(view: JobView, attempts: Sequence[Attempt], now: float) -> Why:
    """For a job of which only a record is left."""
    return Why(view, None, tuple(_attempts(attempts, now)), tuple(attempts))


def _attempts(attempts: Sequence[Attempt], now: float) -> Iterator[Finding]:
    return (Finding(Topic.ATTEMPTS, text) for text in describe_attempts(attempts, now))


def _in_line(view: JobView, order: QueueOrder, position: int, now: float) -> Iterator[Finding]:
    def named(workloads: Sequence[Workload]) -> str:
        return some([_name(each, view.namespace) for each in workloads])

    ahead = order.waiting[: position - 1]
    place = f"{ordinal(position)} in line" + (f", behind {named(ahead)}" if ahead else "")
    caveat = "" if order.all_namespaces else "; you may not see the jobs of other namespaces"
    yield Finding(Topic.PLACE, place + caveat)
    if order.by_usage and ahead:
        yield Finding(Topic.PLACE, "in this queue, the LocalQueue that has used least goes first")
    if view.wait == WaitCode.TURN.value and ahead and (blocker := ahead[0].status.muster.reason):
        yield Finding(Topic.PLACE, f"{named(ahead[:1])} is in the way: {blocker}")
    holders = [each for each in order.waiting if each.status.muster.reserved]
    if view.reserved:
        room = _reserved_room(order.waiting[position - 1])
        yield Finding(Topic.RESERVATION, f"{room} is kept for it as other jobs end")
    elif holders:
        due = seconds(holders[0].status.muster.expected_start)
        expected = f", which is expected to start {moment(due, now)}" if due > now else ""
        room = _reserved_room(holders[0])
        yield Finding(Topic.RESERVATION, f"{room} is kept for {named(holders[:1])}{expected}")
    if view.expected_start:
        start = moment(max(seconds(view.expected_start), now + 1), now)
        if view.start_is_lower_bound:
            start += f" at the earliest, as muster counts only {MOST_WAITING:,} waiting jobs"
        yield Finding(Topic.START, f"{start}, if all jobs run as long as they say and no more come")
    elif reasons.FOREIGN_PODS in (view.reason or ""):
        yield Finding(Topic.START, "unknown: not until those pods end, however many jobs do")
    elif stuck := [each for each in ahead if each.status.muster.wait in STUCK]:
        yield Finding(Topic.START, f"not while it is behind {named(stuck)}")
    elif position > DEPTH:
        yield Finding(Topic.START, f"unknown: muster plans for the first {DEPTH} of each queue")
    elif untimed := [each for each in (*order.running, *ahead) if read_run_time(each) is None]:
        yield Finding(Topic.START, f"unknown: there is no time limit on {named(untimed)}")
    else:
        text = "unknown: nothing that is in its way has an end that muster knows of"
        yield Finding(Topic.START, text)
    yield from (Finding(Topic.ADVICE, text) for text in _advice(view))


def _reserved_room(workload: Workload) -> str:
    domains = workload.status.muster.reserved_domains
    return f"room in {domains}" if domains else "room"


def _advice(view: JobView) -> Iterator[str]:
    if view.wait == WaitCode.RESERVED.value:
        limit = "a time limit" if view.run_time is None else f"less than {span(view.run_time)}"
        yield f"with {limit}, it may fit in the gap; use {STATE_A_LIMIT}"
    elif view.wait == WaitCode.RESOURCE_QUOTA.value:
        if reasons.OVER_LIMIT in (view.reason or ""):
            yield f"ask for less, or raise the quota of namespace {view.namespace}"
        else:
            yield f"ask for less, end other pods in namespace {view.namespace}, or raise its quota"
    elif reasons.FOREIGN_PODS in (view.reason or ""):
        yield "such a pod gives way if its PriorityClass is lower than that of this job's pods"
    elif view.wait == WaitCode.NODES.value:
        yield "smaller pods, or fewer rules about their nodes, fit more easily"
    elif view.wait == WaitCode.TURN.value:
        yield "nothing passes in this queue but a higher priority; `muster queues` lists others"
    else:
        yield "ask for less, or choose a queue with room; `muster queues` shows their use"


def _out_of_line(view: JobView, workload: Workload | None, now: float) -> str:
    requeue = workload.status.requeue_state if workload else None
    if view.state is State.HELD:
        return "not while it is on hold"
    if requeue and requeue.requeue_at:
        return f"it goes back in line {moment(seconds(requeue.requeue_at), now)}"
    if view.wait == WaitCode.PREEMPTING.value:
        return "as soon as their pods are gone"
    if view.wait == WaitCode.CHECK.value:
        return "once its admission checks are ready, and it has nodes"
    if workload and workload.awaits_checks and view.expected_start:
        return moment(max(seconds(view.expected_start), now + 1), now)
    if view.wait in IN_LINE or view.wait == PENDING:
        return "unknown"
    return "never, as things are" if view.can_never_start else "not until that changes"


def _evictions(workload: Workload, now: float) -> Iterator[Finding]:
    if last := find_condition(workload.status.conditions, "Evicted"):
        stats = workload.status.scheduling_stats
        count = sum(each.count for each in stats.evictions) if stats else 1
        when = f", {moment(seconds(last.last_transition_time), now)}" if last.holds else ""
        lead = "stopped once" if count == 1 else f"stopped {times(count)}, the last time"
        yield Finding(Topic.EVICTION, f"{lead}{when}. {_eviction_text(last)}")


def _history(job: ManagedJob, attempts: Sequence[Attempt], now: float) -> Iterator[Finding]:
    """The incidents that its attempts do not tell of."""
    state = job.state()
    # The failure that ends a job is counted as a retry too.
    retries = min(state.retries, state.attempt - 1) if state.ending else state.retries
    if not attempts and (retries > 0 or state.disruptions):
        causes = {"failures of its own": retries, "faults of machines": state.disruptions}
        counts = " and ".join(f"{times(n)} for {cause}" for cause, n in causes.items() if n > 0)
        yield Finding(Topic.HISTORY, f"restarted {counts}")
    told = {(first.attempt, first.pod) for first in _told(attempts)}
    others = [each for each in state.history if (each.attempt, each.pod) not in told]
    for each in others[-MOST_INCIDENTS:]:
        yield Finding(Topic.HISTORY, f"{span(now - each.at)} ago, {_incident_text(each)}")


def _failures(
    job: GenericJob, pods: Collection[Pod], view: JobView, attempts: Sequence[Attempt]
) -> Iterator[Finding]:
    """The failed pods that neither its attempts nor its reason tell of."""
    texts, told = [], {first.pod for first in _told(attempts)}
    for pod in sorted(pods, key=lambda pod: seconds(pod.metadata.creation_timestamp)):
        restarts, failure = pod_view.restarts(pod), pod_view.failure(job, pod)
        if failure is None or failure.pod in told or failure.reason in (view.reason or ""):
            continue
        node = f", on {pod.spec.node_name}" if pod.spec.node_name else ""
        texts.append(failure.reason + node + (f"; restarted {times(restarts)}" * (restarts > 0)))
    yield from (Finding(Topic.HISTORY, text) for text in texts[-MOST_INCIDENTS:])


def _told(attempts: Sequence[Attempt]) -> Iterator[FirstFailure]:
    return (
        a.first_failure for a in attempts if a.first_failure and a.first_failure.cause is a.cause
    )


def _eviction_text(evicted: Condition) -> str:
    return (evicted.message or evicted.reason).removeprefix("Previously: ")


def _incident_text(incident: Incident) -> str:
    where = " on ".join(filter(None, (incident.pod, incident.node)))
    what = ": ".join(filter(None, (where, incident.cause)))
    return f"{what}; {incident.action}"


def _name(workload: Workload, namespace: str) -> str:
    theirs = workload.metadata.namespace
    return workload.job_name if theirs == namespace else f"{theirs}/{workload.job_name}"
