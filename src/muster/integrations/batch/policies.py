"""Admission policies that refuse the edits by which a batch Job could bypass its queue."""

from muster.api.installation.policies import on, policy, with_params
from muster.api.k8s.meta import Json, Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import (
    HAS_NO_VOLCANO_QUEUE,
    IS_ADMIN,
    IS_NOT_EXCLUSIVE,
    is_labelled,
)
from muster.api.kueue.grants import SYSTEM_NAMESPACE, VOLCANO_QUEUE_ANNOTATION
from muster.api.kueue.queues import LocalQueue
from muster.core.model.queues import DEFAULT
from muster.integrations.batch import job as batch
from muster.integrations.batch.expressions import (
    IS_OURS,
    IS_QUEUED,
    REPLACES_SOONER,
    is_annotated,
    is_part,
)
from muster.integrations.suspended.parts import has_our_gate
from muster.integrations.suspended.policies import new_job_policy, queue_rules
from muster.integrations.volcano.queue import Queue

_NO_LARGER = " && ".join(
    f"object.spec.?{size}.orValue(0) <= oldObject.spec.?{size}.orValue(0)"
    for size in ("parallelism", "completions")
)
_IS_ELASTIC = f"object.metadata.?annotations[?'{kueue.ELASTIC}'].orValue('').lowerAscii() == 'true'"
_WITHIN_QUOTA = f"({_NO_LARGER} || {_IS_ELASTIC} && {has_our_gate('object.spec.template')})"


def policies() -> list[Json]:
    return [
        *_new_jobs(),
        *_jobs(),
        *_priority_labels(),
        *_beside_local_queues(),
        *_beside_a_volcano_queue(),
    ]


def _new_jobs() -> list[Json]:
    applies = f"{is_labelled('object')} && {IS_OURS} && !{is_part('object')}"
    return new_job_policy("muster-new-jobs", batch.Job, applies)


def _jobs() -> list[Json]:
    stays_part = f"{is_part('oldObject')} && {is_part('object')}"
    return policy(
        "muster-jobs",
        on([batch.Job], "UPDATE"),
        f"{IS_QUEUED} && {IS_OURS} && !({stays_part}) && !{IS_ADMIN}",
        queue_rules(batch.Job)
        | {
            f"oldObject.spec.suspend || {_WITHIN_QUOTA}": (
                f'an admitted Job cannot grow; give it the annotation {kueue.ELASTIC}: "true", or'
                " `muster hold` it first"
            ),
            f"!({REPLACES_SOONER})": (
                "a queued Job's pods would overlap; leave its spec.podReplacementPolicy as it is"
            ),
        },
    )


def _priority_labels() -> list[Json]:
    """An unset variable in a chart gives an empty label, which would demote a job unnoticed."""
    label = f"metadata.?labels[?'{kueue.PRIORITY_CLASS}']"
    return policy(
        "muster-priority-labels",
        on([batch.Job], "UPDATE"),
        f"oldObject.{label}.orValue('') != ''",
        {
            f"object.{label} != optional.of('')": (
                f"the label {kueue.PRIORITY_CLASS} is empty; name a class, or remove the label"
            )
        },
    )


def _beside_local_queues() -> list[Json]:
    """The API server evaluates this once for each LocalQueue of the Job's namespace, if any."""
    return _unlabelled_jobs(
        "muster-unlabelled-jobs",
        LocalQueue,
        "",
        IS_NOT_EXCLUSIVE,
        "this namespace has a LocalQueue, so its Jobs are queued; give this one the label"
        f" {kueue.QUEUE}, with a name that `muster queues` lists",
    )


def _beside_a_volcano_queue() -> list[Json]:
    """Only muster gives a Queue conditions, so this does nothing while Volcano still runs."""
    return _unlabelled_jobs(
        "muster-unannotated-jobs",
        Queue,
        DEFAULT,
        HAS_NO_VOLCANO_QUEUE,
        "this namespace has a Volcano Queue, so its Jobs are queued; submit this one with"
        f" spec.suspend: true and the annotation {VOLCANO_QUEUE_ANNOTATION}",
    )


def _unlabelled_jobs(
    name: str, params: type[Object], which: str, is_open: str, message: str
) -> list[Json]:
    """A policy that lets a Job have pods only through a queue, unless `is_open` is true."""
    annotated = is_annotated("object")
    no_more_pods = f"object.spec.suspend || !oldObject.spec.suspend && {_WITHIN_QUOTA}"
    harmless = f"oldObject == null ? object.spec.suspend && ({annotated}) : {no_more_pods}"
    guard = policy(
        name,
        on([batch.Job], "CREATE", "UPDATE"),
        f"request.namespace != '{SYSTEM_NAMESPACE}' && {IS_OURS}"
        f" && !({is_labelled('object')} && (oldObject == null || {is_labelled('oldObject')}))"
        f" && !{is_part('object')} && !{IS_ADMIN}",
        {f"{is_open} || ({harmless})": message},
    )
    return with_params(guard, params, which)
