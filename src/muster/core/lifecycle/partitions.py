"""Partitions that each have their own course: pods that take turns, failures, and a time limit.

All of this is for the roles that have a `PartitionPolicy`, and leaves the others alone.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from msgspec.structs import replace

from muster.core.lifecycle import events
from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import JobPolicy, PartitionPolicy, RolePolicy, Trigger
from muster.core.lifecycle.state import (
    Fault,
    FaultKind,
    JobState,
    PartitionId,
    PartitionState,
    PodCounts,
    PodStates,
    ReplicaId,
    ReplicaIds,
    UnconfirmedFailure,
)
from muster.core.model.causes import Cause

FRESH = PartitionState()
_OUT_OF_TIME = Fault(FaultKind.NOBODY, "it ran past its time limit", cause=Cause.TIMED_OUT)


def partition_of(role: RolePolicy, replica: ReplicaId) -> PartitionId:
    return PartitionId(role.name, replica.rank // (role.partition or 1))


def tally(role: RolePolicy, replicas: Iterable[ReplicaId]) -> Counter[PartitionId]:
    """How many of these replicas are in each of the role's partitions."""
    return Counter(partition_of(role, each) for each in replicas if each.role == role.name)


def needs(role: RolePolicy, done: ReplicaIds) -> int:
    """The most pods that the role will have at a time from now on."""
    size = role.partition or 1
    at_once = role.each_partition.at_once if role.each_partition else size
    spare = (at_once - min(at_once, size - ended) for ended in tally(role, done).values())
    return max(role.at_once - sum(spare), 0)


def in_turn(role: RolePolicy, absent: list[ReplicaId], active: ReplicaIds) -> list[ReplicaId]:
    """Those of the absent replicas for which their partitions have room."""
    if role.each_partition is None:
        return absent
    taken, replicas = tally(role, active), []
    for replica in absent:
        if taken[key := partition_of(role, replica)] < role.each_partition.at_once:
            taken[key] += 1
            replicas.append(replica)
    return replicas


def skip_needless(state: JobState, policy: JobPolicy, pods: PodStates) -> JobState:
    """Where pods share their work and one has succeeded, a replica with no pod has succeeded."""
    for role, each in _partitioned(policy):
        if each.shares_work and (drained := tally(role, state.succeeded)):
            replicas = (ReplicaId(role.name, rank) for rank in range(role.replicas))
            needless = {r for r in replicas if partition_of(role, r) in drained and r not in pods}
            state = replace(state, succeeded=state.succeeded | (needless - state.active))
    return state


def count_ready(
    counts: dict[str, PodCounts], state: JobState, policy: JobPolicy, pods: PodStates
) -> dict[str, PodCounts]:
    for role, each in _partitioned(policy):
        ready = tally(role, (r for r in state.active if r in pods and pods[r].ready))
        up, active = ready + tally(role, state.succeeded), tally(role, state.active)
        if role.name in counts:
            whole = sum(up[key] >= each.at_once for key in active)
            counts = counts | {role.name: replace(counts[role.name], ready_partitions=whole)}
    return counts


def observe(state: JobState, policy: JobPolicy, pods: PodStates, now: float) -> JobState:
    """Start the clocks, and excuse the restarts in place of pods that are missing a peer."""
    changed = {}
    for key, each, own in _at_work(state, policy, pods):
        old, crashes = state.partitions.get(key, FRESH), _crashes(own)
        changed[key] = replace(
            old,
            started_at=None if each.time_limit is None else old.started_at or now,
            excused_crashes=crashes if state.disrupted_in else min(old.excused_crashes, crashes),
        )
    return _updated(state, changed)


def over_limits(state: JobState, policy: JobPolicy, pods: PodStates, now: float) -> Iterator[Event]:
    due = deadlines(state, policy)
    for key, each, own in _at_work(state, policy, pods):
        crashes = _crashes(own) - state.partitions.get(key, FRESH).excused_crashes
        if each.crash_limit and crashes >= each.crash_limit:
            yield replace(events.worst_crash(own), trigger=Trigger.PARTITION_FAILED)
        elif key in due and now >= due[key]:
            yield Event(Trigger.PARTITION_TIMED_OUT, min(own), _OUT_OF_TIME)


def deadlines(state: JobState, policy: JobPolicy) -> dict[PartitionId, float]:
    limits = {role.name: each.time_limit for role, each in _partitioned(policy)}
    return {
        key: partition.started_at + limit
        for key, partition in state.partitions.items()
        if partition.started_at is not None and (limit := limits.get(key.role)) is not None
    }


def count_failures(
    state: JobState, policy: JobPolicy, failed: list[ReplicaId], until: float, now: float
) -> JobState:
    """If a peer's machine stops answering by `until`, they were not the program's fault."""
    changed = {}
    for role, _ in _partitioned(policy):
        for key, count in tally(role, failed).items():
            old = state.partitions.get(key, FRESH)
            is_pending = old.unconfirmed and now < old.unconfirmed.until
            unconfirmed = old.unconfirmed if is_pending else UnconfirmedFailure(until, old.failures)
            changed[key] = replace(old, failures=old.failures + count, unconfirmed=unconfirmed)
    return _updated(state, changed)


def has_failed(state: JobState, role: RolePolicy, replica: ReplicaId) -> bool:
    limit = role.each_partition.failure_limit if role.each_partition else None
    failures = state.partitions.get(partition_of(role, replica), FRESH).failures
    return limit is not None and failures > limit


def excuse_failures(state: JobState, lost_at: float) -> JobState:
    """Take back the failures that the loss of a machine explains."""

    def excused(old: PartitionState) -> PartitionState:
        if old.unconfirmed is None or lost_at > old.unconfirmed.until:
            return old
        return replace(old, failures=old.unconfirmed.retries, unconfirmed=None)

    return _each(state, excused)


def restart(
    state: JobState, role: RolePolicy, replicas: Iterable[ReplicaId], is_retry: bool
) -> JobState:
    """The partitions of these replicas begin anew."""
    keys = tally(role, replicas) if role.each_partition else ()
    olds = {key: state.partitions.get(key, FRESH) for key in keys}
    news = {k: PartitionState(old.restarts + 1, old.retries + is_retry) for k, old in olds.items()}
    return _updated(state, news)


def reset(state: JobState) -> JobState:
    """Every partition begins anew, with the whole job."""
    return _each(state, lambda old: PartitionState(old.restarts, old.retries))


def stop_clocks(state: JobState) -> JobState:
    return _each(state, lambda old: replace(old, started_at=None))


def _partitioned(policy: JobPolicy) -> Iterator[tuple[RolePolicy, PartitionPolicy]]:
    return ((role, role.each_partition) for role in policy.roles if role.each_partition)


def _at_work(
    state: JobState, policy: JobPolicy, pods: PodStates
) -> Iterator[tuple[PartitionId, PartitionPolicy, PodStates]]:
    """Each partition that has pods which the job counts on, with those pods."""
    for role, each in _partitioned(policy):
        grouped: dict[PartitionId, list[ReplicaId]] = {}
        for replica in sorted(r for r in state.active if r.role == role.name and r in pods):
            grouped.setdefault(partition_of(role, replica), []).append(replica)
        yield from ((key, each, {r: pods[r] for r in own}) for key, own in grouped.items())


def _crashes(pods: PodStates) -> int:
    """Init containers count too, and only `restarts` has theirs."""
    return sum(max(pod.crashes, pod.restarts.count) for pod in pods.values())


def _each(state: JobState, change: Callable[[PartitionState], PartitionState]) -> JobState:
    return _updated(state, {key: change(old) for key, old in state.partitions.items()})


def _updated(state: JobState, changed: Mapping[PartitionId, PartitionState]) -> JobState:
    if not changed:
        return state
    merged = {**state.partitions, **changed}
    return replace(state, partitions={key: each for key, each in merged.items() if each != FRESH})
