"""Actions that a policy has put off."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import Action, Trigger
from muster.core.lifecycle.state import Life, Members, Seat, Stage, Timer

_UNTIL_RUNNING = (Trigger.PENDING, Trigger.DISRUPTED, Trigger.SPLIT)


def set_for(
    life: Life, group: Sequence[Event], action: Action, delay: float, members: Members, now: float
) -> Life:
    """Some events are found at every look, and must not put their action off again."""
    first = group[0]
    same = (t for t in life.timers if (t.action, t.trouble.blame) == (action, first.trouble.blame))
    seats = frozenset(event.seat for event in group).difference(*(t.seats for t in same))
    if not seats:
        return life
    since = members[first.seat].created_at if first.trigger is Trigger.PENDING else now
    timer = Timer(since + delay, seats, action, first.trouble, first.trigger in _UNTIL_RUNNING)
    return replace(life, timers=(*life.timers, timer))


def call_off(life: Life, moot: Callable[[Timer, Seat], bool]) -> Life:
    rest = (replace(t, seats=frozenset(s for s in t.seats if not moot(t, s))) for t in life.timers)
    return replace(life, timers=tuple(timer for timer in rest if timer.seats))


def call_off_for_those_that_run(life: Life, members: Members) -> Life:
    if not life.timers:
        return life
    begun = {s for s in life.taken if s in members and members[s].stage is not Stage.PENDING}
    begun |= life.succeeded | life.failed
    return call_off(life, lambda timer, seat: timer.until_running and seat in begun)
