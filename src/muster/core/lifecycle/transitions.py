"""The transitions of a life. Each takes one `Life` to the next."""

from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.lifecycle import timers
from muster.core.lifecycle.policy import Cleanup, Rules
from muster.core.lifecycle.state import Ending, Incident, Life, Members, Phase, Seat, Stage

HISTORY = 20  # incidents that are kept
RECENT = 600.0  # seconds for which an incident slows restarts, and keeps the job off its node
LONGEST_PAUSE = 60.0


def start(life: Life, now: float) -> Life:
    return replace(life, started=True, attempt=life.attempt + 1, started_at=now, message="")


def stop(life: Life) -> Life:
    """Its admission is being taken back. That is no fault of the job's, and costs it nothing."""
    over = life.ending is not None
    life = replace(vacate(life, life.taken), interrupted=frozenset() if over else life.taken)
    phase = life.phase if over else Phase.PENDING
    life = timers.call_off(life, lambda timer, _: timer.until_running)
    return replace(life, phase=phase, started=False, stall=None, setback=None, broken_in=0)


def vacate(life: Life, seats: Iterable[Seat]) -> Life:
    """Their pods are to go, and whatever those achieved or set off is forgotten."""
    if not (seats := frozenset(seats)):
        return life
    return replace(
        timers.call_off(life, lambda _, seat: seat in seats),
        taken=life.taken - seats,
        succeeded=life.succeeded - seats,
        failed=life.failed - seats,
        doomed=life.doomed | seats,
        interrupted=life.interrupted - seats,
    )


def restart(life: Life, seats: Iterable[Seat], message: str, attempt: int, now: float) -> Life:
    """The first few restarts are immediate. A job that keeps failing is slowed down."""
    recent = len({int(each.at) for each in life.history if now - each.at < RECENT} - {int(now)})
    pause = min(2.0 ** (recent - 3), LONGEST_PAUSE) if recent > 2 else 0
    return replace(
        vacate(life, seats),
        phase=Phase.RESTARTING,
        message=message,
        attempt=attempt,
        not_before=now + pause if pause else 0.0,
    )


def end(life: Life, ending: Ending, message: str, rules: Rules, members: Members) -> Life:
    """Pods that have ended stay for their logs, even those that were about to be replaced."""
    ended = {s for s, m in members.items() if m.stage in (Stage.SUCCEEDED, Stage.FAILED)}
    spared = rules.cleanup is Cleanup.NONE or (rules.linger and ending is Ending.COMPLETED)
    doomed = set() if spared else members.keys() - ended
    return replace(
        life,
        phase=Phase.ENDING,
        ending=ending,
        message=message,
        taken=life.taken - doomed - ended,
        failed=life.failed | {s for s in life.taken & ended if members[s].stage is Stage.FAILED},
        doomed=(life.doomed - ended) | doomed,
        interrupted=frozenset(),
        timers=(),
        stall=None,
        setback=None,
        broken_in=0,
    )


def resume(life: Life) -> Life:
    """It queues again, as a job that has not run. That costs it no retry."""
    life = vacate(life, life.filled)
    return replace(
        life, phase=Phase.PENDING, ending=None, ended_at=None, started=False, message="", doubt=None
    )


def remember(life: Life, incident: Incident) -> Life:
    return replace(life, history=(*life.history, incident)[-HISTORY:])


def shunned(life: Life, now: float) -> frozenset[str]:
    """The nodes that have lately failed this job."""
    return frozenset(each.node for each in life.history if each.of_node and now - each.at < RECENT)
