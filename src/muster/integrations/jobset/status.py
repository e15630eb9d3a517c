"""A job state, written as a JobSet's status."""

from collections import Counter
from collections.abc import Iterable, Iterator

from muster.api.k8s.conditions import Condition, Conditions
from muster.api.k8s.meta import Model
from muster.core.lifecycle.partitions import FRESH
from muster.core.lifecycle.state import Ending, JobState, PartitionId, Phase, PodCounts, ReplicaId
from muster.integrations.jobset.policy import FAIL_JOBSET, FAILED_JOBS
from muster.integrations.jobset.spec import JobSetSpec, ReplicatedJob
from muster.integrations.jobset.validation import MOST_JOBS
from muster.integrations.managed.job import ManagedStatus

COMPLETED, FAILED, SUSPENDED, RESTARTING = "Completed", "Failed", "Suspended", "RestartingJobSet"
_STARTING, _STARTED = "StartupPolicyInProgress", "StartupPolicyCompleted"


class JobCounts(Model):
    """The Jobs of one replicated job. JobSet's clients require every count, even 0."""

    name: str
    ready: int
    succeeded: int
    failed: int
    active: int
    suspended: int
    job_restarts: tuple[int, ...] = ()
    job_restarts_count_towards_max: tuple[int, ...] = ()


class ReplicatedStatus(ManagedStatus, kw_only=True):
    # It was submitted with a queue label and `suspend`, which then means only "wait for admission".
    suspended_for_queue: bool = False


class JobSetStatus(ReplicatedStatus, kw_only=True):
    conditions: tuple[Condition, ...] = ()
    restarts: int | None = None
    restarts_count_towards_max: int = 0
    terminal_state: str = ""
    replicated_jobs_status: tuple[JobCounts, ...] = ()


def job_counts(spec: JobSetSpec, state: JobState) -> tuple[JobCounts, ...]:
    return tuple(_counts(replicated, state) for replicated in spec.replicated_jobs)


def render(before: JobSetStatus, spec: JobSetSpec, state: JobState, now: float) -> JobSetStatus:
    counts = job_counts(spec, state)
    most = spec.failure_policy.max_restarts if spec.failure_policy else 0
    of_single_jobs = sum(each.retries for each in state.partitions.values())
    conditions, terminal = Conditions(before.conditions, 0, now), ""
    if state.phase is Phase.ENDED:
        terminal = COMPLETED if state.ending is Ending.COMPLETED else FAILED
        conditions.set(terminal, True, _final_reason(state, most), state.message)
        conditions.clear(RESTARTING, f"JobSet{terminal}", "it has ended")
        conditions.clear(SUSPENDED, f"JobSet{terminal}", "it has ended")
    elif not state.started:
        conditions.set(SUSPENDED, True, "SuspendedJobs", "it is not admitted to its queue")
        conditions.clear(RESTARTING, "JobSetSuspended", "it is suspended")
    else:
        conditions.clear(SUSPENDED, "ResumeJobs", "it was admitted")
        pairs = zip(spec.replicated_jobs, counts, strict=True)
        is_up = all(jobs.ready + jobs.succeeded >= each.replicas for each, jobs in pairs)
        if state.restarts > (before.restarts or 0):
            conditions.set(RESTARTING, True, state.rule or "Restarting", state.message)
        elif is_up:
            conditions.clear(RESTARTING, "JobsReady", "all its Jobs are ready")
        if spec.starts_in_order:
            _note_startup(conditions, is_up)
    return JobSetStatus(
        conditions=conditions.done(),
        restarts=state.restarts,
        restarts_count_towards_max=max(min(state.retries, most) - of_single_jobs, 0),
        terminal_state=terminal,
        replicated_jobs_status=counts,
    )


def _final_reason(state: JobState, max_restarts: int) -> str:
    if state.ending is Ending.COMPLETED:
        return "AllJobsCompleted"
    if state.retries > max_restarts:
        return "ReachedMaxRestarts"
    return FAIL_JOBSET if state.rule == FAIL_JOBSET else FAILED_JOBS


def _note_startup(conditions: Conditions, is_up: bool) -> None:
    holding, other = (_STARTED, _STARTING) if is_up else (_STARTING, _STARTED)
    message = "all its Jobs have started" if is_up else "its Jobs are starting, in order"
    conditions.set(holding, True, f"InOrder{holding}", message)
    conditions.clear(other, f"InOrder{holding}", message)


def _counts(replicated: ReplicatedJob, state: JobState) -> JobCounts:
    name, size = replicated.name, max(replicated.job.size, 1)

    def jobs_of(replicas: Iterable[ReplicaId]) -> Counter[int]:
        return Counter(each.rank // size for each in replicas if each.role == name)

    succeeded = sum(pods >= size for pods in jobs_of(state.succeeded).values())
    waits = not (state.started or state.ending)
    was_restarted = any(key.role == name and p.restarts for key, p in state.partitions.items())
    numbers = range(min(replicated.replicas, MOST_JOBS) if was_restarted else 0)
    own = [state.partitions.get(PartitionId(name, number), FRESH) for number in numbers]
    return JobCounts(
        name,
        ready=0 if state.ending else state.pod_counts.get(name, PodCounts()).ready_partitions,
        succeeded=succeeded,
        failed=len(jobs_of(_culprits(state))),
        active=len(jobs_of(state.active)),
        suspended=replicated.replicas - succeeded if waits else 0,
        job_restarts=tuple(each.restarts for each in own),
        job_restarts_count_towards_max=tuple(each.retries for each in own),
    )


def _culprits(state: JobState) -> Iterator[ReplicaId]:
    """A Job that fails is restarted at once, unless the JobSet fails with it."""
    if state.ending is Ending.FAILED:
        yield from state.failed
        yield from (ReplicaId(last.role, last.rank) for last in state.history[-1:] if state.rule)
