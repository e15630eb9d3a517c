"""When a pod loses the finalizer that keeps it as the record of how it ended."""

import math
from collections import Counter
from collections.abc import Iterator

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.podspec.pod_info import role_of
from muster.integrations.composed.headcount import has_succeeded
from muster.integrations.composed.job import ComposedJob

# Seconds for which a deleted pod keeps its group in being. Until then its name is taken.
AWAIT_REPLACEMENT = 30.0


def release_times(job: ComposedJob) -> Iterator[tuple[float, Pod]]:
    """For the pods of a job that has not finished."""
    heads = job.headcount()
    vacant = heads.counts - Counter(map(role_of, heads.members))
    last_loss = max(map(_lost_at, job.pods), default=0.0)
    for pod in reversed(job.pods):
        meta = pod.metadata
        if pod.spec.is_gated or not job.keeps_pods():
            yield (0.0 if meta.deleting or pod.ended else math.inf), pod
        elif pod.live:
            yield math.inf, pod
        elif has_succeeded(pod):  # it counts for as long as its group may go on
            is_given_up = meta.deleting and job.wait_reason()
            yield (last_loss + AWAIT_REPLACEMENT if is_given_up else math.inf), pod
        elif vacant[role_of(pod)] <= 0:  # it has been replaced
            yield 0.0, pod
        else:
            vacant[role_of(pod)] -= 1
            yield (_lost_at(pod) + AWAIT_REPLACEMENT if meta.deleting else math.inf), pod


def _lost_at(pod: Pod) -> float:
    """When it had been both deleted and stopped. 0 if it is not deleted."""
    if not pod.metadata.deleting:
        return 0.0
    ends = filter(None, (each.state.terminated for each in pod.status.container_statuses))
    return max(map(seconds, (pod.metadata.deletion_timestamp, *(e.finished_at for e in ends))))
