"""What the life of a job whose pods muster makes has to tell, even once those pods are gone."""

from collections.abc import Iterable

from muster.core.lifecycle.state import Blame, Ending, Life
from muster.view import pods as pod_view
from muster.view.pods import Failure


def verdict(life: Life, failures: Iterable[Failure]) -> tuple[str, int]:
    """Why a job ended without succeeding, and its exit code."""
    text = life.message
    if life.ending in (Ending.ABORTED, Ending.TERMINATED):
        text = f"it was {life.ending.value.lower()}: {text}"
    if life.ending is Ending.ABORTED:
        text += "; `muster resume` runs it again"
    for incident in reversed(life.history):
        if incident.pod and life.message.startswith(f"{incident.pod}:"):
            return text, incident.exit_code or 1
    if life.ending is not Ending.FAILED:
        return text, 1
    if first := pod_view.first(failures):
        return f"{first.text}; {text}", first.code
    for incident in life.history:
        if incident.blame is Blame.PROGRAM and incident.exit_code:
            return f"{incident.pod}: {incident.cause}; {text}", incident.exit_code
    return text, 1
