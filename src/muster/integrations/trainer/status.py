"""A job state, written as a TrainJob's status."""

from typing import Annotated

from muster.api.k8s.conditions import Condition, Conditions
from muster.api.schema.crd import WHOLE
from muster.core.lifecycle.state import Ending, JobState, Phase
from muster.core.lifecycle.sync import OUT_OF_TIME
from muster.integrations.jobset.status import JobCounts, ReplicatedStatus
from muster.integrations.trainer.runtime import Snapshot

COMPLETE, FAILED, SUSPENDED = "Complete", "Failed", "Suspended"
DEADLINE_EXCEEDED = "DeadlineExceeded"


class TrainJobStatus(ReplicatedStatus, kw_only=True):
    conditions: tuple[Condition, ...] = ()
    jobs_status: tuple[JobCounts, ...] = ()
    runtime: Annotated[Snapshot, WHOLE] | None = None


def conditions(
    before: TrainJobStatus, state: JobState, now: float, *, paused: bool
) -> tuple[Condition, ...]:
    """There is at most one. The SDK never calls a job that has any, even a false one, running."""
    if state.ending is Ending.COMPLETED and state.phase is Phase.ENDED:
        kind, reason, message = COMPLETE, "AllJobsCompleted", state.message
    elif state.phase is Phase.ENDED:
        reason = DEADLINE_EXCEEDED if state.message == OUT_OF_TIME else "FailedJobs"
        kind, message = FAILED, state.message
    elif paused:
        kind, reason, message = SUSPENDED, SUSPENDED, "spec.suspend is set"
    else:
        return ()
    editor = Conditions((each for each in before.conditions if each.type == kind), 0, now)
    editor.set(kind, True, reason, message)
    return editor.done()
