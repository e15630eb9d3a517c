"""A job that has its minimum, and is refused the rest, runs on and asks again less and less often.

A refusal may be a hiccup, so it keeps its empty seats for the first few tries.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.lifecycle.policy import Rules
from muster.core.lifecycle.state import Life, Seat, Stall
from muster.core.model.gang import Counts

# In seconds:
FIRST_PAUSE = 1
LONGEST_PAUSE = 600
IDLE_PAUSE = 8  # one as long as this is spent without the empty seats
FORGOTTEN_AFTER = 600


def has_its_minimum(life: Life, rules: Rules) -> bool:
    return bool(life.taken) and not _lacking(life, rules)


def needed(life: Life, rules: Rules, vacant: list[Seat]) -> list[Seat]:
    """The seats that it cannot run without. They are filled first, and no stall holds them up."""
    lacking, seats = _lacking(life, rules), []
    for seat in vacant:
        if lacking[seat.role] > 0:
            lacking[seat.role] -= 1
            seats.append(seat)
    return seats if seats or life.taken else vacant[:1]


def spare(life: Life, vacant: list[Seat]) -> list[Seat]:
    """Those to fill next, all of one role, so that a refusal holds up no other."""
    stalled = stall.roles if (stall := current(life)) else frozenset()
    seats = [seat for seat in vacant if seat.role not in stalled]
    return [seat for seat in seats if seat.role == seats[0].role]


def begin(life: Life, roles: Iterable[str], now: float) -> Life:
    if stall := current(life):
        return replace(life, stall=replace(stall, roles=stall.roles.union(roles)))
    pause = FIRST_PAUSE
    if life.stall and now < life.stall.until + FORGOTTEN_AFTER:
        pause = min(2 * life.stall.pause, LONGEST_PAUSE)
    return replace(life, stall=Stall(frozenset(roles), now + pause, pause))


def review(before: Life, life: Life, now: float) -> Life:
    """A new pod shows that the refusals have ceased. One that goes may have made room."""
    if life.stall is None:
        return life
    if any(seat.role in life.stall.roles for seat in life.taken - before.taken):
        return replace(life, stall=None)
    if now >= life.stall.until or before.taken - life.taken:
        return replace(life, stall=replace(life.stall, over=True))
    return life


def current(life: Life) -> Stall | None:
    return life.stall if life.stall and not life.stall.over else None


def ceiling(life: Life) -> Counts | None:
    """The pods that its stalled roles have, while they are to have seats for no more."""
    if (stall := current(life)) and stall.pause >= IDLE_PAUSE:
        return {role: life.count(life.taken, role) for role in stall.roles}
    return None


def _lacking(life: Life, rules: Rules) -> Counter[str]:
    minimum = Counter({role.name: role.minimum for role in rules.roles})
    return minimum - Counter(seat.role for seat in life.filled)
