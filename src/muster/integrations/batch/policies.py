"""Admission policies that refuse the edits by which a batch Job could bypass its queue."""

from muster import keys
from muster.api.installation.policies import on, policy, unchanged
from muster.api.k8s.meta import Json, Object
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import IS_ADMIN, is_labelled, queue_label
from muster.api.kueue.grants import SYSTEM_NAMESPACE, VOLCANO_QUEUE_ANNOTATION
from muster.api.kueue.queues import LocalQueue
from muster.core.model.queues import DEFAULT
from muster.integrations.batch import job as batch
from muster.integrations.batch.expressions import (
    IS_OURS,
    IS_QUEUED,
    REPLACES_SOONER,
    is_annotated,
)
from muster.integrations.volcano.queue import Queue

_NO_LARGER = " && ".join(
    f"object.spec.?{size}.orValue(0) <= oldObject.spec.?{size}.orValue(0)"
    for size in ("parallelism", "completions")
)


def policies() -> list[Json]:
    return [
        *_new_jobs(),
        *_jobs(),
        *_priority_labels(),
        *_beside_local_queues(),
        *_beside_a_volcano_queue(),
    ]


def _new_jobs() -> list[Json]:
    """Policies run after all webhooks, so this holds whatever another webhook did to the Job."""
    return policy(
        "muster-new-jobs",
        on([batch.Job], "CREATE"),
        f"{is_labelled('object')} && {IS_OURS} && !object.spec.suspend && !{IS_ADMIN}",
        {"false": "a queued Job is started by muster; submit it with spec.suspend: true"},
    )


def _jobs() -> list[Json]:
    was_suspended, undo = "oldObject.spec.suspend", f"metadata.?annotations[?'{keys.UNDO}']"
    same_queue = f"{queue_label('object')} == {queue_label('oldObject')}"
    same_annotation = unchanged(f"metadata.?annotations[?'{VOLCANO_QUEUE_ANNOTATION}']")
    return policy(
        "muster-jobs",
        on([batch.Job], "UPDATE"),
        f"{IS_QUEUED} && {IS_OURS} && !{IS_ADMIN}",
        {
            f"!{was_suspended} || object.spec.suspend": (
                "a queued Job is started by muster; `muster why` says what it waits for"
            ),
            f"{is_labelled('object')} || !({is_labelled('oldObject')})": (
                "a Job cannot leave the queues; name another queue, or delete it"
            ),
            f"{was_suspended} || {same_queue} && {same_annotation}": (
                "an admitted Job cannot change its queue; `muster hold` it first"
            ),
            f"{was_suspended} || {_NO_LARGER}": (
                "an admitted Job cannot grow; `muster hold` it first"
            ),
            f"!({REPLACES_SOONER})": (
                "a queued Job's pods would overlap; leave its spec.podReplacementPolicy as it is"
            ),
            unchanged(undo): f"the annotation {keys.UNDO} is muster's; leave it as it is",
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
        {"selector": {}},
        f"params.metadata.?annotations[?'{keys.EXCLUSIVE}'].orValue('').lowerAscii() == 'false'",
        "this namespace has a LocalQueue, so its Jobs are queued; give this one the label"
        f" {kueue.QUEUE}, with a name that `muster queues` lists",
    )


def _beside_a_volcano_queue() -> list[Json]:
    """Only muster gives a Queue conditions, so this does nothing while Volcano still runs."""
    return _unlabelled_jobs(
        "muster-unannotated-jobs",
        Queue,
        {"name": DEFAULT},
        f"!has(namespaceObject.metadata.annotations)"
        f" || namespaceObject.metadata.annotations[?'{VOLCANO_QUEUE_ANNOTATION}'].orValue('') == ''"
        " || !params.?status.?conditions.hasValue()",
        "this namespace has a Volcano Queue, so its Jobs are queued; submit this one with"
        f" spec.suspend: true and the annotation {VOLCANO_QUEUE_ANNOTATION}",
    )


def _unlabelled_jobs(
    name: str, params: type[Object], which: Json, is_open: str, message: str
) -> list[Json]:
    """A policy that lets a Job have pods only through a queue, unless `is_open` is true."""
    annotated = is_annotated("object")
    no_more_pods = f"object.spec.suspend || !oldObject.spec.suspend && {_NO_LARGER}"
    harmless = f"oldObject == null ? object.spec.suspend && ({annotated}) : {no_more_pods}"
    rule, binding = policy(
        name,
        on([batch.Job], "CREATE", "UPDATE"),
        f"request.namespace != '{SYSTEM_NAMESPACE}' && {IS_OURS}"
        f" && !({is_labelled('object')} && (oldObject == null || {is_labelled('oldObject')}))"
        f" && !{IS_ADMIN}",
        {f"{is_open} || ({harmless})": message},
    )
    # The policy errs only while the API server does not know the params' kind, and that must not
    # block every Job.
    kind = {"apiVersion": params.API_VERSION, "kind": params.KIND}
    rule["spec"] |= {"paramKind": kind, "failurePolicy": "Ignore"}
    binding["spec"]["paramRef"] = which | {"parameterNotFoundAction": "Allow"}
    return [rule, binding]
