"""One sync of a managed job: from its state and its pods as they are now, to its next state."""

from collections import Counter

from msgspec.structs import replace

from muster.core.lifecycle import (
    crash_loops,
    create_backoff,
    events,
    partitions,
    time_limit,
    timers,
    transitions,
)
from muster.core.lifecycle.apply_policy import PolicyExecutor
from muster.core.lifecycle.dependencies import unstartable
from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import (
    BRIEF_LINGER,
    Action,
    Cleanup,
    JobPolicy,
    RecoveryConfig,
    Trigger,
)
from muster.core.lifecycle.state import (
    Ending,
    Fault,
    FaultKind,
    JobState,
    Phase,
    PodCounts,
    PodPhase,
    PodStates,
    ReplicaId,
    ReplicaIds,
    UserCommand,
)
from muster.core.lifecycle.thresholds import has_succeeded, is_due, met, work_that_stands
from muster.core.model.admission import Eviction, EvictionReason
from muster.core.model.causes import Cause

OUT_OF_TIME = "it ran past its time limit"


def next_state(
    state: JobState,
    policy: JobPolicy,
    pods: PodStates,
    command: UserCommand | None,
    recovery: RecoveryConfig,
    now: float,
) -> JobState:
    observed = _skip_wait(_observe_pods(state, policy, pods, now), pods)
    executor = PolicyExecutor(observed, policy, pods, recovery, now)
    if command and command.uid != state.last_command:
        executor.run_command(command)
    executor.reconsider()
    if executor.state.started:
        ends = [_handle_successes, _handle_faults]
        if events.failure_came_first(events.present(executor.state, pods)):
            ends.reverse()
        for step in (
            *ends,
            _check_partitions,
            _count_crashes,
            _end_crash_loop,
            _check_ending,
            _check_manifest_errors,
        ):
            if executor.state.ending is None:
                step(executor)
    elif executor.state.ending is None:
        _handle_eviction(executor)
    if executor.state.ending and executor.state.interrupted:
        _confirm_timeout(executor)
    return _update_phase(create_backoff.review(state, executor.state, now), policy, pods, now)


def fail(
    state: JobState,
    pods: PodStates,
    message: str,
    now: float,
    ending: Ending = Ending.FAILED,
    cause: Cause | None = None,
) -> JobState:
    """For a job that cannot be run, whatever its pods do."""
    policy = JobPolicy(())
    if state.ending is None:
        state = transitions.end(state, ending, message, policy, pods, cause)
    return _update_phase(state, policy, pods, now)


def _observe_pods(state: JobState, policy: JobPolicy, pods: PodStates, now: float) -> JobState:
    """Adopt the pods that were just created, and mark for deletion those that do not belong."""
    unknown = pods.keys() - state.created - state.to_delete
    if state.ending is not None:
        live = (r for r in unknown if pods[r].phase in (PodPhase.PENDING, PodPhase.RUNNING))
        return transitions.mark_for_deletion(state, live)
    new = {r for r in unknown if state.started and pods[r].attempt == state.attempt}
    state = transitions.mark_for_deletion(replace(state, active=state.active | new), unknown - new)
    if state.shape != policy.shape and state.created:
        state = partitions.reset(transitions.mark_for_deletion(state, state.created))
        state = replace(state, attempt=state.attempt + 1, phase=Phase.RESTARTING, reshaped_at=now)

    replicas = {role.name: role.replicas for role in policy.roles}
    timed = state.created.union(*(timer.replicas for timer in state.timers))
    surplus = {replica for replica in timed if replica.rank >= replicas.get(replica.role, 0)}
    misplaced = {replica for replica in state.active if replica in pods and pods[replica].misplaced}
    unwanted = surplus | misplaced
    if any(replica == (policy.rendezvous_role, 0) for replica in misplaced):
        unwanted |= state.active  # ranks are filled from the lowest, so the host gets a node
    elif policy.time_to_notice and any(pods[r].ready for r in unwanted & pods.keys()):
        state = transitions.lose_peer(state, state.attempt, policy, now)
    return replace(transitions.mark_for_deletion(state, unwanted), shape=policy.shape)


def _skip_wait(state: JobState, pods: PodStates) -> JobState:
    """Replace the pods that cannot wait, or may yet find so. No program of theirs has started."""
    if state.skips_wait or state.ending or not any(pod.cannot_wait for pod in pods.values()):
        return state
    present = events.present(state, pods).items()
    unstarted = (r for r, pod in present if pod.cannot_wait or pod.phase is PodPhase.PENDING)
    return replace(transitions.mark_for_deletion(state, unstarted), skips_wait=True)


def _handle_eviction(executor: PolicyExecutor) -> None:
    """A pod may finish before muster's deletion reaches it, and its work then counts."""
    state, pods = executor.state, executor.pods
    late = _succeeded(executor, state.interrupted)
    pending = _live(state.interrupted, pods)
    executor.state = replace(
        state, interrupted=pending, to_delete=state.to_delete - late, active=state.active | late
    )
    if late:
        _handle_successes(executor)
        _check_pods_ended(executor)
    if executor.policy.coupled and executor.state.ending is None and not pending:
        again = executor.state.created - work_that_stands(executor.state, executor.policy)
        executor.state = transitions.mark_for_deletion(executor.state, again)


def _confirm_timeout(executor: PolicyExecutor) -> None:
    """Its work may have been done in time, and reported late."""
    state, policy = executor.state, executor.policy
    late = _succeeded(executor, state.interrupted)
    is_overdue = executor.now >= (state.ended_at or 0.0) + time_limit.REPORTED_WITHIN
    pending = frozenset() if is_overdue else _live(state.interrupted, executor.pods)
    state = replace(state, interrupted=pending, succeeded=state.succeeded | late)
    is_whole = len(state.succeeded) >= sum(role.replicas for role in policy.roles)
    if is_whole or has_succeeded(state, policy):
        state = transitions.end(state, Ending.COMPLETED, "it succeeded", policy, executor.pods)
    executor.state = state


def _live(replicas: ReplicaIds, pods: PodStates) -> ReplicaIds:
    return frozenset(replica for replica in replicas if replica in pods and pods[replica].live)


def _succeeded(executor: PolicyExecutor, replicas: ReplicaIds) -> ReplicaIds:
    """A pod that exits with 0 because it was deleted has not succeeded."""
    return frozenset(
        replica
        for replica in replicas
        if (pod := executor.pods.get(replica))
        and pod.phase is PodPhase.SUCCEEDED
        and not (pod.deleting or events.machine_fault(pod, 0, executor.now))
    )


def _handle_successes(executor: PolicyExecutor) -> None:
    state = executor.state
    done = _succeeded(executor, state.active)
    state = replace(state, active=state.active - done, succeeded=state.succeeded | done)
    executor.state = state = partitions.skip_needless(state, executor.policy, executor.pods)
    if has_succeeded(state, executor.policy):
        executor.finish(Ending.COMPLETED, "it succeeded")
    counts = Counter(replica.role for replica in state.succeeded)
    last = {replica.role: replica for replica in sorted(done)}
    executor.handle(
        Event(
            Trigger.ROLE_COMPLETED,
            last[role.name],
            Fault(FaultKind.NOBODY, f"every pod of {role.name} succeeded"),
        )
        for role in executor.policy.roles
        if role.name in last and counts[role.name] >= role.replicas
    )


def _handle_faults(executor: PolicyExecutor) -> None:
    """Machines' faults first, since programs fail when their peers vanish."""
    executor.handle(
        events.disruptions(executor.state, executor.pods, executor.recovery, executor.now)
    )
    if not time_limit.is_leaving_on_signal(executor.state, executor.policy, executor.pods):
        executor.handle(
            events.failures(executor.state, executor.policy, executor.pods, executor.now)
        )
    executor.state = timers.cancel_for_running(executor.state, executor.pods)
    executor.handle(events.delays(executor.state, executor.policy, executor.pods))
    executor.fire_timers()


def _check_partitions(executor: PolicyExecutor) -> None:
    policy, pods, now = executor.policy, executor.pods, executor.now
    executor.state = partitions.observe(executor.state, policy, pods, now)
    executor.handle(partitions.over_limits(executor.state, policy, pods, now))


def _count_crashes(executor: PolicyExecutor) -> None:
    state, limit = executor.state, executor.policy.crash_limit
    if limit is None:
        return
    pods = events.present(state, executor.pods)
    crashes = events.crashes(pods)
    ignored = crashes if state.disrupted_in else min(state.ignored_restarts, crashes)
    executor.state = replace(state, ignored_restarts=ignored)
    if crashes > ignored and state.retries + crashes - ignored >= limit:
        worst = events.worst_crash(pods)
        spent = replace(
            worst.fault, kind=FaultKind.PROGRAM, text=f"{worst.fault.text}; it has no retries left"
        )
        executor.act(Action.FAIL, [replace(worst, fault=spent)])


def _end_crash_loop(executor: PolicyExecutor) -> None:
    executor.state = state = crash_loops.count_in_place(executor.state, executor.pods)
    if event := crash_loops.in_place(state, executor.policy, executor.pods, executor.recovery):
        executor.act(Action.FAIL, [event])


def _check_ending(executor: PolicyExecutor) -> None:
    _check_pods_ended(executor)
    state, policy = executor.state, executor.policy
    if state.ending or not time_limit.is_up(state, policy, executor.pods, executor.now):
        return
    requeue = Eviction(EvictionReason.REQUEUED)
    if policy.requeues:
        executor.state = replace(state, eviction_request=state.eviction_request or requeue)
    elif not (state.eviction_request and state.eviction_request.reason is requeue.reason):
        pods = executor.pods
        ended = transitions.end(state, Ending.FAILED, OUT_OF_TIME, policy, pods, Cause.TIMED_OUT)
        interrupted = _live(state.active & ended.to_delete, pods)
        executor.state = replace(ended, interrupted=interrupted, ended_at=executor.now)


def _check_pods_ended(executor: PolicyExecutor) -> None:
    state, policy = executor.state, executor.policy
    total = sum(role.replicas for role in policy.roles)
    lost = Counter[str]() if state.timers else unstartable(state, policy)
    for role in policy.roles:
        if lost[role.name] and role.replicas - lost[role.name] < role.minimum:
            executor.finish(Ending.FAILED, f"{role.name} waits for pods that have failed")
    if total and len(state.succeeded | state.failed) + lost.total() >= total and not state.timers:
        if all(met(threshold, state.succeeded) for threshold in policy.succeeds_finally_at):
            executor.finish(Ending.COMPLETED, "it succeeded")
        else:
            executor.finish(Ending.FAILED, f"only {len(state.succeeded)} of {total} pods succeeded")


def _check_manifest_errors(executor: PolicyExecutor) -> None:
    """Report what keeps a pod from starting at once, and evict the job if nobody fixes it."""
    state = executor.state
    stuck = [
        (pod, Event(None, replica, pod.fault))
        for replica, pod in events.present(state, executor.pods).items()
        if pod.fault and pod.fault.kind is FaultKind.MANIFEST
    ]
    if not stuck:
        executor.state = replace(state, message="") if state.phase is Phase.RUNNING else state
        return
    pod, event = min(stuck, key=lambda pair: pair[0].waits_since)
    executor.state = state = replace(state, message=f"{pod.name}: {event.fault.text}")
    overdue = executor.now >= pod.waits_since + executor.recovery.broken_manifest
    if overdue and not state.eviction_request:
        eviction = Eviction(EvictionReason.NOT_READY, detail=state.message)
        executor.state = replace(state, eviction_request=eviction)
        executor.remember([event], "gave back its nodes, and queued it again")


def _update_phase(state: JobState, policy: JobPolicy, pods: PodStates, now: float) -> JobState:
    """Forget deleted pods that are gone, note those that may never go, and set the phase."""
    counts = partitions.count_ready(pod_counts(state, pods), state, policy, pods)
    state = replace(state, to_delete=state.to_delete & pods.keys(), pod_counts=counts)
    leaving = [pods[replica] for replica in state.to_delete]
    on_lost_nodes = (pod.attempt for pod in leaving if pod.node_not_ready_since is not None)
    state = replace(state, left_pod_in=max((state.left_pod_in, *on_lost_nodes)))
    state = state if state.active else replace(state, fenced_in=state.left_pod_in)
    lingering = any(pod.live for pod in leaving)
    if state.unconfirmed_failure and (not lingering or now >= state.unconfirmed_failure.until):
        state = replace(state, unconfirmed_failure=None)
    if state.ending is not None:
        return _finalize(state, policy, pods, lingering, now)
    running = sum(role.running for role in state.pod_counts.values())
    if state.phase is Phase.RESTARTING and (state.to_delete or not state.active):
        return state
    minimum = sum(role.minimum for role in policy.roles if is_due(role, state))
    up = state.started and running + len(state.succeeded | state.failed) >= max(minimum, 1)
    whole = up and running == len(state.active) and now >= state.disrupted_until
    phase = Phase.RUNNING if up else Phase.PENDING
    return replace(state, phase=phase, disrupted_in=0 if whole else state.disrupted_in)


def _finalize(
    state: JobState, policy: JobPolicy, pods: PodStates, lingering: bool, now: float
) -> JobState:
    """A failure is final as soon as it is certain. Other endings wait for their pods."""
    is_certain = not (state.unconfirmed_failure or state.interrupted)
    is_final = is_certain and (state.ending is Ending.FAILED or not lingering)
    if state.phase is Phase.ENDING and is_final:
        state = replace(state, phase=Phase.ENDED)
    if state.phase is not Phase.ENDED:
        return state
    ended_at = state.ended_at or now
    if policy.linger and now >= ended_at + BRIEF_LINGER:
        live = {replica for replica in state.active if replica in pods and pods[replica].live}
        spared = _at_work(policy, pods) if now < ended_at + policy.linger else set()
        state = transitions.mark_for_deletion(state, live - spared)
    to_delete = frozenset(pods) if policy.cleanup is Cleanup.ALL else state.to_delete
    return replace(state, to_delete=to_delete, ended_at=ended_at)


def _at_work(policy: JobPolicy, pods: PodStates) -> set[ReplicaId]:
    """The pods that may yet have something to save."""
    servers = {role.name for role in policy.roles if role.serves}
    up = (r for r, pod in pods.items() if pod.ready and pod.node_not_ready_since is None)
    return {replica for replica in up if replica.role not in servers}


def pod_counts(state: JobState, pods: PodStates) -> dict[str, PodCounts]:
    counts: dict[str, Counter[str]] = {}
    for replica, pod in pods.items():
        if pod.live:
            leaving = pod.deleting or replica in state.to_delete
            role = counts.setdefault(replica.role, Counter())
            role["terminating" if leaving else pod.phase.name.lower()] += 1
            role["ready"] += pod.ready and not leaving
    return {role: PodCounts(**count) for role, count in counts.items()}
