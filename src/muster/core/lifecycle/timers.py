"""Actions that a rule has delayed."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import Action, Trigger
from muster.core.lifecycle.state import JobState, PodPhase, PodStates, ReplicaId, Timer

_UNTIL_RUNNING = (Trigger.PENDING, Trigger.DISRUPTED, Trigger.SPLIT)


def schedule(
    state: JobState,
    group: Sequence[Event],
    action: Action,
    delay: float,
    pods: PodStates,
    now: float,
) -> JobState:
    """Start a timer. An event that is found again at every sync does not restart it."""
    first = group[0]
    same = (t for t in state.timers if (t.action, t.fault.kind) == (action, first.fault.kind))
    replicas = frozenset(event.replica for event in group).difference(*(t.replicas for t in same))
    if not replicas:
        return state
    since = pods[first.replica].created_at if first.trigger is Trigger.PENDING else now
    timer = Timer(since + delay, replicas, action, first.fault, first.trigger in _UNTIL_RUNNING)
    return replace(state, timers=(*state.timers, timer))


def cancel(state: JobState, is_obsolete: Callable[[Timer, ReplicaId], bool]) -> JobState:
    rest = (
        replace(t, replicas=frozenset(r for r in t.replicas if not is_obsolete(t, r)))
        for t in state.timers
    )
    return replace(state, timers=tuple(timer for timer in rest if timer.replicas))


def cancel_for_running(state: JobState, pods: PodStates) -> JobState:
    if not state.timers:
        return state
    begun = {r for r in state.active if r in pods and pods[r].phase is not PodPhase.PENDING}
    begun |= state.succeeded | state.failed
    return cancel(state, lambda timer, replica: timer.until_running and replica in begun)
