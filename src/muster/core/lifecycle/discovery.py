"""Which of a job's pods its elastic launcher is told about, and how often."""

from muster.core.lifecycle.policy import JobPolicy
from muster.core.lifecycle.state import JobState, PodPhase, PodStates

PODS_A_SECOND = 100
SHORTEST_PAUSE, LONGEST_PAUSE = 1.0, 30.0


def running_ranks(state: JobState, pods: PodStates, role: str) -> tuple[int, ...]:
    """Those of a role that run and are to stay, on nodes that answer."""
    return tuple(
        replica.rank
        for replica in sorted(state.active)
        if replica.role == role
        and (pod := pods.get(replica))
        and pod.phase is PodPhase.RUNNING
        and not pod.deleting
        and pod.node_not_ready_since is None
    )


def pause(policy: JobPolicy) -> float:
    """Seconds between two writes of the list. A longer list is written less often."""
    pods = sum(role.replicas for role in policy.roles)
    return min(max(pods / PODS_A_SECOND, SHORTEST_PAUSE), LONGEST_PAUSE)
