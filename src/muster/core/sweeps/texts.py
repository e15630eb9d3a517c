"""What a job says when its array or its dependencies keep it waiting, or end it.

No text has a count of members, or it would have to be written again whenever one of them ends.
"""

from collections.abc import Sequence

from muster import keys
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.sweeps.model import Dependency, JobFacts
from muster.core.workload.info import Outcome

MOST_NAMED = 3
DEPENDS_ON_ITSELF = (
    f"it depends on itself, directly or through other jobs; correct {keys.AFTER_OK} and"
    f" {keys.AFTER_ANY}, and submit it again"
)


def array_limit(array: str, limit: int) -> WaitReason:
    text = f"waiting for its turn in the array {array}, which runs {limit} at once"
    return WaitReason(WaitCode.ARRAY_LIMIT, text)


def dependencies(unmet: Sequence[tuple[Dependency, bool]]) -> WaitReason:
    """Each comes with whether it, or part of it, is missing."""
    named = [
        f"{each.name} to {'succeed' if each.must_succeed else 'end'}"
        + " (not found in full: still being submitted, or deleted)" * missing
        for each, missing in unmet[:MOST_NAMED]
    ]
    others = ", and for others" * (len(unmet) > MOST_NAMED)
    return WaitReason(WaitCode.DEPENDENCY, f"waiting for {', and '.join(named)}{others}")


def failed(dependency: Dependency, job: JobFacts | None) -> str:
    """`job` is the one that did not succeed, or None if it is missing."""
    subject = f"its dependency {dependency.name}"
    if job is None:
        return f"{subject} is not in this namespace in full, and was not seen to succeed"
    what = "failed" if job.outcome is Outcome.FAILED else "was deleted before it ended"
    if job.uid == dependency.target:
        return f"{subject} {what}"
    return f"{subject} did not succeed: {job.name} {what}"
