"""How a job's life is stored, as `status.muster` on a job of any kind whose pods muster makes."""

import itertools
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from msgspec import field

from muster.api.k8s.index_ranges import read_spans
from muster.api.k8s.meta import Model, moment, seconds
from muster.api.kueue.evictions import CAUSES, SPELLINGS
from muster.api.schema.crd import schema
from muster.core.lifecycle import state
from muster.core.lifecycle.policy import MOST_PODS, Action
from muster.core.lifecycle.state import Blame, Ending, Life, Phase, Seat, Seats, Trouble
from muster.core.model.admission import Eviction, EvictionReason

# By role, the ranks in the form `0-3,7`.
Ranks = dict[str, Annotated[str, schema(pattern=r"^[0-9]{1,9}([-,][0-9]{1,9})*$")]]
_MOST_SEATS = 16 * MOST_PODS  # in all its lists and timers together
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


class Doubt(Model):
    until: datetime
    retries: int


class Stall(Model):
    roles: tuple[str, ...]
    until: datetime
    pause_seconds: int
    over: bool = False


class Setback(Model):
    reason: str
    message: str


class Tally(Model):
    pending: int = 0
    running: int = 0
    ready: int = 0
    terminating: int = 0


class StoredLife(Model):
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
    doubt: Doubt | None = None
    refund: Doubt | None = None
    timers: tuple[Timer, ...] = ()
    not_before: datetime | None = None
    stall: Stall | None = None
    setback: Setback | None = None
    fixtures: str = ""
    last_order: str = ""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    history: tuple[Incident, ...] = ()
    pods: dict[str, Tally] = field(default_factory=dict)
    interrupted: Ranks = field(default_factory=dict)


def read_life(stored: StoredLife) -> Life:
    actions = {name: action for action, name in _ACTIONS.items()}
    allowance = iter(range(_MOST_SEATS))
    return Life(
        Phase(stored.phase or "Pending"),
        Ending(stored.ending) if stored.ending else None,
        stored.message,
        stored.started,
        stored.attempt,
        stored.retries,
        stored.disruptions,
        _seats(stored.taken, allowance),
        _seats(stored.succeeded, allowance),
        _seats(stored.failed, allowance),
        _seats(stored.doomed, allowance),
        interrupted=_seats(stored.interrupted, allowance),
        broken_in=stored.broken_in,
        pardoned=stored.pardoned,
        outlasted=stored.outlasted,
        strayed_in=stored.strayed_in,
        fenced_in=stored.fenced_in,
        shape=stored.shape,
        doubt=_read_doubt(stored.doubt),
        refund=_read_doubt(stored.refund),
        timers=tuple(
            state.Timer(
                seconds(each.due),
                _seats(each.seats, allowance),
                actions.get(each.action, Action.NOTHING),
                Trouble(Blame(each.blame), each.cause),
                each.until_running,
            )
            for each in stored.timers
        ),
        not_before=seconds(stored.not_before),
        stall=_read_stall(stored.stall),
        setback=_read_setback(stored.setback),
        fixtures=stored.fixtures,
        last_order=stored.last_order,
        started_at=seconds(stored.started_at) or None,
        ended_at=seconds(stored.ended_at) or None,
        history=tuple(
            state.Incident(
                seconds(i.time),
                i.pod,
                i.node,
                Blame(i.blame),
                i.cause,
                i.action,
                i.exit_code,
                i.of_node,
                i.role,
            )
            for i in stored.history
        ),
        tallies={
            role: state.Tally(each.pending, each.running, each.ready, each.terminating)
            for role, each in stored.pods.items()
        },
    )


def store_life(life: Life) -> StoredLife:
    eviction_request = life.setback
    return StoredLife(
        life.phase.value,
        life.ending.value if life.ending else None,
        life.message,
        life.started,
        life.attempt,
        life.retries,
        life.disruptions,
        _ranks(life.taken),
        _ranks(life.succeeded),
        _ranks(life.failed),
        _ranks(life.doomed),
        interrupted=_ranks(life.interrupted),
        broken_in=life.broken_in,
        pardoned=life.pardoned,
        outlasted=life.outlasted,
        strayed_in=life.strayed_in,
        fenced_in=life.fenced_in,
        shape=life.shape,
        doubt=_store_doubt(life.doubt),
        refund=_store_doubt(life.refund),
        timers=tuple(
            Timer(
                moment(each.due, exact=True),
                _ranks(each.seats),
                _ACTIONS[each.action],
                each.trouble.blame.value,
                each.trouble.text,
                each.until_running,
            )
            for each in life.timers
        ),
        not_before=_exactly(life.not_before),
        stall=_store_stall(life.stall),
        setback=Setback(SPELLINGS[eviction_request.reason], eviction_request.detail)
        if eviction_request
        else None,
        fixtures=life.fixtures,
        last_order=life.last_order,
        started_at=_exactly(life.started_at),
        ended_at=_exactly(life.ended_at),
        history=tuple(
            Incident(
                moment(i.at),
                i.blame.value,
                i.cause,
                i.action,
                i.pod,
                i.node,
                i.exit_code,
                i.of_node,
                i.role,
            )
            for i in life.history
        ),
        pods={
            role: Tally(each.pending, each.running, each.ready, each.terminating)
            for role, each in life.tallies.items()
        },
    )


def _read_setback(eviction_request: Setback | None) -> Eviction | None:
    if eviction_request is None:
        return None
    return Eviction(
        CAUSES.get(eviction_request.reason, EvictionReason.OTHER), detail=eviction_request.message
    )


def _read_doubt(doubt: Doubt | None) -> state.Doubt | None:
    return state.Doubt(seconds(doubt.until), doubt.retries) if doubt else None


def _store_doubt(doubt: state.Doubt | None) -> Doubt | None:
    return Doubt(moment(doubt.until, exact=True), doubt.retries) if doubt else None


def _read_stall(stall: Stall | None) -> state.Stall | None:
    if stall is None:
        return None
    return state.Stall(
        frozenset(stall.roles), seconds(stall.until), stall.pause_seconds, stall.over
    )


def _store_stall(stall: state.Stall | None) -> Stall | None:
    if stall is None:
        return None
    roles = tuple(sorted(stall.roles))
    return Stall(roles, moment(stall.until, exact=True), stall.pause, stall.over)


def _exactly(when: float | None) -> datetime | None:
    return moment(when, exact=True) if when else None


def _seats(ranks: Ranks, allowance: Iterator[int]) -> Seats:
    """Each uses up one of `allowance`, since a few characters can stand for any number."""
    spans = ((role, span) for role, text in ranks.items() for span in read_spans(text))
    seats = (Seat(role, rank) for role, span in spans for rank in span[:MOST_PODS])
    return frozenset(seat for seat, _ in zip(seats, allowance, strict=False))


def _ranks(seats: Seats) -> Ranks:
    spans: dict[str, list[str]] = {}
    runs = itertools.groupby(enumerate(sorted(seats)), lambda n: (n[1].role, n[1].rank - n[0]))
    for (role, _), run in runs:
        first, *rest = (seat.rank for _, seat in run)
        spans.setdefault(role, []).append(f"{first}-{rest[-1]}" if rest else str(first))
    return {role: ",".join(parts) for role, parts in spans.items()}
