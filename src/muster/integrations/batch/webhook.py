"""What the webhook changes in a `batch/v1` Job, as JSON patches."""

from collections.abc import Collection, Iterator

from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.queues import LocalQueue
from muster.integrations.batch import job as batch

KEPT_RUNNING = "this Job runs in a queue, and was not suspended; `muster hold` stops it"


def at_creation(
    job: batch.Job, local_queues: Collection[LocalQueue], volcano_queue: str, *, for_volcano: bool
) -> Iterator[Json]:
    """`local_queues` and `volcano_queue` are its namespace's, and matter only if it has no label.

    With `for_volcano`, an annotation that names a Volcano Queue is for Volcano itself to read.
    """
    labels = job.metadata.labels
    confined = any(map(grants.is_exclusive, local_queues))
    if job.other_manager():
        return
    if not (labels.get(kueue.QUEUE) if for_volcano else job.queue_name()):
        default = grants.default_local_queue(local_queues)
        if default and (confined or _stands_alone(job)):
            yield _add("/metadata/labels", labels | {kueue.QUEUE: default})
        elif volcano_queue and not for_volcano:
            named = {grants.VOLCANO_QUEUE: volcano_queue}
            yield _add("/metadata/annotations", job.metadata.annotations | named)
        elif not confined:
            return
    yield _add("/spec/suspend", True)
    if job.spec.template.whole_spec().get("schedulerName") == "volcano":
        yield {"op": "remove", "path": "/spec/template/spec/schedulerName"}
    # Kubernetes takes no policy for pods that restart in place, and none after creation.
    may_have_policy = job.spec.template.whole_spec().get("restartPolicy") == "Never"
    if may_have_policy and job.survives_disruptions() and not job.spec.pod_failure_policy:
        yield _add("/spec/podFailurePolicy", batch.IGNORE_DISRUPTIONS)
        yield _add("/spec/podReplacementPolicy", batch.REPLACE_WHEN)


def at_update(old: batch.Job, new: batch.Job) -> Iterator[Json]:
    """Applying a manifest again undoes nothing of what muster has set."""
    if is_being_suspended(old, new):
        yield _add("/spec/suspend", False)
    if batch.REPLACE_WHEN == old.spec.pod_replacement_policy != new.spec.pod_replacement_policy:
        yield _add("/spec/podReplacementPolicy", batch.REPLACE_WHEN)


def is_being_suspended(old: batch.Job, new: batch.Job) -> bool:
    return batch.UNDO in old.metadata.annotations and new.spec.suspend and not old.spec.suspend


def _stands_alone(job: batch.Job) -> bool:
    """It is not one part of something larger, and has not opted out with an empty label."""
    owner = job.metadata.controller
    return kueue.QUEUE not in job.metadata.labels and (owner is None or owner.kind == "CronJob")


def _add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}
