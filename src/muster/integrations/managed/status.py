"""How a job's life is stored, as `status.muster` on a job of any kind whose pods muster makes."""

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from msgspec import field

from muster.api.k8s.index_ranges import read_spans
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

# By role, the ranks in the form `0-3,7`.
Ranks = dict[str, Annotated[str, schema(pattern=r"^[0-9]{1,9}([-,][0-9]{1,9})*$")]]
_MOST_REPLICAS = 16 * MOST_PODS  # in all its lists and timers together
_Blame = Literal["Machine", "Program", "Manifest", "Nobody"]
_ACTIONS = {action: action.name.title().replace("_", "") for action in Action}


class Incident(Model):
    time: datetime
    blame: _Blame
    cause: str
    action: str
    pod: str = ""
    node: str = ""
    exit_code: int | None = None
    of_node: bool = False
    role: str = ""


class Timer(Model):
    due: datetime
    seats: Ranks
    action: str
    blame: _Blame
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


class MusterStatus(Model):
    phase: Literal["", "Pending", "Running", "Restarting", "Ending", "Ended"] = ""
    ending: Literal["Completed", "Failed", "Terminated", "Aborted"] | None = None
    message: str = ""
    started: bool = False
    attempt: int = 0
    retries: int = 0
    disruptions: int = 0
    taken: Ranks = field(default_factory=dict)
    succeeded: Ranks = field(default_factory=dict)
    failed: Ranks = field(default_factory=dict)
    doomed: Ranks = field(default_factory=dict)
    broken_in: int = 0
    pardoned: int = 0
    outlasted: int = 0
    strayed_in: int = 0
    fenced_in: int = 0
    shape: str = ""
    doubt: UnconfirmedFailure | None = None
    refund: UnconfirmedFailure | None = None
    timers: tuple[Timer, ...] = ()
    not_before: datetime | None = None
    stall: CreateBackoff | None = None
    setback: EvictionRequest | None = None
    fixtures: str = ""
    last_order: str = ""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    history: tuple[Incident, ...] = ()
    pods: dict[str, PodCounts] = field(default_factory=dict)
    interrupted: Ranks = field(default_factory=dict)


def read_state(stored: MusterStatus) -> JobState:
    actions = {name: action for action, name in _ACTIONS.items()}
    allowance = iter(range(_MOST_REPLICAS))
    return JobState(
        Phase(stored.phase or "Pending"),
        Ending(stored.ending) if stored.ending else None,
        stored.message,
        stored.started,
        stored.attempt,
        stored.retries,
        stored.disruptions,
        _replicas(stored.taken, allowance),
        _replicas(stored.succeeded, allowance),
        _replicas(stored.failed, allowance),
        _replicas(stored.doomed, allowance),
        interrupted=_replicas(stored.interrupted, allowance),
        disrupted_in=stored.broken_in,
        ignored_restarts=stored.pardoned,
        past_disruptions=stored.outlasted,
        left_pod_in=stored.strayed_in,
        fenced_in=stored.fenced_in,
        shape=stored.shape,
        unconfirmed_failure=_read_doubt(stored.doubt),
        unconfirmed_retry=_read_doubt(stored.refund),
        timers=tuple(
            state.Timer(
                seconds(each.due),
                _replicas(each.seats, allowance),
                actions.get(each.action, Action.NOTHING),
                Fault(FaultKind(each.blame), each.cause),
                each.until_running,
            )
            for each in stored.timers
        ),
        not_before=seconds(stored.not_before),
        create_backoff=_read_stall(stored.stall),
        eviction_request=_read_setback(stored.setback),
        dependents=stored.fixtures,
        last_command=stored.last_order,
        started_at=seconds(stored.started_at) or None,
        ended_at=seconds(stored.ended_at) or None,
        history=tuple(
            state.Incident(
                seconds(i.time),
                i.pod,
                i.node,
                FaultKind(i.blame),
                i.cause,
                i.action,
                i.exit_code,
                i.of_node,
                i.role,
            )
            for i in stored.history
        ),
        pod_counts={
            role: state.PodCounts(each.pending, each.running, each.ready, each.terminating)
            for role, each in stored.pods.items()
        },
    )


def store_state(state: JobState) -> MusterStatus:
    eviction_request = state.eviction_request
    return MusterStatus(
        state.phase.value,
        state.ending.value if state.ending else None,
        state.message,
        state.started,
        state.attempt,
        state.retries,
        state.disruptions,
        _ranks(state.active),
        _ranks(state.succeeded),
        _ranks(state.failed),
        _ranks(state.to_delete),
        interrupted=_ranks(state.interrupted),
        broken_in=state.disrupted_in,
        pardoned=state.ignored_restarts,
        outlasted=state.past_disruptions,
        strayed_in=state.left_pod_in,
        fenced_in=state.fenced_in,
        shape=state.shape,
        doubt=_store_doubt(state.unconfirmed_failure),
        refund=_store_doubt(state.unconfirmed_retry),
        timers=tuple(
            Timer(
                moment(each.due, exact=True),
                _ranks(each.replicas),
                _ACTIONS[each.action],
                each.fault.kind.value,
                each.fault.text,
                each.until_running,
            )
            for each in state.timers
        ),
        not_before=_exactly(state.not_before),
        stall=_store_stall(state.create_backoff),
        setback=EvictionRequest(CONDITION_REASONS[eviction_request.reason], eviction_request.detail)
        if eviction_request
        else None,
        fixtures=state.dependents,
        last_order=state.last_command,
        started_at=_exactly(state.started_at),
        ended_at=_exactly(state.ended_at),
        history=tuple(
            Incident(
                moment(i.at),
                i.fault_kind.value,
                i.cause,
                i.action,
                i.pod,
                i.node,
                i.exit_code,
                i.of_node,
                i.role,
            )
            for i in state.history
        ),
        pods={
            role: PodCounts(each.pending, each.running, each.ready, each.terminating)
            for role, each in state.pod_counts.items()
        },
    )


def _read_setback(eviction_request: EvictionRequest | None) -> Eviction | None:
    if eviction_request is None:
        return None
    return Eviction(
        EVICTION_REASONS.get(eviction_request.reason, EvictionReason.OTHER),
        detail=eviction_request.message,
    )


def _read_doubt(doubt: UnconfirmedFailure | None) -> state.UnconfirmedFailure | None:
    return state.UnconfirmedFailure(seconds(doubt.until), doubt.retries) if doubt else None


def _store_doubt(doubt: state.UnconfirmedFailure | None) -> UnconfirmedFailure | None:
    return UnconfirmedFailure(moment(doubt.until, exact=True), doubt.retries) if doubt else None


def _read_stall(stall: CreateBackoff | None) -> state.CreateBackoff | None:
    if stall is None:
        return None
    return state.CreateBackoff(
        frozenset(stall.roles), seconds(stall.until), stall.pause_seconds, stall.over
    )


def _store_stall(backoff: state.CreateBackoff | None) -> CreateBackoff | None:
    if backoff is None:
        return None
    roles = tuple(sorted(backoff.roles))
    return CreateBackoff(roles, moment(backoff.until, exact=True), backoff.pause, backoff.over)


def _exactly(when: float | None) -> datetime | None:
    return moment(when, exact=True) if when else None


def _replicas(ranks: Ranks, allowance: Iterator[int]) -> ReplicaIds:
    """Each uses up one of `allowance`, since a few characters can stand for any number."""
    spans = ((role, span) for role, text in ranks.items() for span in read_spans(text))
    replicas = (ReplicaId(role, rank) for role, span in spans for rank in span[:MOST_PODS])
    return frozenset(replica for replica, _ in zip(replicas, allowance, strict=False))


def _ranks(replicas: ReplicaIds) -> Ranks:
    spans: dict[str, list[str]] = {}
    runs = itertools.groupby(enumerate(sorted(replicas)), lambda n: (n[1].role, n[1].rank - n[0]))
    for (role, _), run in runs:
        first, *rest = (replica.rank for _, replica in run)
        spans.setdefault(role, []).append(f"{first}-{rest[-1]}" if rest else str(first))
    return {role: ",".join(parts) for role, parts in spans.items()}
