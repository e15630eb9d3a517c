"""Why a managed job failed. Its job state records that, even after its pods are gone."""

from collections.abc import Iterable

from muster.core.lifecycle.state import Ending, FaultKind, JobState
from muster.view import pods as pod_view
from muster.view.pods import Failure


def reason_and_code(state: JobState, failures: Iterable[Failure]) -> tuple[str, int]:
    """Why a job ended without succeeding, and its exit code."""
    text = state.message
    if state.ending in (Ending.ABORTED, Ending.TERMINATED):
        text = f"it was {state.ending.value.lower()}: {text}"
    if state.ending is Ending.ABORTED:
        text += "; `muster resume` runs it again"
    for incident in reversed(state.history):
        if incident.pod and state.message.startswith(f"{incident.pod}:"):
            return text, incident.exit_code or 1
    if state.ending is not Ending.FAILED:
        return text, 1
    if first := pod_view.first(failures):
        return f"{first.text}; {text}", first.code
    for incident in state.history:
        if incident.fault_kind is FaultKind.PROGRAM and incident.exit_code:
            return f"{incident.pod}: {incident.cause}; {text}", incident.exit_code
    return text, 1
