"""Actions that a policy has put off."""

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
    """Some events are found at every look, and must not put their action off again."""
    first = group[0]
    same = (t for t in state.timers if (t.action, t.fault.kind) == (action, first.fault.kind))
    replicas = frozenset(event.replica for event in group).difference(*(t.replicas for t in same))
    if not replicas:
        return state
    since = pods[first.replica].created_at if first.trigger is Trigger.PENDING else now
    timer = Timer(since + delay, replicas, action, first.fault, first.trigger in _UNTIL_RUNNING)
    return replace(state, timers=(*state.timers, timer))


def cancel(state: JobState, moot: Callable[[Timer, ReplicaId], bool]) -> JobState:
    rest = (
        replace(t, replicas=frozenset(s for s in t.replicas if not moot(t, s)))
        for t in state.timers
    )
    return replace(state, timers=tuple(timer for timer in rest if timer.replicas))


def cancel_for_running(state: JobState, pods: PodStates) -> JobState:
    if not state.timers:
        return state
    begun = {s for s in state.active if s in pods and pods[s].phase is not PodPhase.PENDING}
    begun |= state.succeeded | state.failed
    return cancel(state, lambda timer, replica: timer.until_running and replica in begun)
