"""The next thing to do for one task that has an open Job. Pure.

ClearML says how a task ended. Muster writes a status only where the agent can no longer do so, and
only with a call that leaves an ended task alone.
"""

from msgspec import Struct

from muster.core.lifecycle.state import FaultKind
from muster.integrations.clearml.controllers.runs import Run, Stage
from muster.integrations.clearml.replies import LONGEST_TEXT
from muster.integrations.clearml.task import SIGNALLED, STOPPING, SUCCEEDED, Entry, Task

REQUEUED = "muster: back in line"  # as the reason of a task that muster is putting back
FAILED = "muster: its pod failed"
CANCELLED = "muster: its job was cancelled"


class Deadlines(Struct, frozen=True):
    """In seconds, but for the last."""

    to_stop: float = 60  # for the agent to end its pod, once the task is aborted or over
    to_pull: float = 30  # for a pod's image or Secret to turn up
    to_steady: float = 2  # for a change in ClearML that takes two writes to be complete
    disruptions: int = 100


class Sighting(Struct, frozen=True):
    """What ClearML showed, read after the Job was."""

    task: Task | None  # None if it has been deleted
    entry: Entry | None  # in the Job's queue
    age: float = 0.0  # for how long both have been as they are


class Move(Struct, frozen=True):
    """Set the task's status, unless it has ended."""

    status: str
    reason: str
    message: str = ""


class Enqueue(Struct, frozen=True):
    only_if_queued: bool
    message: str = ""


class Tell(Struct, frozen=True):
    message: str


class Halt(Struct, frozen=True):
    """Suspend the Job for good, which ends its pod."""


class Rearm(Struct, frozen=True):
    """Let the Job start again: its agent never took the task."""


class Close(Struct, frozen=True):
    """Put the verdict on the Job, and remove its pod."""

    succeeded: bool
    text: str
    disrupted: bool = False  # the task gets another Job
    keep: bool = True  # False to delete a Job that has nothing to show


Action = Move | Enqueue | Tell | Halt | Rearm | Close


def decide(run: Run, seen: Sighting, deadlines: Deadlines, now: float) -> Action | None:
    task = seen.task
    if task and not task.status and not run.cancelled:
        return None  # it could not be read this time
    if run.cancelled and task and _is_ours(run, seen) and task.status in ("queued", "in_progress"):
        return Move("stopped", CANCELLED)
    if run.stage is Stage.WAITING:
        return _waiting(run, seen)
    if run.stage is Stage.ACTIVE:
        return _active(run, seen, deadlines, now)
    if task is None:
        return Close(False, "the task was deleted in ClearML", keep=run.began)
    if task.status == "queued":
        return _never_taken(run, task, seen, deadlines)
    if task.execution.queue not in (None, run.queue):
        return Close(False, "the task was enqueued anew", keep=run.began)
    if task.status == "in_progress" and _is_ours(run, seen):
        return _left_running(run, task, deadlines)
    if (
        task.status == "stopped"
        and task.status_reason == SIGNALLED
        and task.execution.queue == run.queue
        and _was_disrupted(run, deadlines)
    ):
        return Enqueue(only_if_queued=False, message=_cause(run))
    return _verdict(run, task)


def _is_ours(run: Run, seen: Sighting) -> bool:
    """Whether the task is still on the enqueueing that this Job stands for."""
    if seen.task is None or seen.task.execution.queue != run.queue:
        return False
    if seen.task.status == "in_progress":
        return run.began
    return seen.task.status == "queued" and seen.entry in (None, run.entry)


def _waiting(run: Run, seen: Sighting) -> Action | None:
    task = seen.task
    if task is None or task.status != "queued" or seen.entry != run.entry:
        return Halt()
    message = f"muster: {run.reason}"[:LONGEST_TEXT]
    return Tell(message) if run.reason and task.status_message != message else None


def _active(run: Run, seen: Sighting, deadlines: Deadlines, now: float) -> Action | None:
    task, overdue = seen.task, seen.age >= deadlines.to_stop
    if run.halted or run.cancelled:
        return None
    if task is None or not _is_ours(run, seen):
        winding_up = (
            run.pod_running and task is not None and task.status not in ("created", "queued")
        )
        return Halt() if overdue or not winding_up else None
    if task.status_message == STOPPING and overdue:
        return Move("stopped", "muster: the agent did not stop in time")
    if (
        run.trouble
        and run.trouble.kind is FaultKind.MANIFEST
        and now >= run.pod_since + deadlines.to_pull
    ):
        return Move("failed", FAILED, run.trouble.text)
    return None


def _never_taken(run: Run, task: Task, seen: Sighting, deadlines: Deadlines) -> Action | None:
    """The task is queued, and the Job has no pod."""
    put_back = task.status_reason == REQUEUED
    if not _is_ours(run, seen):
        again = put_back and run.began and seen.entry is not None
        text = (
            f"the task went back in line: {_cause(run)}" if again else "the task was enqueued anew"
        )
        return Close(False, text, disrupted=again, keep=again)
    if seen.entry is None:
        # A task on hold gets no entry, for which a new Job would be made at once.
        if run.held if put_back else seen.age < deadlines.to_steady:
            return None
        # Dequeuing a task that muster put back leaves it as it was before, which is `queued`.
        dequeued = run.disruptions and not put_back
        return Move("created", "dequeued") if dequeued else Enqueue(only_if_queued=True)
    if run.stage is Stage.STOPPED:
        return Rearm()
    if _was_disrupted(run, deadlines):
        return Close(
            False, f"its pod was lost before the task began: {_cause(run)}", disrupted=True
        )
    return Move("failed", FAILED, f"its pod ended before the task began: {_cause(run)}")


def _left_running(run: Run, task: Task, deadlines: Deadlines) -> Action | None:
    """The pod is gone, and its agent did not say how the task ended."""
    if task.status_message == STOPPING:
        return Move("stopped", "muster: aborted, and its pod is gone")
    if not _was_disrupted(run, deadlines):
        return Move("failed", FAILED, _cause(run))
    if task.flaw:  # it may hide an abort
        return Move("failed", FAILED, f"{_cause(run)}, and {task.flaw}")
    return Move("queued", REQUEUED, _cause(run))


def _was_disrupted(run: Run, deadlines: Deadlines) -> bool:
    by_machine = run.trouble is not None and run.trouble.kind is FaultKind.MACHINE
    return by_machine and not run.cancelled and run.disruptions < deadlines.disruptions


def _cause(run: Run) -> str:
    if run.trouble is None:
        return "its pod ended with exit code 0, and no word from the agent"
    times = f" (after {run.disruptions} disruptions)" if run.disruptions else ""
    return run.trouble.text + times


def _verdict(run: Run, task: Task) -> Close:
    if task.status in SUCCEEDED:
        return Close(True, "the task completed", keep=run.began)
    words = {"failed": "failed", "stopped": "was aborted"}.get(task.status, "was dequeued or reset")
    detail = task.status_message if task.status_reason == FAILED else task.status_reason
    return Close(False, f"the task {words}" + (f": {detail}" if detail else ""), keep=run.began)
