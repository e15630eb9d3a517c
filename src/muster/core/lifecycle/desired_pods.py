"""What a stored life asks for: which pods to make, and when to look again."""

import math

from muster.core.lifecycle import create_backoff
from muster.core.lifecycle.policy import BRIEF_LINGER, Patience, RoleRules, Rules
from muster.core.lifecycle.state import Blame, Ending, Life, Members, Phase, Seat, Seats
from muster.core.lifecycle.sync import met
from muster.core.model.gang import Counts


def needs(life: Life, rules: Rules) -> Counts:
    """The pods that have yet to end."""
    done = life.succeeded | life.failed
    return {r.name: max(r.replicas - life.count(done, r.name), 0) for r in rules.roles}


def is_ready(life: Life, rules: Rules) -> bool:
    """Pods that wait for others to get somewhere first do not count against it."""
    ready = sum(tally.ready for tally in life.tallies.values())
    enough = min(rules.minimum - len(life.succeeded | life.failed), len(life.taken))
    scaled_to_zero = not any(role.replicas for role in rules.roles)
    return life.started and (scaled_to_zero or ready >= max(enough, 1))


def vacant(life: Life, rules: Rules, members: Members, paid: Counts, now: float) -> list[Seat]:
    """The seats to make pods for. None while an old pod remains, so that attempts never overlap."""
    if not life.started or life.ending or life.setback or life.doomed or now < life.not_before:
        return []
    filled = life.filled
    up = life.succeeded | {seat for seat in life.taken if seat in members and members[seat].ready}
    seats = []
    for role in rules.roles:
        if _may_begin(role, up):
            empty = [
                s for rank in range(role.replicas) if (s := Seat(role.name, rank)) not in filled
            ]
            seats += empty[: max(paid.get(role.name, 0) - life.count(life.taken, role.name), 0)]
    return seats


def unpaid(members: Members, paid: Counts) -> list[Seat]:
    """The pods that a smaller admission has no seat for. Those without a node go first."""
    staying = [seat for seat, member in members.items() if member.live and not member.deleting]
    staying.sort(key=lambda seat: (members[seat].misplaced, not members[seat].node, seat.rank))
    return [
        seat
        for role, count in paid.items()
        for seat in [s for s in staying if s.role == role][count:]
    ]


def awaited(life: Life) -> Seats:
    """The pods whose end the life has yet to take in, and that must not vanish before it has."""
    return frozenset() if life.ending else life.taken | life.interrupted


def _may_begin(role: RoleRules, up: frozenset[Seat]) -> bool:
    return not role.after or (any if role.after_any else all)(met(goal, up) for goal in role.after)


def expires_at(life: Life, rules: Rules) -> float:
    """When the job itself is to be deleted."""
    if life.phase is not Phase.ENDED or life.ended_at is None or rules.keep_for is None:
        return math.inf
    return math.inf if life.ending is Ending.ABORTED else life.ended_at + rules.keep_for


def due_at(life: Life, rules: Rules, members: Members, patience: Patience, now: float) -> float:
    """The next moment at which time alone changes something."""
    moments = [expires_at(life, rules), life.not_before, *(timer.due for timer in life.timers)]
    if life.ended_at is not None and life.taken:
        moments += (life.ended_at + BRIEF_LINGER, life.ended_at + rules.linger)
    if stall := create_backoff.current(life):
        moments.append(stall.until)
    if life.doubt:
        moments.append(life.doubt.until)
    if life.started_at is not None and rules.time_limit is not None and life.ending is None:
        moments.append(life.started_at + rules.time_limit)
    for member in members.values():
        if member.trouble and member.trouble.blame is Blame.MANIFEST:
            moments.append(member.created_at + patience.broken_manifest)
        if member.silent_since is not None:
            moments.append(member.silent_since + patience.lost_node)
    return min((moment for moment in moments if moment > now), default=math.inf)
