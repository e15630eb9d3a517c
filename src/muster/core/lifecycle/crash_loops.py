"""Ending a managed job that fails again and again, if its own policy never would.

Only crashes in quick succession count. A job that crashes once a day is restarted for ever.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from muster.core.lifecycle import events
from muster.core.lifecycle.events import Event
from muster.core.lifecycle.policy import JobPolicy, RecoveryConfig, Trigger
from muster.core.lifecycle.state import Fault, FaultKind, JobState, PodPhase, PodStates

SHORT_RUN = 600.0  # seconds; after a longer run a kubelet, too, forgets a container's crashes
_ENDS_WELL = Fault(
    FaultKind.PROGRAM, "it exited with code 0, and its restartPolicy is Always; use OnFailure"
)


def count_in_place(state: JobState, all_pods: PodStates) -> JobState:
    """Excuse the restarts so far after a long run, or while a pod may only be lacking a peer."""
    pods = events.present(state, all_pods).values()
    most = max((pod.restarts.count for pod in pods), default=0)
    any_starting = any(pod.phase is PodPhase.PENDING and not pod.restarts.count for pod in pods)
    if any_starting or state.disrupted_in:
        return replace(state, excused_restarts=most)
    long_runs = (pod.restarts.count for pod in pods if pod.restarts.last_run >= SHORT_RUN)
    return replace(state, excused_restarts=max((min(state.excused_restarts, most), *long_runs)))


def in_place(
    state: JobState, policy: JobPolicy, pods: PodStates, recovery: RecoveryConfig
) -> Event | None:
    """The event for a container that its kubelet has restarted too often, and has ended again."""
    stated = [policy.crash_limit, *(role.crash_limit for role in policy.roles)]
    stated += (role.each_partition.crash_limit for role in policy.roles if role.each_partition)
    limit = max((recovery.crash_loop, *filter(None, stated)))
    for replica, pod in events.present(state, pods).items():
        if pod.restarts.is_down and pod.restarts.count - state.excused_restarts >= limit:
            fault = pod.fault or _ENDS_WELL
            text = f"{fault.text}; {explanation(limit)}"
            return Event(Trigger.CRASHED, replica, replace(fault, text=text))
    return None


def count_retry(state: JobState, group: Sequence[Event], pods: PodStates, now: float) -> JobState:
    """Only the pods of the last restart count, so that a wave of failures counts once."""
    failed = [pods[event.replica] for event in group if event.replica in pods]
    if any(now - pod.waits_since >= SHORT_RUN for pod in failed):
        return replace(state, quick_retries=0)
    is_next = any(pod.attempt >= state.quick_retry_in for pod in failed)
    if not is_next:
        return state
    return replace(state, quick_retries=state.quick_retries + 1, quick_retry_in=state.attempt + 1)


def explanation(restarts: int) -> str:
    return f"it is in a crash loop, and was given up after {restarts} restarts in a row"
