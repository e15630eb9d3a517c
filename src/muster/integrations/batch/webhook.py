"""The webhooks for batch Jobs: when the API server calls them, and what they change."""

from collections.abc import Iterator

from muster import keys
from muster.api.k8s.admission_review import Mutation, Request
from muster.api.k8s.meta import Json
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.expressions import IS_ADMIN, is_labelled, queue_label
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.integrations.batch import job as batch
from muster.integrations.batch.expressions import IS_OURS, REPLACES_SOONER, was_started
from muster.integrations.integration import NamespaceQueues, Webhook

FIELD_MANAGER = "muster"  # marks the controller's own writes
KEPT_RUNNING = "this Job runs in a queue, and was not suspended; `muster hold` stops it"


def at_creation(job: batch.Job, queues: NamespaceQueues) -> Iterator[Json]:
    """Give a new Job its namespace's default queue if it names none, and suspend it if queued."""
    local_queues, volcano_queue = queues.local_queues, queues.volcano_queue
    labels = job.metadata.labels
    confined = any(map(grants.is_exclusive, local_queues))
    if job.other_manager():
        return
    if not (labels.get(kueue.QUEUE) if queues.volcano_runs else job.queue_name()):
        default = grants.default_local_queue(local_queues)
        if default and (confined or _stands_alone(job)):
            yield _add("/metadata/labels", labels | {kueue.QUEUE: default})
        elif volcano_queue and not queues.volcano_runs:
            named = {grants.VOLCANO_QUEUE_ANNOTATION: volcano_queue}
            yield _add("/metadata/annotations", job.metadata.annotations | named)
        elif not confined:
            return
    yield _add("/spec/suspend", True)
    if job.spec.template.whole_spec().get("schedulerName") == "volcano":
        yield {"op": "remove", "path": "/spec/template/spec/schedulerName"}
    # Kubernetes allows a `podFailurePolicy` only with `restartPolicy: Never`, and only at creation.
    may_have_policy = job.spec.template.whole_spec().get("restartPolicy") == "Never"
    if may_have_policy and job.survives_disruptions() and not job.spec.pod_failure_policy:
        yield _add("/spec/podFailurePolicy", batch.IGNORE_DISRUPTIONS)
        yield _add("/spec/podReplacementPolicy", batch.REPLACE_WHEN)


def at_update(old: batch.Job, new: batch.Job) -> Iterator[Json]:
    """Keep what muster has set on a running Job when its manifest is applied again."""
    if is_being_suspended(old, new):
        yield _add("/spec/suspend", False)
    if batch.REPLACE_WHEN == old.spec.pod_replacement_policy != new.spec.pod_replacement_policy:
        yield _add("/spec/podReplacementPolicy", batch.REPLACE_WHEN)


def is_being_suspended(old: batch.Job, new: batch.Job) -> bool:
    return keys.UNDO in old.metadata.annotations and new.spec.suspend and not old.spec.suspend


def _stands_alone(job: batch.Job) -> bool:
    """Whether the Job is not part of a larger one, and has not opted out by an empty label."""
    owner = job.metadata.controller
    return kueue.QUEUE not in job.metadata.labels and (owner is None or owner.kind == "CronJob")


def _add(path: str, value: object) -> Json:
    return {"op": "add", "path": path, "value": value}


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
        "matchConditions": _when(f"{queue_label('object')} != optional.of('') || !{IS_ADMIN}"),
        "failurePolicy": "Ignore",
        "timeoutSeconds": 3,
    }
    for_volcano = "object.spec.template.spec.?schedulerName.orValue('') == 'volcano'"
    suspend = {
        "name": "suspend.jobs.muster.local",
        "objectSelector": _selector(kueue.QUEUE, "Exists"),
        "matchConditions": _when(
            f"{is_labelled('object')} && {IS_OURS} && (!object.spec.suspend || {for_volcano})"
        ),
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    }
    return [every_job | _on_jobs("CREATE"), suspend | _on_jobs("CREATE")]


def _update_registrations() -> list[Json]:
    stops = f"{was_started('oldObject')} && object.spec.suspend && !oldObject.spec.suspend"
    by_muster = f"request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}'"
    keep_running = {
        "name": "keep-running.jobs.muster.local",
        "matchConditions": _when(f"({stops} || {REPLACES_SOONER}) && !({by_muster})"),
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    }
    return [keep_running | _on_jobs("UPDATE")]


def _mutate_new(request: Request[batch.Job], queues: NamespaceQueues) -> Mutation:
    return Mutation(list(at_creation(request.object, queues)))


def _mutate_update(request: Request[batch.Job], _: NamespaceQueues) -> Mutation:
    old, new = request.old_object or request.object, request.object
    return Mutation(list(at_update(old, new)), [KEPT_RUNNING] * is_being_suspended(old, new))


ON_CREATE = Webhook("", _create_registrations(), batch.Job, _mutate_new, chooses_queue=True)
ON_UPDATE = Webhook("/updates", _update_registrations(), batch.Job, _mutate_update)
