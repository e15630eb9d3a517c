"""A job that has its minimum, and is refused the rest, runs on and asks again less and less often.

A refusal may be a hiccup, so it keeps its empty seats for the first few tries.
"""

from collections import Counter

from msgspec.structs import replace

from muster.core.gang import Counts
from muster.core.life.rules import Rules
from muster.core.life.state import Life, Stall

FIRST_PAUSE = 1  # seconds
LONGEST_PAUSE = 600
IDLE_PAUSE = 8  # one as long as this is spent without the empty seats


def has_its_minimum(life: Life, rules: Rules) -> bool:
    filled = Counter(seat.role for seat in life.filled)
    return bool(life.taken) and all(filled[role.name] >= role.minimum for role in rules.roles)


def begin(life: Life, now: float) -> Life:
    pause = FIRST_PAUSE
    if life.stall and now < life.stall.until + LONGEST_PAUSE:
        pause = min(2 * life.stall.pause, LONGEST_PAUSE)
    return replace(life, stall=Stall(now + pause, pause))


def review(before: Life, life: Life, rules: Rules, now: float) -> Life:
    """A new pod shows that the refusals have ceased. One that is lost is asked for at once."""
    if life.stall is None:
        return life
    if life.taken - before.taken:
        return replace(life, stall=None)
    if now >= life.stall.until or life.taken != before.taken or not has_its_minimum(life, rules):
        return replace(life, stall=replace(life.stall, over=True))
    return life


def current(life: Life) -> Stall | None:
    return life.stall if life.stall and not life.stall.over else None


def ceiling(life: Life) -> Counts | None:
    """The pods that it has, while it is to have seats for no more."""
    if (stall := current(life)) and stall.pause >= IDLE_PAUSE:
        return Counter(seat.role for seat in life.taken)
    return None
