"""The next action for a ClearML task whose Job is still open.

ClearML decides how a task ended. Muster sets a task's status only when the agent no longer can, and
only with a call that leaves an ended task alone.
"""

from msgspec import Struct

from muster.core.lifecycle.state import FaultKind
from muster.integrations.clearml.replies import LONGEST_TEXT
from muster.integrations.clearml.task import SIGNALLED, STOPPING, SUCCEEDED, Entry, Task
from muster.integrations.clearml.task_run import RunPhase, TaskRun

REQUEUED = "muster: back in line"  # the status reason of a task that muster is enqueueing again
FAILED = "muster: its pod failed"
CANCELLED = "muster: its job was cancelled"


class Timeouts(Struct, frozen=True):
    """In seconds, except for `disruptions`."""

    to_stop: float = 60  # for the agent to end its pod, once the task is aborted or over
    to_pull: float = 30  # for a pod's image or Secret to turn up
    to_settle: float = 2  # for a change in ClearML that takes two writes to be complete
    disruptions: int = 100  # after this many, a lost pod fails the task


class ObservedTask(Struct, frozen=True):
    """The task as ClearML shows it. It is read after the Job, so it is at least as recent."""

    task: Task | None  # None if it has been deleted
    entry: Entry | None  # in the Job's queue
    age: float = 0.0  # seconds since the task's status or its entry last changed


class SetStatus(Struct, frozen=True):
    """Set the task's status, unless it has ended."""

    status: str
    reason: str
    message: str = ""


class Enqueue(Struct, frozen=True):
    """Put the task back in its ClearML queue."""

    only_if_queued: bool
    message: str = ""


class SetMessage(Struct, frozen=True):
    """Show the Job's wait reason as the task's status message."""

    message: str


class HaltJob(Struct, frozen=True):
    """Suspend the Job for good, which ends its pod."""


class AllowRestart(Struct, frozen=True):
    """Let the Job start again: its agent never took the task."""


class CloseJob(Struct, frozen=True):
    """Record on the Job how the task ended. The Job's pod is then removed."""

    succeeded: bool
    text: str
    disrupted: bool = False  # the task gets another Job
    keep: bool = True  # False to delete a Job that has nothing to show


Action = SetStatus | Enqueue | SetMessage | HaltJob | AllowRestart | CloseJob


def next_action(
    run: TaskRun, observed: ObservedTask, timeouts: Timeouts, now: float
) -> Action | None:
    task = observed.task
    if task and not task.status and not run.cancelled:
        return None  # it could not be read this time
    if (
        run.cancelled
        and task
        and _is_this_run(run, observed)
        and task.status in ("queued", "in_progress")
    ):
        return SetStatus("stopped", CANCELLED)
    if run.phase is RunPhase.WAITING:
        return _waiting(run, observed)
    if run.phase is RunPhase.ACTIVE:
        return _active(run, observed, timeouts, now)
    if task is None:
        return CloseJob(False, "the task was deleted in ClearML", keep=run.began)
    if task.status == "queued":
        return _never_taken(run, task, observed, timeouts)
    if task.execution.queue not in (None, run.queue):
        return CloseJob(False, "the task was enqueued anew", keep=run.began)
    if task.status == "in_progress" and _is_this_run(run, observed):
        return _left_running(run, task, timeouts)
    if (
        task.status == "stopped"
        and task.status_reason == SIGNALLED
        and task.execution.queue == run.queue
        and _was_disrupted(run, timeouts)
    ):
        return Enqueue(only_if_queued=False, message=_why_it_ended(run))
    return _close(run, task)


def _is_this_run(run: TaskRun, observed: ObservedTask) -> bool:
    """False once the task has been enqueued again, for that enqueueing gets a Job of its own."""
    if observed.task is None or observed.task.execution.queue != run.queue:
        return False
    if observed.task.status == "in_progress":
        return run.began
    return observed.task.status == "queued" and observed.entry in (None, run.entry)


def _waiting(run: TaskRun, observed: ObservedTask) -> Action | None:
    task = observed.task
    if task is None or task.status != "queued" or observed.entry != run.entry:
        return HaltJob()
    message = f"muster: {run.reason}"[:LONGEST_TEXT]
    return SetMessage(message) if run.reason and task.status_message != message else None


def _active(run: TaskRun, observed: ObservedTask, timeouts: Timeouts, now: float) -> Action | None:
    task, overdue = observed.task, observed.age >= timeouts.to_stop
    if run.halted or run.cancelled:
        return None
    if task is None or not _is_this_run(run, observed):
        has_ended = task is not None and task.status not in ("created", "queued")
        is_exiting = run.pod_running and has_ended
        return HaltJob() if overdue or not is_exiting else None
    if task.status_message == STOPPING and overdue:
        return SetStatus("stopped", "muster: the agent did not stop in time")
    pull_overdue = now >= run.pod_since + timeouts.to_pull
    if run.fault and run.fault.kind is FaultKind.MANIFEST and pull_overdue:
        return SetStatus("failed", FAILED, run.fault.text)
    return None


def _never_taken(
    run: TaskRun, task: Task, observed: ObservedTask, timeouts: Timeouts
) -> Action | None:
    """The task is queued, and the Job has no pod."""
    put_back = task.status_reason == REQUEUED
    if not _is_this_run(run, observed):
        if put_back and run.began and observed.entry is not None:
            text = f"the task went back in line: {_why_it_ended(run)}"
            return CloseJob(False, text, disrupted=True)
        return CloseJob(False, "the task was enqueued anew", keep=False)
    if observed.entry is None:
        # A held task is not enqueued, since a new entry would get a new Job at once.
        if run.held if put_back else observed.age < timeouts.to_settle:
            return None
        # Dequeuing a task that muster put back leaves it as it was before, which is `queued`.
        dequeued = run.disruptions and not put_back
        return SetStatus("created", "dequeued") if dequeued else Enqueue(only_if_queued=True)
    if run.phase is RunPhase.STOPPED:
        return AllowRestart()
    if _was_disrupted(run, timeouts):
        text = f"its pod was lost before the task began: {_why_it_ended(run)}"
        return CloseJob(False, text, disrupted=True)
    return SetStatus("failed", FAILED, f"its pod ended before the task began: {_why_it_ended(run)}")


def _left_running(run: TaskRun, task: Task, timeouts: Timeouts) -> Action | None:
    """The pod is gone, and its agent did not say how the task ended."""
    if task.status_message == STOPPING:
        return SetStatus("stopped", "muster: aborted, and its pod is gone")
    if not _was_disrupted(run, timeouts):
        return SetStatus("failed", FAILED, _why_it_ended(run))
    if task.flaw:  # the part that could not be read may show an abort
        return SetStatus("failed", FAILED, f"{_why_it_ended(run)}, and {task.flaw}")
    return SetStatus("queued", REQUEUED, _why_it_ended(run))


def _was_disrupted(run: TaskRun, timeouts: Timeouts) -> bool:
    by_machine = run.fault is not None and run.fault.kind is FaultKind.MACHINE
    return by_machine and not run.cancelled and run.disruptions < timeouts.disruptions


def _why_it_ended(run: TaskRun) -> str:
    if run.fault is None:
        return "its pod ended with exit code 0, and no word from the agent"
    times = f" (after {run.disruptions} disruptions)" if run.disruptions else ""
    return run.fault.text + times


def _close(run: TaskRun, task: Task) -> CloseJob:
    if task.status in SUCCEEDED:
        return CloseJob(True, "the task completed", keep=run.began)
    words = {"failed": "failed", "stopped": "was aborted"}.get(task.status, "was dequeued or reset")
    detail = task.status_message if task.status_reason == FAILED else task.status_reason
    return CloseJob(False, f"the task {words}" + (f": {detail}" if detail else ""), keep=run.began)
