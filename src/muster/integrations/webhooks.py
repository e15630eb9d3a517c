"""The admission webhook's protocol: what it is registered for, and what it answers."""

import base64
from collections.abc import Iterable, Sequence

import msgspec
from msgspec import field

from muster.api.k8s.expressions import (
    IS_ADMIN,
    IS_OURS,
    REPLACES_SOONER,
    is_labelled,
    queue_label,
    was_started,
)
from muster.api.k8s.meta import Json, Model
from muster.api.kueue import constants as kueue
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.api.schema import crd
from muster.integrations.batch import job as batch
from muster.integrations.volcano.job import webhook as volcano_webhook

CONFIGURATION = "muster"
KIND = "MutatingWebhookConfiguration"
PATH = "/jobs"
UPDATES = "/updates"  # below that
FIELD_MANAGER = "muster"  # in the options of its own writes


class Request(Model):
    uid: str
    namespace: str = ""
    object: batch.Job = field(default_factory=batch.Job)
    old_object: batch.Job | None = None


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
    """Of new Jobs, only a labelled one that would start at once depends on muster being up.

    Every other is shown to muster too, and goes through as it is if muster does not answer. A
    webhook is called again after later ones only if it was called before them, so this one cannot
    select by the label, which they may add.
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
    stops = f"{was_started('oldObject')} && object.spec.suspend && !oldObject.spec.suspend"
    by_muster = f"request.options.?fieldManager.orValue('') == '{FIELD_MANAGER}'"
    keep_running = {
        "name": "keep-running.jobs.muster.local",
        "matchConditions": _when(f"({stops} || {REPLACES_SOONER}) && !({by_muster})"),
        "failurePolicy": "Fail",
        "timeoutSeconds": 10,
    }
    return [
        every_job | _on_jobs("CREATE", client_config),
        suspend | _on_jobs("CREATE", client_config),
        keep_running | _on_jobs("UPDATE", _below(client_config, UPDATES)),
        volcano_webhook.webhook(_below(client_config, volcano_webhook.PATH)),
    ]


def _below(client_config: Json, path: str) -> Json:
    if service := client_config.get("service"):
        return client_config | {"service": service | {"path": service["path"] + path}}
    return client_config | {"url": client_config["url"] + path}


def _on_jobs(operation: str, client_config: Json) -> Json:
    jobs = {"apiGroups": ["batch"], "apiVersions": ["v1"], "resources": ["jobs"]}
    return {
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "reinvocationPolicy": "IfNeeded",
        "clientConfig": client_config,
        "rules": [jobs | {"operations": [operation]}],
    }


def _when(expression: str) -> list[Json]:
    return [{"name": "needs-muster", "expression": expression}]


def _selector(key: str, operator: str, *values: str) -> Json:
    term: Json = {"key": key, "operator": operator}
    return {"matchExpressions": [term | {"values": list(values)} if values else term]}


def answer(uid: str, changes: Iterable[Json], warnings: Sequence[str] = ()) -> Json:
    response: Json = {"uid": uid, "allowed": True, "warnings": warnings}
    if changes := list(changes):
        response |= {"patchType": "JSONPatch", "patch": msgspec.json.encode(changes)}
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def probe() -> Json:
    """A Job to create as a dry run. It comes back suspended if the webhook is being called."""
    pod = {"restartPolicy": "Never", "containers": [{"name": "probe", "image": "none"}]}
    return {
        "metadata": {"generateName": "muster-probe-", "labels": {kueue.QUEUE: "probe"}},
        "spec": {"template": {"spec": pod}},
    }
