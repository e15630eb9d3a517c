"""From a life and the pods as they are now, to the life that follows."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.gang import Cause, Eviction
from muster.core.life import events, moves
from muster.core.life.events import Event
from muster.core.life.reaction import Reaction
from muster.core.life.rules import Cleanup, Goal, Patience, Rules, Trigger
from muster.core.life.state import (
    Blame,
    Ending,
    Life,
    Members,
    Order,
    Phase,
    Seat,
    Stage,
    Tally,
    Trouble,
)


def advance(
    life: Life, rules: Rules, members: Members, order: Order | None, patience: Patience, now: float
) -> Life:
    turn = Reaction(_take_roll(life, rules, members), rules, members, patience, now)
    if order and order.uid != life.last_order:
        turn.obey(order)
    turn.reconsider()
    if turn.life.started:
        for step in (_take_successes, _take_faults, _judge, _watch_the_clock):
            if turn.life.ending is None:
                step(turn)
    return _settle(turn.life, rules, members, now)


def fail(life: Life, members: Members, message: str, now: float) -> Life:
    """For a job that cannot be run as written."""
    rules = Rules(())
    if life.ending is None:
        life = moves.end(life, Ending.FAILED, message, rules, members)
    return _settle(life, rules, members, now)


def met(goal: Goal, seats: Iterable[Seat]) -> bool:
    ours = (s for s in seats if goal.role in (None, s.role) and not (goal.first and s.rank))
    return sum(1 for _ in ours) >= goal.count


def _take_roll(life: Life, rules: Rules, members: Members) -> Life:
    """Take in the pods that were just made, and doom those that have no business being there."""
    replicas = {role.name: role.replicas for role in rules.roles}
    welcome = life.started and life.ending is None
    unknown = members.keys() - moves.everyone(life) - life.doomed
    if life.ending is not None:
        unknown = {
            seat for seat in unknown if members[seat].stage in (Stage.PENDING, Stage.RUNNING)
        }
    new = {seat for seat in unknown if welcome and members[seat].attempt == life.attempt}
    life = replace(life, taken=life.taken | new)
    surplus = {s for s in moves.everyone(life) if s.rank >= replicas.get(s.role, 0) and welcome}
    misplaced = {seat for seat in life.taken if seat in members and members[seat].misplaced}
    return moves.vacate(life, (unknown - new) | surplus | misplaced)


def _take_successes(turn: Reaction) -> None:
    """A pod that exits 0 because it was told to go has not succeeded."""
    life = turn.life
    done = {
        seat
        for seat in life.taken
        if (member := turn.members.get(seat))
        and member.stage is Stage.SUCCEEDED
        and not (member.deleting or events.machine_fault(member, 0, turn.now))
    }
    turn.life = life = replace(life, taken=life.taken - done, succeeded=life.succeeded | done)
    if any(met(goal, life.succeeded) for goal in turn.rules.succeeds_at):
        turn.conclude(Ending.COMPLETED, "it succeeded")
    for role in turn.rules.roles:
        last = max((seat for seat in done if seat.role == role.name), default=None)
        if last and life.count(life.succeeded, role.name) >= role.replicas:
            completed = Trouble(Blame.NOBODY, f"every pod of {role.name} succeeded")
            turn.react(Event(Trigger.ROLE_COMPLETED, last, completed))


def _take_faults(turn: Reaction) -> None:
    """Machines' faults first, since programs fail when their peers vanish."""
    for event in list(events.disruptions(turn.life, turn.members, turn.patience, turn.now)):
        turn.react(event)
    for event in list(events.failures(turn.life, turn.rules, turn.members)):
        turn.react(event)
    for event in list(events.delays(turn.life, turn.rules, turn.members)):
        turn.react(event)
    turn.ring_timers()


def _judge(turn: Reaction) -> None:
    life, rules = turn.life, turn.rules
    crashed = [
        turn.members[s] for s in sorted(life.taken) if s in turn.members and turn.members[s].crashes
    ]
    spent = life.retries + sum(member.crashes for member in crashed)
    if (
        rules.crashes_are_retries
        and crashed
        and rules.retry_limit is not None
        and spent >= rules.retry_limit
    ):
        cause = crashed[0].trouble.text if crashed[0].trouble else "its container was restarted"
        turn.conclude(Ending.FAILED, f"{crashed[0].name}: {cause}; it has no retries left")
    seats = sum(role.replicas for role in rules.roles)
    if seats and len(life.succeeded) + len(life.failed) >= seats and not life.timers:
        if all(met(goal, life.succeeded) for goal in rules.passes_with):
            turn.conclude(Ending.COMPLETED, "it succeeded")
        else:
            turn.conclude(Ending.FAILED, f"only {len(life.succeeded)} of {seats} pods succeeded")


def _watch_the_clock(turn: Reaction) -> None:
    life, limit = turn.life, turn.rules.time_limit
    if limit is not None and life.started_at is not None and turn.now >= life.started_at + limit:
        turn.conclude(Ending.FAILED, "it ran past its time limit")
        return
    for member in (turn.members[seat] for seat in sorted(life.taken) if seat in turn.members):
        if member.trouble and member.trouble.blame is Blame.MANIFEST:
            text = f"{member.name}: {member.trouble.text}"
            overdue = turn.now >= member.created_at + turn.patience.broken_manifest
            setback = life.setback or (Eviction(Cause.NOT_READY, detail=text) if overdue else None)
            turn.life = replace(life, message=text, setback=setback)
            return
    if life.phase is Phase.RUNNING:
        turn.life = replace(life, message="")


def _settle(life: Life, rules: Rules, members: Members, now: float) -> Life:
    """Forget the doomed pods that are gone, and name the phase."""
    life = replace(life, doomed=life.doomed & members.keys(), tallies=_tallies(life, members))
    lingering = any(members[seat].live for seat in life.doomed)
    if life.doubt and (not lingering or now >= life.doubt.until):
        life = replace(life, doubt=None)
    if life.ending is not None:
        return _wind_up(life, rules, members, lingering, now)
    running = sum(tally.running for tally in life.tallies.values())
    if life.phase is Phase.RESTARTING and (life.doomed or not life.taken):
        return life
    up = life.started and running + len(life.succeeded | life.failed) >= max(rules.minimum, 1)
    whole = up and running == len(life.taken)
    return replace(
        life, phase=Phase.RUNNING if up else Phase.PENDING, broken=life.broken and not whole
    )


def _wind_up(life: Life, rules: Rules, members: Members, lingering: bool, now: float) -> Life:
    """A failure is final as soon as it is certain. Other endings wait for their pods."""
    if (
        life.phase is Phase.ENDING
        and not life.doubt
        and (life.ending is Ending.FAILED or not lingering)
    ):
        life = replace(life, phase=Phase.ENDED)
    if life.phase is not Phase.ENDED:
        return life
    doomed = frozenset(members) if rules.cleanup is Cleanup.ALL else life.doomed
    return replace(life, doomed=doomed, ended_at=life.ended_at or now)


def _tallies(life: Life, members: Members) -> dict[str, Tally]:
    counts: dict[str, Counter[str]] = {}
    for seat, member in members.items():
        if member.live:
            leaving = member.deleting or seat in life.doomed
            role = counts.setdefault(seat.role, Counter())
            role["terminating" if leaving else member.stage.name.lower()] += 1
            role["ready"] += member.ready and not leaving
    return {role: Tally(**count) for role, count in counts.items()}
