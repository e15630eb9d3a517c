"""The webhooks for batch Jobs: when the API server calls them, and what they change."""

from collections.abc import Iterator

from msgspec.structs import replace

from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request, add
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue.expressions import IS_ADMIN, is_labelled, queue_label
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.integrations import submitters
from muster.integrations.batch import job as batch
from muster.integrations.batch import reapply
from muster.integrations.batch.expressions import (
    IS_OURS,
    IS_QUEUED,
    IS_REPLACED,
    REPLACES_SOONER,
    is_annotated,
    is_part,
)
from muster.integrations.integration import NamespaceQueues, Webhook
from muster.integrations.suspended import ownership
from muster.integrations.suspended.expressions import BY_MUSTER, was_started
from muster.integrations.suspended.webhook import is_confined, name_queue

_SET_BY_MUSTER = ("suspend", "parallelism", "completions", "podReplacementPolicy")


def at_creation(job: batch.Job, queues: NamespaceQueues) -> Iterator[Json]:
    """Give a new Job its namespace's default queue if it names none, and suspend it if queued."""
    named = name_queue(job, queues)
    if job.other_manager() or (named is None and not is_confined(queues)):
        return
    yield from named or ()
    yield add("/spec/suspend", True)
    if job.spec.template.whole_spec().get("schedulerName") == "volcano":
        yield {"op": "remove", "path": "/spec/template/spec/schedulerName"}
    # Kubernetes allows a `podFailurePolicy` only with `restartPolicy: Never`, and only at creation.
    may_have_policy = job.spec.template.whole_spec().get("restartPolicy") == "Never"
    if may_have_policy and job.survives_disruptions() and not job.spec.pod_failure_policy:
        yield add("/spec/podFailurePolicy", batch.IGNORE_DISRUPTIONS)
        yield add("/spec/podReplacementPolicy", batch.REPLACE_WHEN)


def _when(expression: str) -> list[Json]:
    return [{"name": "needs-muster", "expression": expression}]


def _selector(key: str, operator: str, *values: str) -> Json:
    term: Json = {"key": key, "operator": operator}
    return {"matchExpressions": [term | {"values": list(values)} if values else term]}


def probe() -> Json:
    """A Job to create as a dry run. It comes back suspended if the webhook is being called."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "probe", "image": "none"}]}
    return {
        "metadata": {"generateName": "muster-probe-", "labels": {kueue.QUEUE: "probe"}},
        "spec": {"template": {"spec": pod}},
    }


def _on_jobs(operation: str) -> Json:
    jobs = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}
    return {"reinvocationPolicy": "IfNeeded", "rules": [jobs | {"operations": [operation]}]}


def _create_registrations() -> list[Json]:
    """While muster is down, a labelled Job is refused if it is unsuspended, or is for Volcano.

    Every other new Job is sent to muster too, and is created unchanged if muster does not answer.
    That webhook cannot select by the queue label, because a later webhook may add the label, and
    the API server calls a webhook again only if it has called it before.
    """
    every_job = {
        "name": "default-queue.jobs.muster.local",
        "namespaceSelector": _selector("kubernetes.io/metadata.name", "NotIn", SYSTEM_NAMESPACE),
        "matchConditions": _when(
            f"!{is_part('object')} && ({queue_label('object')} != optional.of('') || !{IS_ADMIN})"
        ),
    }
    for_volcano = "object.spec.template.spec.?schedulerName.orValue('') == 'volcano'"
    suspend = {
        "name": "suspend.jobs.muster.local",
        "objectSelector": _selector(kueue.QUEUE, "Exists"),
        "matchConditions": _when(
            f"{is_labelled('object')} && {IS_OURS} && (!object.spec.suspend || {for_volcano})"
            f" && !{is_part('object')}"
        ),
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    }
    return [every_job | OPTIONAL | _on_jobs("CREATE"), suspend | _on_jobs("CREATE")]


def _update_registrations() -> list[Json]:
    """While muster is down, only an edit that would stop a Job or overlap its pods is refused."""
    stops = f"{was_started('oldObject')} && object.spec.suspend && !oldObject.spec.suspend"
    keep_running = {
        "name": "keep-running.jobs.muster.local",
        "matchConditions": _when(f"({stops} || {REPLACES_SOONER}) && !({BY_MUSTER})"),
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    }
    may_revert = f"object.spec != oldObject.spec || {IS_REPLACED}"
    names_a_queue = f"{IS_QUEUED} || {is_annotated('oldObject')}"
    applied_again = {
        "name": "reapply.jobs.muster.local",
        "matchConditions": _when(f"!({BY_MUSTER}) && ({names_a_queue}) && ({may_revert})"),
    }
    return [keep_running | _on_jobs("UPDATE"), applied_again | OPTIONAL | _on_jobs("UPDATE")]


def _mutate_new(request: Request[batch.Job], queues: NamespaceQueues) -> Mutation:
    """It names the submitter too, which spares each Job a call of the webhook for that."""
    annotations = submitters.annotations_for(request)
    job = replace(
        request.object, metadata=replace(request.object.metadata, annotations=annotations)
    )
    return Mutation([add("/metadata/annotations", annotations), *at_creation(job, queues)])


def _mutate_update(request: Request[batch.Job], queues: NamespaceQueues) -> Mutation:
    old = request.old_object or request.object
    return reapply.at_update(old, request.object, volcano_runs=queues.volcano_runs)


WEBHOOKS = [
    Webhook("", _create_registrations(), batch.Job, _mutate_new, chooses_queue=True),
    Webhook("/updates", _update_registrations(), batch.Job, _mutate_update, chooses_queue=True),
    ownership.webhook("/ownership", batch.Job, *_SET_BY_MUSTER),
]
