"""Finding what has happened to a job's pods since its state was last stored."""

from collections.abc import Iterator

from msgspec import Struct

from muster.core.lifecycle.policy import (
    Action,
    JobPolicy,
    RecoveryConfig,
    RolePolicy,
    Rule,
    Trigger,
)
from muster.core.lifecycle.state import (
    Fault,
    FaultKind,
    JobState,
    PodPhase,
    PodState,
    PodStates,
    ReplicaId,
)
from muster.core.model import blame

# Seconds from the end of a pod that may only have lost a peer, in which that peer may still end.
PEERS_END_WITHIN = 3.0
_DELETED = Fault(FaultKind.MACHINE, "its pod was deleted")
_RESTARTED = Fault(FaultKind.PROGRAM, "its container was restarted")
_NO_RULE = Rule(Action.NOTHING)


class Event(Struct, frozen=True):
    trigger: Trigger | None  # None for a command or a timer, to which no rule applies
    replica: ReplicaId
    fault: Fault
    counted: bool = False  # it follows from a disruption that is already counted


def rule_for(event: Event, role: RolePolicy, policy: JobPolicy, pod: PodState | None) -> Rule:
    for rule in (*role.rules, *policy.rules):
        by_code = event.trigger is Trigger.FAILED and pod and _matches_exit(rule, pod)
        applies = event.trigger is not Trigger.PENDING or rule.delay
        if applies and (by_code or event.trigger in rule.triggers):
            return rule
    return _NO_RULE


def _matches_exit(rule: Rule, pod: PodState) -> bool:
    if rule.containers:
        return any(pod.exit_codes.get(name) in rule.exit_codes for name in rule.containers)
    return pod.exit_code in rule.exit_codes or (rule.killed_worker and pod.killed_worker)


def machine_fault(pod: PodState, wait: float, now: float) -> Fault | None:
    """The fault of the pod's machine, if any. A node that is not ready gets `wait` seconds."""
    if pod.fault and pod.fault.kind is FaultKind.MACHINE:
        return pod.fault
    if pod.live and pod.node_not_ready_since is not None and now >= pod.node_not_ready_since + wait:
        return Fault(FaultKind.MACHINE, f"node {pod.node} stopped answering", of_node=True)
    return None


def present(state: JobState, pods: PodStates) -> dict[ReplicaId, PodState]:
    """The pods that the job counts on."""
    return {replica: pods[replica] for replica in sorted(state.active) if replica in pods}


def disruptions(
    state: JobState, pods: PodStates, recovery: RecoveryConfig, now: float
) -> Iterator[Event]:
    # Once a peer has failed too, there is no point in waiting for a node to return.
    any_failed = any(pod.phase is PodPhase.FAILED for pod in present(state, pods).values())
    for replica in sorted(state.active):
        pod = pods.get(replica)
        fault = machine_fault(pod, 0 if any_failed else recovery.lost_node, now) if pod else None
        if fault or pod is None or pod.deleting:
            yield Event(Trigger.DISRUPTED, replica, fault or _DELETED)


def dead_peers(state: JobState, pods: PodStates, now: float) -> list[Event]:
    """Among the pods that muster is deleting, those whose machine had already failed."""
    faults = ((r, machine_fault(pods[r], 0, now)) for r in sorted(state.to_delete & pods.keys()))
    return [Event(Trigger.DISRUPTED, replica, fault) for replica, fault in faults if fault]


def failures(state: JobState, policy: JobPolicy, pods: PodStates, now: float) -> Iterator[Event]:
    """A pod that outlived a lost peer, and fails before that is back, is part of the disruption."""
    for event in _failures(present(state, pods), policy, now):
        if not state.disrupted_in or pods[event.replica].attempt > state.disrupted_in:
            yield event
        else:
            fault = Fault(FaultKind.MACHINE, f"{event.fault.text} while a peer was missing")
            yield Event(Trigger.DISRUPTED, event.replica, fault, counted=True)


def _failures(pods: PodStates, policy: JobPolicy, now: float) -> Iterator[Event]:
    for replica in _in_order_of_failure(pods, now):
        fault = pods[replica].fault or Fault(FaultKind.PROGRAM, "it failed")
        yield Event(Trigger.FAILED, replica, fault)
    crashed = {replica: pod for replica, pod in pods.items() if pod.crashes}
    for role in policy.roles:
        ours = {replica: pod for replica, pod in crashed.items() if replica.role == role.name}
        if role.crash_limit and crashes(ours) >= role.crash_limit:
            yield worst_crash(ours)


def _in_order_of_failure(pods: PodStates, now: float) -> list[ReplicaId]:
    """The failed pods, likeliest cause first. Empty while a likelier one may yet be reported."""
    failed = {replica: each for replica, each in pods.items() if each.phase is PodPhase.FAILED}
    first = blame.first_to_fail(failed, lambda replica: failed[replica].evidence)
    if first is None or now < awaits_peers_until(pods, now):
        return []
    unreported = (each.ended_at for each in pods.values() if each.live and each.exit_code)
    latest = failed[first].ended_at or 0.0
    latest += PEERS_END_WITHIN if blame.is_vague(failed[first].exit_code) else 0.0
    if any(end is not None and end <= latest for end in unreported):
        return []
    return sorted(failed, key=lambda replica: (replica != first, failed[replica].ended_at or 0.0))


def awaits_peers_until(pods: PodStates, now: float) -> float:
    """If the rank that failed first is still exiting, deleting it would hide that it failed."""
    phases = {pod.phase for pod in pods.values()}
    if PodPhase.RUNNING not in phases or PodPhase.SUCCEEDED in phases:
        return 0.0
    failed = [pod for pod in pods.values() if pod.phase is PodPhase.FAILED]
    if not all(blame.is_vague(pod.exit_code) for pod in failed):
        return 0.0
    ended_at = min((pod.ended_at or 0.0 for pod in failed), default=0.0)
    is_clock_ahead = ended_at > now + PEERS_END_WITHIN
    return ended_at + PEERS_END_WITHIN if ended_at and not is_clock_ahead else 0.0


def failure_came_first(pods: PodStates) -> bool:
    """Whether a pod is known to have failed before any of those that have just succeeded."""
    ended = (pod for pod in pods.values() if pod.phase in (PodPhase.FAILED, PodPhase.SUCCEEDED))
    first = min(ended, key=lambda pod: (pod.ended_at or 0.0, pod.version), default=None)
    return bool(first and first.ended_at and first.phase is PodPhase.FAILED)


def crashes(pods: PodStates) -> int:
    return sum(pod.crashes for pod in pods.values())


def worst_crash(pods: PodStates) -> Event:
    replica = max(pods, key=lambda replica: pods[replica].crashes)
    return Event(Trigger.CRASHED, replica, pods[replica].fault or _RESTARTED)


def delays(state: JobState, policy: JobPolicy, all_pods: PodStates) -> Iterator[Event]:
    """Events for pending pods. Only a role's oldest count, as their delay runs out first."""
    pods = present(state, all_pods)
    pending = {replica: pod for replica, pod in pods.items() if pod.phase is PodPhase.PENDING}
    oldest: dict[str, float] = {}
    for replica, pod in sorted(pending.items(), key=lambda pair: pair[1].created_at):
        if oldest.setdefault(replica.role, pod.created_at) == pod.created_at:
            yield Event(Trigger.PENDING, replica, Fault(FaultKind.NOBODY, "it stayed pending"))
    begun = len(pods) - len(pending) + len(state.succeeded)
    stuck = next((replica for replica, pod in pending.items() if pod.unschedulable), None)
    if stuck and 0 < begun < policy.minimum:
        yield Event(Trigger.SPLIT, stuck, Fault(FaultKind.NOBODY, "it cannot be scheduled"))
