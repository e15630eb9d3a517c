"""Why a managed job failed. Its job state records that, even after its pods are gone."""

from muster.api.kueue.attempts import FirstFailure
from muster.core.lifecycle.state import Ending, FaultKind, JobState


def reason_and_code(state: JobState, first: FirstFailure | None) -> tuple[str, int]:
    """Why a job ended without succeeding, and its exit code."""
    text = state.message
    if state.ending in (Ending.ABORTED, Ending.TERMINATED):
        text = f"it was {state.ending.value.lower()}: {text}"
    if state.ending is Ending.ABORTED:
        text += "; `muster resume` runs it again"
    for incident in reversed(state.history):
        if incident.pod and state.message.startswith(f"{incident.pod}:"):
            return text, incident.exit_code or 1
    if state.ending is not Ending.FAILED or state.cause:
        return text, 1
    if first:
        return f"{first.reason}; {text}", first.exit_code or 1
    for incident in state.history:
        if incident.fault_kind is FaultKind.PROGRAM and incident.exit_code:
            return f"{incident.pod}: {incident.cause}; {text}", incident.exit_code
    return text, 1
