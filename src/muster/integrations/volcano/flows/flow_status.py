"""A JobFlow's status, which is also the record of the steps whose Jobs are gone."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import zip_longest

from msgspec import field
from msgspec.structs import replace

from muster.api.k8s.meta import Model
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.job.status import TaskState

SUCCEED, FAILED = "Succeed", "Failed"
COMPLETED = "Completed"
ENDED = (COMPLETED, "Failed", "Terminated")  # for good, unlike a Job that is aborted
PHASES_KEPT = 8  # of each Job


class Period(Model):
    state: str = ""
    start_timestamp: datetime | None = None
    end_timestamp: datetime | None = None


class StepStatus(Model):
    name: str = ""  # the Job's
    state: str = ""
    start_timestamp: datetime | None = None
    end_timestamp: datetime | None = None
    restart_count: int = 0
    running_histories: tuple[Period, ...] = ()


class StepCondition(Model):
    phase: str = ""
    create_time: datetime | None = None
    running_duration: str = ""
    task_status_count: dict[str, TaskState] = field(default_factory=dict)


class FlowState(Model):
    phase: str = ""
    # These two are muster's own.
    reason: str = ""
    message: str = ""


class JobFlowStatus(Model):
    pending_jobs: tuple[str, ...] = ()
    running_jobs: tuple[str, ...] = ()
    failed_jobs: tuple[str, ...] = ()
    completed_jobs: tuple[str, ...] = ()
    terminated_jobs: tuple[str, ...] = ()
    un_know_jobs: tuple[str, ...] = ()
    job_status_list: tuple[StepStatus, ...] = ()
    conditions: dict[str, StepCondition] = field(default_factory=dict)
    state: FlowState = field(default_factory=FlowState)
    ignored_fields: tuple[str, ...] = ()  # muster's own


def step_statuses(before: JobFlowStatus, jobs: Mapping[str, Job]) -> dict[str, StepStatus]:
    """By the Job's name. One that is deleted before it ends counts as terminated."""
    steps = {each.name: each for each in before.job_status_list}
    steps |= {name: _step_status(job) for name, job in jobs.items()}
    return {
        name: step
        if step.state in ENDED or (name in jobs and not jobs[name].metadata.deleting)
        else replace(step, state="Terminated")
        for name, step in sorted(steps.items())
    }


def render(
    before: JobFlowStatus, jobs: Mapping[str, Job], wanted: Iterable[str] | None
) -> JobFlowStatus:
    """`wanted` names the Jobs of all its steps, or is None if its steps cannot be read."""
    steps = step_statuses(before, jobs)

    def named(*states: str) -> tuple[str, ...]:
        return tuple(name for name, step in steps.items() if step.state in states)

    conditions = before.conditions | {name: _condition(job) for name, job in jobs.items()}
    return JobFlowStatus(
        pending_jobs=named("Pending"),
        running_jobs=named("Running", "Completing"),
        failed_jobs=named("Failed"),
        completed_jobs=named(COMPLETED),
        terminated_jobs=named("Terminated", "Terminating"),
        un_know_jobs=named("Restarting", "Aborting", "Aborted"),
        job_status_list=tuple(steps.values()),
        conditions={
            name: replace(conditions.get(name, StepCondition()), phase=step.state)
            for name, step in steps.items()
        },
        state=_state(before, steps, wanted),
    )


def _state(
    before: JobFlowStatus, steps: Mapping[str, StepStatus], wanted: Iterable[str] | None
) -> FlowState:
    completed = {name for name, step in steps.items() if step.state == COMPLETED}
    is_done = wanted is not None and completed >= {*wanted, *steps}
    if is_done or before.state.phase == SUCCEED:
        return FlowState(SUCCEED)
    if failed := [s for s in steps.values() if s.state in ("Failed", "Terminated", "Aborted")]:
        if before.state.phase == FAILED and before.state.message:
            return before.state  # which names the cause, and not a step that failed with it
        text = ", ".join(f"{step.name} is {step.state}" for step in failed[:10])
        return FlowState(FAILED, "StepFailed", text)
    has_started = before.state.phase == "Running" or any(
        step.state != "Pending" for step in steps.values()
    )
    return FlowState("Running" if has_started else "Pending")


def _step_status(job: Job) -> StepStatus:
    status, changes = job.status, job.status.conditions[-PHASES_KEPT:]
    periods = (
        Period(
            each.status, each.last_transition_time, later.last_transition_time if later else None
        )
        for each, later in zip_longest(changes, changes[1:])
    )
    return StepStatus(
        job.metadata.name,
        status.state.phase or "Pending",
        job.metadata.creation_timestamp,
        status.state.last_transition_time if status.state.phase in ENDED else None,
        status.retry_count,
        tuple(periods),
    )


def _condition(job: Job) -> StepCondition:
    return StepCondition(
        create_time=job.metadata.creation_timestamp,
        running_duration=job.status.running_duration,
        task_status_count=job.status.task_status_count,
    )
