"""How far a job had come under another controller, as its status and its pods show."""

from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.core.lifecycle import sync
from muster.core.lifecycle.state import Ending, Life, Phase, Seat, Stage
from muster.integrations.kubeflow.job import TrainingJob
from muster.integrations.kubeflow.mpi import LAUNCHER, MPIJob
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.job import MadeJob
from muster.integrations.volcano.job.job import Job as VolcanoJob

_ENDINGS = {ending.value: ending for ending in Ending} | {
    "Completing": Ending.COMPLETED,
    "Succeeded": Ending.COMPLETED,
    "Terminating": Ending.TERMINATED,
    "Aborting": Ending.ABORTED,
}


def stated(job: MadeJob, now: float) -> Life:
    """All that its status tells."""
    life, state, ended_at = Life(), "", None
    if isinstance(job, VolcanoJob):
        status = job.status
        state, ended_at = status.state.phase, status.state.last_transition_time
        life = Life(attempt=status.version, retries=status.retry_count)
    elif isinstance(job, TrainingJob):
        state = next(filter(job.status.holds, ("Succeeded", "Failed")), "")
        life = Life(started_at=seconds(job.status.start_time) or None)
        ended_at = job.status.completion_time
    if (ending := _ENDINGS.get(state)) is None:
        return life
    return replace(
        life,
        phase=Phase.ENDED,
        ending=ending,
        message="it ended before muster took over",
        ended_at=seconds(ended_at) or now,
    )


def seated(job: MadeJob, pods: Iterable[Pod]) -> dict[Seat, Pod]:
    """Muster names pods as the others do, but for an MPI launcher's, of which the last counts."""
    roles = job.rules().roles
    seats = {job.pod_name(s): s for r in roles for n in range(r.replicas) if (s := Seat(r.name, n))}
    found = {}
    for pod in sorted(pods, key=lambda pod: seconds(pod.metadata.creation_timestamp)):
        name = pod.metadata.name
        if isinstance(job, MPIJob) and name not in seats:
            name = name.rpartition("-")[0]
            name = name if seats.get(name) == Seat(LAUNCHER, 0) else ""
        if name in seats:
            found[seats[name]] = pod
    return found


def carried_on(past: Life, job: MadeJob, pods: Mapping[Seat, Pod], now: float) -> Life:
    """A pod that ended meanwhile keeps its seat, so that the controller applies the policies."""
    if not pods:
        return past if past.ending else replace(past, started_at=None)
    present = {seat: managed_pods.read_member(pod, "", None, False) for seat, pod in pods.items()}
    life = replace(past, attempt=past.attempt + 1, tallies=sync.tallies(past, present))
    if life.ending:
        good = frozenset(s for s, member in present.items() if member.stage is Stage.SUCCEEDED)
        return replace(life, succeeded=good, failed=frozenset(present) - good)
    return replace(
        life,
        phase=Phase.RUNNING,
        started=True,
        taken=frozenset(present),
        shape=job.rules().shape,
        started_at=past.started_at or min(member.created_at for member in present.values()) or now,
    )
