"""The job state of a job that an incumbent ran, as its status and its pods show it."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.core.lifecycle import sync
from muster.core.lifecycle.state import JobState, Phase, PodPhase, ReplicaId
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.job import ManagedJob


def from_status(job: ManagedJob, now: float) -> JobState:
    """As much of the job state as the incumbent's status shows."""
    found = job.found_state()
    if found.ending is None:
        return replace(found, ended_at=None)
    message = "it ended before muster took over"
    return replace(found, phase=Phase.ENDED, message=message, ended_at=found.ended_at or now)


def by_replica(job: ManagedJob, pods: Iterable[Pod]) -> dict[ReplicaId, Pod]:
    """Pods are matched to replicas by name. Of several pods for one replica, the newest counts."""
    roles = job.policy().roles
    replicas = (ReplicaId(role.name, rank) for role in roles for rank in range(role.replicas))
    by_name = {job.pod_name(replica): replica for replica in replicas}
    return {
        by_name[name]: pod
        for pod in sorted(pods, key=lambda pod: seconds(pod.metadata.creation_timestamp))
        if (name := job.found_pod_name(pod.metadata.name)) in by_name
    }


def with_pods(
    past: JobState, job: ManagedJob, pods: Mapping[ReplicaId, Pod], now: float
) -> JobState:
    """A pod that ended meanwhile stays active, so that the controller applies the job's policy."""
    if not pods:
        return past if past.ending else replace(past, started_at=None)
    present = {
        replica: managed_pods.read_pod_state(pod, "", None, False) for replica, pod in pods.items()
    }
    state = replace(past, attempt=past.attempt + 1, pod_counts=sync.pod_counts(past, present))
    if state.ending:
        succeeded = frozenset(r for r, pod in present.items() if pod.phase is PodPhase.SUCCEEDED)
        return replace(state, succeeded=succeeded, failed=frozenset(present) - succeeded)
    return replace(
        state,
        phase=Phase.RUNNING,
        started=True,
        active=frozenset(present),
        shape=job.policy().shape,
        started_at=past.started_at or min(pod.created_at for pod in present.values()) or now,
    )
