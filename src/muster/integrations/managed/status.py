"""Storing a `JobState` as `status.muster`, on a managed job of any kind.

The field names here are stored in clusters and cannot change, so some differ from `JobState`'s.
"""

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from msgspec import field
from msgspec.structs import astuple

from muster.api.k8s.index_ranges import read_spans, write_spans
from muster.api.k8s.meta import Model, moment, seconds
from muster.api.kueue.evictions import CONDITION_REASONS, EVICTION_REASONS
from muster.api.schema.crd import schema
from muster.core.lifecycle import state
from muster.core.lifecycle.policy import MOST_PODS, Action
from muster.core.lifecycle.state import (
    Ending,
    Fault,
    FaultKind,
    JobState,
    Phase,
    ReplicaId,
    ReplicaIds,
)
from muster.core.model.admission import Eviction, EvictionReason
from muster.core.model.causes import Cause

# By role, the ranks in the form `0-3,7`.
Ranks = dict[str, Annotated[str, schema(pattern=r"^[0-9]{1,9}([-,][0-9]{1,9})*$")]]
_MOST_REPLICAS = 16 * MOST_PODS  # read from all the lists and timers of one job together
_FaultKind = Literal["Machine", "Program", "Manifest", "Nobody"]
_ACTIONS = {action: action.name.title().replace("_", "") for action in Action}


class Incident(Model):
    time: datetime
    blame: _FaultKind  # the fault's kind
    cause: str
    action: str
    pod: str = ""
    node: str = ""
    exit_code: int | None = None
    of_node: bool = False
    role: str = ""
    rank: int = 0
    attempt: int = 0
    attempt_cause: Cause | None = None
    container: str = ""
    run: int = 0


class Timer(Model):
    due: datetime
    seats: Ranks  # `replicas`
    action: str
    blame: _FaultKind  # the fault's kind
    cause: str
    until_running: bool = False


class UnconfirmedFailure(Model):
    until: datetime
    retries: int


class CreateBackoff(Model):
    roles: tuple[str, ...]
    until: datetime
    pause_seconds: int
    over: bool = False


class EvictionRequest(Model):
    reason: str
    message: str


class PodCounts(Model):
    pending: int = 0
    running: int = 0
    ready: int = 0
    terminating: int = 0
    ready_partitions: int = 0


class Partition(Model):
    role: str
    number: int
    restarts: int = 0
    retries: int = 0
    failures: int = 0
    unconfirmed: UnconfirmedFailure | None = None
    excused_crashes: int = 0
    started_at: datetime | None = None


class MusterStatus(Model):
    phase: Literal["", "Pending", "Running", "Restarting", "Ending", "Ended"] = ""
    ending: Literal["Completed", "Failed", "Terminated", "Aborted"] | None = None
    message: str = ""
    started: bool = False
    attempt: int = 0
    retries: int = 0
    disruptions: int = 0
    taken: Ranks = field(default_factory=dict)  # `active`
    succeeded: Ranks = field(default_factory=dict)
    failed: Ranks = field(default_factory=dict)
    doomed: Ranks = field(default_factory=dict)  # `to_delete`
    broken_in: int = 0  # `disrupted_in`
    pardoned: int = 0  # `ignored_restarts`
    outlasted: int = 0  # `past_disruptions`
    strayed_in: int = 0  # `left_pod_in`
    fenced_in: int = 0
    shape: str = ""
    doubt: UnconfirmedFailure | None = None  # `unconfirmed_failure`
    refund: UnconfirmedFailure | None = None  # `unconfirmed_retry`
    timers: tuple[Timer, ...] = ()
    not_before: datetime | None = None
    stall: CreateBackoff | None = None  # `create_backoff`
    setback: EvictionRequest | None = None  # `eviction_request`
    fixtures: str = ""  # `dependents`
    last_order: str = ""  # `last_command`
    started_at: datetime | None = None
    ended_at: datetime | None = None
    history: tuple[Incident, ...] = ()
    pods: dict[str, PodCounts] = field(default_factory=dict)
    interrupted: Ranks = field(default_factory=dict)
    disrupted_until: datetime | None = None
    skips_wait: bool = False
    attempt_is_unused: bool = False
    claimed_gpus: dict[str, int] = field(default_factory=dict)
    cause: Cause | None = None
    excused_restarts: int = 0
    quick_retries: int = 0
    quick_retry_in: int = 0
    reshaped_at: datetime | None = None
    partitions: tuple[Partition, ...] = ()
    restarts: int = 0
    rule: str = ""


def read_state(stored: MusterStatus) -> JobState:
    actions = {name: action for action, name in _ACTIONS.items()}
    budget = iter(range(_MOST_REPLICAS))
    return JobState(
        Phase(stored.phase or "Pending"),
        Ending(stored.ending) if stored.ending else None,
        stored.message,
        stored.started,
        stored.attempt,
        stored.retries,
        stored.disruptions,
        _read_ranks(stored.taken, budget),
        _read_ranks(stored.succeeded, budget),
        _read_ranks(stored.failed, budget),
        _read_ranks(stored.doomed, budget),
        interrupted=_read_ranks(stored.interrupted, budget),
        disrupted_in=stored.broken_in,
        disrupted_until=seconds(stored.disrupted_until),
        skips_wait=stored.skips_wait,
        attempt_is_unused=stored.attempt_is_unused,
        claimed_gpus=stored.claimed_gpus,
        cause=stored.cause,
        excused_restarts=stored.excused_restarts,
        quick_retries=stored.quick_retries,
        quick_retry_in=stored.quick_retry_in,
        ignored_restarts=stored.pardoned,
        past_disruptions=stored.outlasted,
        left_pod_in=stored.strayed_in,
        fenced_in=stored.fenced_in,
        shape=stored.shape,
        unconfirmed_failure=_read_unconfirmed(stored.doubt),
        unconfirmed_retry=_read_unconfirmed(stored.refund),
        timers=tuple(
            state.Timer(
                seconds(each.due),
                _read_ranks(each.seats, budget),
                actions.get(each.action, Action.NOTHING),
                Fault(FaultKind(each.blame), each.cause),
                each.until_running,
            )
            for each in stored.timers
        ),
        not_before=seconds(stored.not_before),
        create_backoff=_read_backoff(stored.stall),
        eviction_request=_read_eviction(stored.setback),
        dependents=stored.fixtures,
        last_command=stored.last_order,
        started_at=seconds(stored.started_at) or None,
        reshaped_at=seconds(stored.reshaped_at) or None,
        ended_at=seconds(stored.ended_at) or None,
        history=tuple(map(_read_incident, stored.history)),
        pod_counts={role: state.PodCounts(*astuple(each)) for role, each in stored.pods.items()},
        partitions={
            state.PartitionId(each.role, each.number): _read_partition(each)
            for each in stored.partitions
        },
        restarts=stored.restarts,
        rule=stored.rule,
    )


def store_state(state: JobState) -> MusterStatus:
    return MusterStatus(
        state.phase.value,
        state.ending.value if state.ending else None,
        state.message,
        state.started,
        state.attempt,
        state.retries,
        state.disruptions,
        _store_ranks(state.active),
        _store_ranks(state.succeeded),
        _store_ranks(state.failed),
        _store_ranks(state.to_delete),
        interrupted=_store_ranks(state.interrupted),
        broken_in=state.disrupted_in,
        disrupted_until=_exactly(state.disrupted_until),
        skips_wait=state.skips_wait,
        attempt_is_unused=state.attempt_is_unused,
        claimed_gpus=dict(state.claimed_gpus),
        cause=state.cause,
        excused_restarts=state.excused_restarts,
        quick_retries=state.quick_retries,
        quick_retry_in=state.quick_retry_in,
        pardoned=state.ignored_restarts,
        outlasted=state.past_disruptions,
        strayed_in=state.left_pod_in,
        fenced_in=state.fenced_in,
        shape=state.shape,
        doubt=_store_unconfirmed(state.unconfirmed_failure),
        refund=_store_unconfirmed(state.unconfirmed_retry),
        timers=tuple(
            Timer(
                moment(each.due, exact=True),
                _store_ranks(each.replicas),
                _ACTIONS[each.action],
                each.fault.kind.value,
                each.fault.text,
                each.until_running,
            )
            for each in state.timers
        ),
        not_before=_exactly(state.not_before),
        stall=_store_backoff(state.create_backoff),
        setback=_store_eviction(state.eviction_request),
        fixtures=state.dependents,
        last_order=state.last_command,
        started_at=_exactly(state.started_at),
        reshaped_at=_exactly(state.reshaped_at),
        ended_at=_exactly(state.ended_at),
        history=tuple(map(_store_incident, state.history)),
        pods={role: PodCounts(*astuple(each)) for role, each in state.pod_counts.items()},
        partitions=tuple(
            _store_partition(key, state.partitions[key]) for key in sorted(state.partitions)
        ),
        restarts=state.restarts,
        rule=state.rule,
    )


def _read_partition(stored: Partition) -> state.PartitionState:
    return state.PartitionState(
        stored.restarts,
        stored.retries,
        stored.failures,
        _read_unconfirmed(stored.unconfirmed),
        stored.excused_crashes,
        seconds(stored.started_at) or None,
    )


def _store_partition(key: state.PartitionId, partition: state.PartitionState) -> Partition:
    return Partition(
        *key,
        partition.restarts,
        partition.retries,
        partition.failures,
        _store_unconfirmed(partition.unconfirmed),
        partition.excused_crashes,
        _exactly(partition.started_at),
    )


def _read_incident(stored: Incident) -> state.Incident:
    return state.Incident(
        seconds(stored.time),
        stored.pod,
        stored.node,
        FaultKind(stored.blame),
        stored.cause,
        stored.action,
        stored.exit_code,
        stored.of_node,
        stored.role,
        stored.rank,
        stored.attempt,
        stored.attempt_cause,
        stored.container,
        stored.run,
    )


def _store_incident(incident: state.Incident) -> Incident:
    return Incident(
        moment(incident.at),
        incident.fault_kind.value,
        incident.cause,
        incident.action,
        incident.pod,
        incident.node,
        incident.exit_code,
        incident.of_node,
        incident.role,
        incident.rank,
        incident.attempt,
        incident.attempt_cause,
        incident.container,
        incident.run,
    )


def _read_eviction(stored: EvictionRequest | None) -> Eviction | None:
    if stored is None:
        return None
    reason = EVICTION_REASONS.get(stored.reason, EvictionReason.OTHER)
    return Eviction(reason, detail=stored.message)


def _store_eviction(eviction: Eviction | None) -> EvictionRequest | None:
    if eviction is None:
        return None
    return EvictionRequest(CONDITION_REASONS[eviction.reason], eviction.detail)


def _read_unconfirmed(stored: UnconfirmedFailure | None) -> state.UnconfirmedFailure | None:
    if stored is None:
        return None
    return state.UnconfirmedFailure(seconds(stored.until), stored.retries)


def _store_unconfirmed(failure: state.UnconfirmedFailure | None) -> UnconfirmedFailure | None:
    if failure is None:
        return None
    return UnconfirmedFailure(moment(failure.until, exact=True), failure.retries)


def _read_backoff(stored: CreateBackoff | None) -> state.CreateBackoff | None:
    if stored is None:
        return None
    roles = frozenset(stored.roles)
    return state.CreateBackoff(roles, seconds(stored.until), stored.pause_seconds, stored.over)


def _store_backoff(backoff: state.CreateBackoff | None) -> CreateBackoff | None:
    if backoff is None:
        return None
    roles = tuple(sorted(backoff.roles))
    return CreateBackoff(roles, moment(backoff.until, exact=True), backoff.pause, backoff.over)


def _exactly(when: float | None) -> datetime | None:
    return moment(when, exact=True) if when else None


def _read_ranks(ranks: Ranks, budget: Iterator[int]) -> ReplicaIds:
    """Each replica uses up one item of `budget`, since a short range can stand for billions."""
    spans = ((role, span) for role, text in ranks.items() for span in read_spans(text))
    replicas = (ReplicaId(role, rank) for role, span in spans for rank in span[:MOST_PODS])
    return frozenset(replica for replica, _ in zip(replicas, budget, strict=False))


def _store_ranks(replicas: ReplicaIds) -> Ranks:
    by_role = itertools.groupby(sorted(replicas), lambda replica: replica.role)
    return {role: write_spans(replica.rank for replica in ours) for role, ours in by_role}
