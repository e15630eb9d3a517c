"""The admission webhook's protocol: what it is registered for, and what it answers."""

import base64

import msgspec
from msgspec import field

from muster.formats import batch, crd
from muster.formats.kueue import names
from muster.formats.objects import Json, Model
from muster.formats.volcano import job_update

CONFIGURATION = "muster"
KIND = "MutatingWebhookConfiguration"
PATH = "/jobs"


class Request(Model):
    uid: str
    namespace: str = ""
    object: batch.Job = field(default_factory=batch.Job)


class Review(Model):
    request: Request


def configuration(url: str, authority: str) -> Json:
    """For a controller that registers itself."""
    bundle = base64.b64encode(authority.encode()).decode()
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": KIND,
        "metadata": {"name": CONFIGURATION, "labels": crd.MANAGED_BY},
        "webhooks": webhooks({"url": url, "caBundle": bundle}),
    }


def webhooks(client_config: Json) -> list[Json]:
    """Only a labelled Job that would start at once depends on muster being up.

    A Job without the label is shown to muster in case its namespace has a `default` LocalQueue,
    and goes through as it is if muster does not answer.
    """
    hook = {
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": client_config,
        "rules": [
            {
                "apiGroups": ["batch"],
                "apiVersions": ["v1"],
                "resources": ["jobs"],
                "operations": ["CREATE"],
            }
        ],
    }
    unsuspended = "!has(object.spec.suspend) || !object.spec.suspend"
    for_volcano = "object.spec.template.spec.?schedulerName.orValue('') == 'volcano'"
    suspend = {
        "name": "suspend.jobs.muster.local",
        "objectSelector": _selector(names.QUEUE, "Exists"),
        "matchConditions": [
            {"name": "needs-muster", "expression": f"{unsuspended} || {for_volcano}"}
        ],
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    }
    default_queue = {
        "name": "default-queue.jobs.muster.local",
        "objectSelector": _selector(names.QUEUE, "DoesNotExist"),
        "namespaceSelector": _selector("kubernetes.io/metadata.name", "NotIn", "kube-system"),
        "failurePolicy": "Ignore",
        "timeoutSeconds": 3,
    }
    return [suspend | hook, default_queue | hook, job_update.webhook(client_config)]


def _selector(key: str, operator: str, *values: str) -> Json:
    term: Json = {"key": key, "operator": operator}
    return {"matchExpressions": [term | {"values": list(values)} if values else term]}


def may_default(job: batch.Job) -> bool:
    """A Job that is one part of something larger is not queued by itself."""
    owner = job.metadata.controller
    return names.QUEUE not in job.metadata.labels and (owner is None or owner.kind == "CronJob")


def answer(request: Request, *, use_default_queue: bool) -> Json:
    labels, changes = request.object.metadata.labels, list[Json]()
    if use_default_queue:
        labels = labels | {names.QUEUE: names.DEFAULT_QUEUE}
        changes.append({"op": "add", "path": "/metadata/labels", "value": labels})
    if labels.get(names.QUEUE):
        changes.append({"op": "add", "path": "/spec/suspend", "value": True})
        if request.object.spec.template.whole_spec().get("schedulerName") == "volcano":
            changes.append({"op": "remove", "path": "/spec/template/spec/schedulerName"})
    response: Json = {"uid": request.uid, "allowed": True}
    if changes:
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(changes)}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def probe() -> Json:
    """A Job to create as a dry run. It comes back suspended if the webhook is being called."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "probe", "image": "none"}]}
    return {
        "metadata": {"generateName": "muster-probe-", "labels": {names.QUEUE: "probe"}},
        "spec": {"template": {"spec": pod}},
    }
