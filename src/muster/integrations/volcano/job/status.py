"""A job state, written as the status of a Volcano Job."""

from datetime import datetime

from msgspec import field

from muster.api.k8s.meta import Model, moment, seconds
from muster.core.lifecycle.state import Ending, JobState, Phase, PodCounts
from muster.integrations.managed.job import ManagedStatus
from muster.integrations.volcano.job.tasks import Tasks

CONDITIONS_KEPT = 32
_ENDING_PHASES = {
    Ending.COMPLETED: "Completing",
    Ending.TERMINATED: "Terminating",
    Ending.ABORTED: "Aborting",
    Ending.FAILED: "Restarting",  # the phase in which Volcano finds that no retry is left
}


class State(Model):
    phase: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


class Transition(Model):
    status: str
    last_transition_time: datetime | None = None


class TaskState(Model):
    phase: dict[str, int] = field(default_factory=dict)


class JobStatus(ManagedStatus, kw_only=True):
    state: State = field(default_factory=State)
    conditions: tuple[Transition, ...] = ()
    min_available: int = 0
    pending: int = 0
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    terminating: int = 0
    task_status_count: dict[str, TaskState] = field(default_factory=dict)
    version: int = 0
    retry_count: int = 0
    running_duration: str = ""
    controlled_resources: dict[str, str] = field(default_factory=dict)
    first_replicas: dict[str, int] = field(default_factory=dict)  # muster's own; see `Tasks`


def render(
    before: JobStatus, state: JobState, tasks: Tasks, controlled: dict[str, str], now: float
) -> JobStatus:
    phase, conditions = phase_of(state), before.conditions
    if phase != before.state.phase or not conditions:
        conditions = (*conditions, Transition(phase, moment(now)))[-CONDITIONS_KEPT:]
    counts = {task.name: _counts(state, task.name) for task in tasks.tasks}
    created_at = seconds(tasks.meta.creation_timestamp)
    return JobStatus(
        state=State(phase, state.message, conditions[-1].last_transition_time),
        conditions=conditions,
        min_available=tasks.minimum,
        pending=sum(pods.pending for pods in state.pod_counts.values()),
        running=sum(pods.running for pods in state.pod_counts.values()),
        succeeded=len(state.succeeded),
        failed=len(state.failed),
        terminating=sum(pods.terminating for pods in state.pod_counts.values()),
        task_status_count={task: TaskState(phases) for task, phases in counts.items() if phases},
        version=version_of(state),
        retry_count=state.retries,
        running_duration=_duration(state.ended_at - created_at) if state.ended_at else "",
        controlled_resources=controlled,
        first_replicas=before.first_replicas or {t.name: t.replicas for t in tasks.tasks},
    )


def phase_of(state: JobState) -> str:
    if state.ending is None:
        return state.phase.value
    return state.ending.value if state.phase is Phase.ENDED else _ENDING_PHASES[state.ending]


def version_of(state: JobState) -> int:
    return max(state.attempt - 1, 0)


def _counts(state: JobState, task: str) -> dict[str, int]:
    pods = state.pod_counts.get(task, PodCounts())
    counts = {
        "Pending": pods.pending,
        "Running": pods.running,
        "Succeeded": state.count(state.succeeded, task),
        "Failed": state.count(state.failed, task),
    }
    return {phase: count for phase, count in counts.items() if count}


def _duration(span: float) -> str:
    minutes, rest = divmod(max(round(span), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes}m{rest}s"
    return f"{minutes}m{rest}s" if minutes else f"{rest}s"


def found_state(status: JobStatus) -> JobState:
    """The job state in a status that Volcano wrote. A job that is still ending counts as ended."""
    endings = {ending.value: ending for ending in Ending} | {
        "Completing": Ending.COMPLETED,
        "Terminating": Ending.TERMINATED,
        "Aborting": Ending.ABORTED,
    }
    return JobState(
        ending=endings.get(status.state.phase),
        attempt=status.version,
        retries=status.retry_count,
        ended_at=seconds(status.state.last_transition_time) or None,
    )
