"""The transitions of a managed job. Each takes one `JobState` to the next."""

from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.lifecycle import partitions, timers
from muster.core.lifecycle.policy import Cleanup, JobPolicy
from muster.core.lifecycle.state import (
    Ending,
    Incident,
    JobState,
    Phase,
    PodPhase,
    PodStates,
    ReplicaId,
)
from muster.core.model.causes import Cause

HISTORY = 20  # incidents that are kept
RECENT = 600.0  # seconds for which an incident slows restarts, and keeps the job off its node
LONGEST_PAUSE = 60.0


def start(state: JobState, now: float, attempt: int = 0) -> JobState:
    """`attempt` is its Workload's count, which includes admissions that ended before a start."""
    attempt = max(state.last_begun + 1, attempt)
    return replace(
        state, started=True, attempt=attempt, attempt_is_unused=False, started_at=now, message=""
    )


def stop(state: JobState) -> JobState:
    """The job is being evicted. That is not its fault, and uses no retry."""
    over = state.ending is not None
    interrupted = state.interrupted if over else state.active
    is_unused = state.last_begun < state.attempt
    state = replace(mark_for_deletion(state, state.active), interrupted=interrupted)
    phase = state.phase if over else Phase.PENDING
    state = timers.cancel(state, lambda timer, _: timer.until_running)
    return replace(
        partitions.stop_clocks(state),
        phase=phase,
        started=False,
        attempt_is_unused=is_unused,
        create_backoff=None,
        eviction_request=None,
        disrupted_in=0,
    )


def mark_for_deletion(state: JobState, replicas: Iterable[ReplicaId]) -> JobState:
    """Have these replicas' pods deleted, and forget their results and their timers."""
    if not (replicas := frozenset(replicas)):
        return state
    return replace(
        timers.cancel(state, lambda _, replica: replica in replicas),
        active=state.active - replicas,
        succeeded=state.succeeded - replicas,
        failed=state.failed - replicas,
        to_delete=state.to_delete | replicas,
        interrupted=state.interrupted - replicas,
    )


def restart(
    state: JobState, replicas: Iterable[ReplicaId], message: str, attempt: int, now: float
) -> JobState:
    """The first few restarts are immediate. A job that keeps failing is slowed down."""
    recent = len({int(each.at) for each in state.history if now - each.at < RECENT} - {int(now)})
    pause = min(2.0 ** (recent - 3), LONGEST_PAUSE) if recent > 2 else 0
    return replace(
        mark_for_deletion(state, replicas),
        phase=Phase.RESTARTING,
        message=message,
        attempt=attempt,
        not_before=now + pause if pause else 0.0,
    )


def lose_peer(state: JobState, attempt: int, policy: JobPolicy, now: float) -> JobState:
    """The pods of this attempt and earlier ones have lost a peer, and may fail because of that."""
    until = now + policy.time_to_notice if policy.time_to_notice else 0.0
    return replace(state, disrupted_in=attempt, disrupted_until=until)


def end(
    state: JobState,
    ending: Ending,
    message: str,
    policy: JobPolicy,
    pods: PodStates,
    cause: Cause | None = None,
) -> JobState:
    """Pods that have ended stay for their logs, even those that were about to be replaced."""
    ended = {r for r, pod in pods.items() if pod.phase in (PodPhase.SUCCEEDED, PodPhase.FAILED)}
    spared = policy.cleanup is Cleanup.NONE or (policy.linger and ending is Ending.COMPLETED)
    to_delete = set() if spared else pods.keys() - ended
    return replace(
        state,
        phase=Phase.ENDING,
        ending=ending,
        cause=cause,
        message=message,
        active=state.active - to_delete - ended,
        failed=state.failed | {r for r in state.active & ended if pods[r].phase is PodPhase.FAILED},
        to_delete=(state.to_delete - ended) | to_delete,
        interrupted=frozenset(),
        timers=(),
        create_backoff=None,
        eviction_request=None,
        disrupted_in=0,
    )


def resume(state: JobState) -> JobState:
    """The job goes back in line as if it had not run, which uses no retry."""
    state = mark_for_deletion(state, state.created)
    return replace(
        state,
        phase=Phase.PENDING,
        ending=None,
        cause=None,
        ended_at=None,
        started=False,
        message="",
        unconfirmed_failure=None,
    )


def remember(state: JobState, incident: Incident) -> JobState:
    return replace(state, history=(*state.history, incident)[-HISTORY:])


def nodes_to_avoid(state: JobState, now: float) -> frozenset[str]:
    """The nodes that have lately failed this job."""
    return frozenset(each.node for each in state.history if each.of_node and now - each.at < RECENT)
