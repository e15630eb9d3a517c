"""From a life and the pods as they are now, to the life that follows."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.lifecycle import create_backoff, events, timers, transitions
from muster.core.lifecycle.apply_policy import Reaction
from muster.core.lifecycle.dependencies import stranded
from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import (
    BRIEF_LINGER,
    Action,
    Cleanup,
    Goal,
    Patience,
    Rules,
    Trigger,
)
from muster.core.lifecycle.state import (
    Blame,
    Ending,
    Life,
    Members,
    Order,
    Phase,
    Seat,
    Seats,
    Stage,
    Tally,
    Trouble,
)
from muster.core.model.admission import Eviction, EvictionReason


def advance(
    life: Life, rules: Rules, members: Members, order: Order | None, patience: Patience, now: float
) -> Life:
    turn = Reaction(_take_roll(life, rules, members), rules, members, patience, now)
    if order and order.uid != life.last_order:
        turn.obey(order)
    turn.reconsider()
    if turn.life.started:
        for step in (_take_successes, _take_faults, _count_crashes, _judge, _mind_the_manifest):
            if turn.life.ending is None:
                step(turn)
    elif turn.life.ending is None:
        _follow_the_eviction(turn)
    return _settle(create_backoff.review(life, turn.life, now), rules, members, now)


def fail(
    life: Life, members: Members, message: str, now: float, ending: Ending = Ending.FAILED
) -> Life:
    """For a job that cannot be run, whatever its pods do."""
    rules = Rules(())
    if life.ending is None:
        life = transitions.end(life, ending, message, rules, members)
    return _settle(life, rules, members, now)


def met(goal: Goal, seats: Iterable[Seat]) -> bool:
    ours = (s for s in seats if goal.role in (None, s.role) and not (goal.first and s.rank))
    return sum(1 for _ in ours) >= goal.count


def _take_roll(life: Life, rules: Rules, members: Members) -> Life:
    """Take in the pods that were just made, and doom those that have no business being there."""
    unknown = members.keys() - life.filled - life.doomed
    if life.ending is not None:
        going = (Stage.PENDING, Stage.RUNNING)
        return transitions.vacate(life, (seat for seat in unknown if members[seat].stage in going))
    new = {seat for seat in unknown if life.started and members[seat].attempt == life.attempt}
    life = transitions.vacate(replace(life, taken=life.taken | new), unknown - new)
    if life.shape != rules.shape and (seats := life.filled):
        life = replace(
            transitions.vacate(life, seats), attempt=life.attempt + 1, phase=Phase.RESTARTING
        )

    replicas = {role.name: role.replicas for role in rules.roles}
    timed = life.filled.union(*(timer.seats for timer in life.timers))
    surplus = {seat for seat in timed if seat.rank >= replicas.get(seat.role, 0)}
    misplaced = {seat for seat in life.taken if seat in members and members[seat].misplaced}
    return replace(transitions.vacate(life, surplus | misplaced), shape=rules.shape)


def _follow_the_eviction(turn: Reaction) -> None:
    """A pod may finish before muster's deletion reaches it, and its work then counts."""
    life, members = turn.life, turn.members
    late = _succeeded(turn, life.interrupted)
    at_work = (s for s in life.interrupted if s in members and members[s].live)
    pending = frozenset(seat for seat in at_work if not members[seat].deleting)
    turn.life = replace(
        life, interrupted=pending, doomed=life.doomed - late, taken=life.taken | late
    )
    if late:
        _take_successes(turn)
        _judge_the_pods(turn)
    if turn.rules.coupled and turn.life.ending is None and not pending:
        turn.life = transitions.vacate(turn.life, turn.life.filled)


def _succeeded(turn: Reaction, seats: Seats) -> Seats:
    """A pod that exits 0 because it was told to go has not succeeded."""
    return frozenset(
        seat
        for seat in seats
        if (member := turn.members.get(seat))
        and member.stage is Stage.SUCCEEDED
        and not (member.deleting or events.machine_fault(member, 0, turn.now))
    )


def _take_successes(turn: Reaction) -> None:
    life = turn.life
    done = _succeeded(turn, life.taken)
    turn.life = life = replace(life, taken=life.taken - done, succeeded=life.succeeded | done)
    if any(met(goal, life.succeeded) for goal in turn.rules.succeeds_at):
        turn.conclude(Ending.COMPLETED, "it succeeded")
    counts = Counter(seat.role for seat in life.succeeded)
    last = {seat.role: seat for seat in sorted(done)}
    turn.react(
        Event(
            Trigger.ROLE_COMPLETED,
            last[role.name],
            Trouble(Blame.NOBODY, f"every pod of {role.name} succeeded"),
        )
        for role in turn.rules.roles
        if role.name in last and counts[role.name] >= role.replicas
    )


def _take_faults(turn: Reaction) -> None:
    """Machines' faults first, since programs fail when their peers vanish."""
    turn.react(events.disruptions(turn.life, turn.members, turn.patience, turn.now))
    turn.react(events.failures(turn.life, turn.rules, turn.members))
    turn.life = timers.call_off_for_those_that_run(turn.life, turn.members)
    turn.react(events.delays(turn.life, turn.rules, turn.members))
    turn.ring_timers()


def _count_crashes(turn: Reaction) -> None:
    life, limit = turn.life, turn.rules.crash_limit
    if limit is None:
        return
    pods = events.present(life, turn.members)
    crashes = events.crashes(pods)
    pardoned = crashes if life.broken_in else min(life.pardoned, crashes)
    turn.life = replace(life, pardoned=pardoned)
    if crashes > pardoned and life.retries + crashes - pardoned >= limit:
        worst = events.worst_crash(pods)
        spent = Trouble(Blame.PROGRAM, f"{worst.trouble.text}; it has no retries left")
        turn.act(Action.FAIL, [replace(worst, trouble=spent)])


def _judge(turn: Reaction) -> None:
    _judge_the_pods(turn)
    since, limit = turn.life.started_at, turn.rules.time_limit
    if limit is not None and since is not None and turn.now >= since + limit:
        turn.conclude(Ending.FAILED, "it ran past its time limit")


def _judge_the_pods(turn: Reaction) -> None:
    life, rules = turn.life, turn.rules
    seats = sum(role.replicas for role in rules.roles)
    lost = Counter[str]() if life.timers else stranded(life, rules)
    for role in rules.roles:
        if lost[role.name] and role.replicas - lost[role.name] < role.minimum:
            turn.conclude(Ending.FAILED, f"{role.name} waits for pods that have failed")
    if seats and len(life.succeeded | life.failed) + lost.total() >= seats and not life.timers:
        if all(met(goal, life.succeeded) for goal in rules.passes_with):
            turn.conclude(Ending.COMPLETED, "it succeeded")
        else:
            turn.conclude(Ending.FAILED, f"only {len(life.succeeded)} of {seats} pods succeeded")


def _mind_the_manifest(turn: Reaction) -> None:
    """What keeps a pod from starting is named at once, and is given a while to be mended."""
    life = turn.life
    stuck = [
        (member, Event(None, seat, member.trouble))
        for seat, member in events.present(life, turn.members).items()
        if member.trouble and member.trouble.blame is Blame.MANIFEST
    ]
    if not stuck:
        turn.life = replace(life, message="") if life.phase is Phase.RUNNING else life
        return
    member, event = min(stuck, key=lambda pair: pair[0].created_at)
    turn.life = life = replace(life, message=f"{member.name}: {event.trouble.text}")
    if not life.setback and turn.now >= member.created_at + turn.patience.broken_manifest:
        turn.life = replace(life, setback=Eviction(EvictionReason.NOT_READY, detail=life.message))
        turn.remember([event], "gave back its nodes, and queued it again")


def _settle(life: Life, rules: Rules, members: Members, now: float) -> Life:
    """Forget the doomed pods that are gone, note those that may never go, and name the phase."""
    life = replace(life, doomed=life.doomed & members.keys(), tallies=tallies(life, members))
    leaving = [members[seat] for seat in life.doomed]
    strays = (member.attempt for member in leaving if member.silent_since is not None)
    life = replace(life, strayed_in=max((life.strayed_in, *strays)))
    life = life if life.taken else replace(life, fenced_in=life.strayed_in)
    lingering = any(member.live for member in leaving)
    if life.doubt and (not lingering or now >= life.doubt.until):
        life = replace(life, doubt=None)
    if life.ending is not None:
        return _wind_up(life, rules, members, lingering, now)
    running = sum(tally.running for tally in life.tallies.values())
    if life.phase is Phase.RESTARTING and (life.doomed or not life.taken):
        return life
    up = life.started and running + len(life.succeeded | life.failed) >= max(rules.minimum, 1)
    whole = up and running == len(life.taken)
    phase = Phase.RUNNING if up else Phase.PENDING
    return replace(life, phase=phase, broken_in=0 if whole else life.broken_in)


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
    ended_at = life.ended_at or now
    if rules.linger and now >= ended_at + BRIEF_LINGER:
        live = {seat for seat in life.taken if seat in members and members[seat].live}
        spared = _at_work(rules, members) if now < ended_at + rules.linger else set()
        life = transitions.vacate(life, live - spared)
    doomed = frozenset(members) if rules.cleanup is Cleanup.ALL else life.doomed
    return replace(life, doomed=doomed, ended_at=ended_at)


def _at_work(rules: Rules, members: Members) -> set[Seat]:
    """The pods that may yet have something to save."""
    servers = {role.name for role in rules.roles if role.serves}
    up = (seat for seat, each in members.items() if each.ready and each.silent_since is None)
    return {seat for seat in up if seat.role not in servers}


def tallies(life: Life, members: Members) -> dict[str, Tally]:
    counts: dict[str, Counter[str]] = {}
    for seat, member in members.items():
        if member.live:
            leaving = member.deleting or seat in life.doomed
            role = counts.setdefault(seat.role, Counter())
            role["terminating" if leaving else member.stage.name.lower()] += 1
            role["ready"] += member.ready and not leaving
    return {role: Tally(**count) for role, count in counts.items()}
