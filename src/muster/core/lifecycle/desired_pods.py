"""What a stored job state asks for: which pods to create, and when to sync again."""

import math
from collections.abc import Container, Mapping

from muster.core.lifecycle import create_backoff, events, partitions, time_limit
from muster.core.lifecycle.policy import BRIEF_LINGER, JobPolicy, RecoveryConfig, RolePolicy
from muster.core.lifecycle.state import (
    Ending,
    FaultKind,
    JobState,
    Phase,
    PodStates,
    ReplicaId,
    ReplicaIds,
)
from muster.core.lifecycle.thresholds import is_due, met
from muster.core.model.gang import Counts


def needs(state: JobState, policy: JobPolicy) -> Counts:
    """The pods that have yet to end, less those that will take the place of others."""
    done = state.succeeded | state.failed
    return {
        role.name: partitions.needs(role, done)
        if role.each_partition
        else max(role.replicas - state.count(done, role.name), 0)
        for role in policy.roles
    }


def is_ready(state: JobState, policy: JobPolicy) -> bool:
    """Pods that wait for others to get somewhere first do not count against it."""
    ready = sum(counts.ready for counts in state.pod_counts.values())
    enough = min(policy.minimum - len(state.succeeded | state.failed), len(state.active))
    scaled_to_zero = not any(role.replicas for role in policy.roles)
    return state.started and (scaled_to_zero or ready >= max(enough, 1))


def missing(
    state: JobState,
    policy: JobPolicy,
    pods: PodStates,
    charged: Counts,
    now: float,
    planned: Mapping[str, Container[int]] | None = None,
) -> list[ReplicaId]:
    """The replicas to create pods for. None while an old pod remains: attempts never overlap.

    Of a role that is in `planned`, only those ranks may start.
    """
    if not state.started or state.ending or state.eviction_request:
        return []
    if state.to_delete or now < state.not_before:
        return []
    created = state.created
    ready = {replica for replica in state.active if replica in pods and pods[replica].ready}
    up = state.succeeded | ready
    replicas = []
    for role in policy.roles:
        if _may_begin(role, up) and is_due(role, state):
            wanted = (ReplicaId(role.name, rank) for rank in range(role.replicas))
            absent = [replica for replica in wanted if replica not in created]
            if planned and role.name in planned:
                absent = [replica for replica in absent if replica.rank in planned[role.name]]
            absent = partitions.in_turn(role, absent, state.active)
            room = charged.get(role.name, 0) - state.count(state.active, role.name)
            replicas += absent[: max(room, 0)]
    return replicas


def over_admission(pods: PodStates, charged: Counts) -> list[ReplicaId]:
    """The pods that a smaller admission has no room for. Those without a node go first."""
    staying = [replica for replica, pod in pods.items() if pod.live and not pod.deleting]
    staying.sort(key=lambda r: (pods[r].misplaced, not pods[r].node, r.rank))
    return [
        replica
        for role, count in charged.items()
        for replica in [r for r in staying if r.role == role][count:]
    ]


def awaited(state: JobState) -> ReplicaIds:
    """The pods that must not vanish yet, because the job state has not recorded their end."""
    return state.interrupted if state.ending else state.active | state.interrupted


def _may_begin(role: RolePolicy, up: frozenset[ReplicaId]) -> bool:
    return not role.after or (any if role.after_any else all)(met(each, up) for each in role.after)


def expires_at(state: JobState, policy: JobPolicy) -> float:
    """When the job itself is to be deleted."""
    if state.phase is not Phase.ENDED or state.ended_at is None or policy.keep_for is None:
        return math.inf
    return math.inf if state.ending is Ending.ABORTED else state.ended_at + policy.keep_for


def due_at(
    state: JobState, policy: JobPolicy, pods: PodStates, recovery: RecoveryConfig, now: float
) -> float:
    """The next moment at which time alone changes something."""
    moments = [expires_at(state, policy), state.not_before, *(timer.due for timer in state.timers)]
    if state.ended_at is not None and state.active:
        moments += (state.ended_at + BRIEF_LINGER, state.ended_at + policy.linger)
    if state.ended_at is not None and state.interrupted:
        moments.append(state.ended_at + time_limit.REPORTED_WITHIN)
    if backoff := create_backoff.current(state):
        moments.append(backoff.until)
    if state.disrupted_in:
        moments.append(state.disrupted_until)
    if state.unconfirmed_failure:
        moments.append(state.unconfirmed_failure.until)
    if state.started_at is not None and policy.time_limit is not None and state.ending is None:
        moments.append(state.started_at + policy.time_limit)
    moments += partitions.deadlines(state, policy).values()
    moments.append(events.awaits_peers_until(events.present(state, pods), now))
    for pod in pods.values():
        if pod.fault and pod.fault.kind is FaultKind.MANIFEST:
            moments.append(pod.waits_since + recovery.broken_manifest)
        if pod.node_not_ready_since is not None:
            moments.append(pod.node_not_ready_since + recovery.lost_node)
    return min((moment for moment in moments if moment > now), default=math.inf)
