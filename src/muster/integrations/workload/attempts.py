"""A job's attempts: those that its Workload has stored, and what has happened since."""

from collections.abc import Collection

from muster import keys
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import Attempt, FirstFailure
from muster.api.kueue.workload import Workload
from muster.integrations.interface import GenericJob


def attempts_of(
    job: GenericJob | None, workload: Workload | None, pods: Collection[Pod] = ()
) -> tuple[Attempt, ...]:
    """The last attempts, oldest first. Only the last can have no `ended_at`."""
    return workload.status.muster.attempts if workload else ()


def attempt_of(pod: Pod, job: GenericJob | None, workload: Workload | None) -> int:
    """The number of the attempt for which a pod was started."""
    text = pod.metadata.annotations.get(keys.ATTEMPT, "")
    return int(text) if text.isascii() and text.isdigit() and len(text) < 10 else 1


def first_failure(
    job: GenericJob | None, workload: Workload | None, pods: Collection[Pod] = ()
) -> FirstFailure | None:
    """What failed first in the last attempt in which anything failed."""
    failures = (each.first_failure for each in reversed(attempts_of(job, workload, pods)))
    return next(filter(None, failures), None)
