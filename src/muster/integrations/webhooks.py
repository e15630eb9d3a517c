"""The MutatingWebhookConfiguration that registers every integration's webhooks."""

import base64

from muster.api.installation import names as installation
from muster.api.k8s.crd import MANAGED_BY
from muster.api.k8s.meta import Json
from muster.integrations.pods import webhook as pod_webhook
from muster.integrations.registry import POD_HOOKS, WEBHOOKS

CONFIGURATION = "muster"
KIND = "MutatingWebhookConfiguration"
PATH = "/jobs"


def configuration(url: str, authority: str) -> Json:
    """The whole object, for a controller outside the cluster, which registers itself."""
    bundle = base64.b64encode(authority.encode()).decode()
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": KIND,
        "metadata": {"name": CONFIGURATION, "labels": MANAGED_BY},
        "webhooks": webhooks({"url": url, "caBundle": bundle}),
    }


def webhooks(client_config: Json, own_namespace: str = installation.NAMESPACE) -> list[Json]:
    common = {"admissionReviewVersions": ["v1"], "sideEffects": "None"}
    by_path = {pod_webhook.PATH: pod_webhook.registrations(POD_HOOKS, own_namespace)}
    by_path |= {webhook.path: [*webhook.registrations] for webhook in WEBHOOKS}
    return [
        registration | common | {"clientConfig": _with_path(client_config, path)}
        for path, registrations in by_path.items()
        for registration in registrations
    ]


def _with_path(client_config: Json, path: str) -> Json:
    if service := client_config.get("service"):
        return client_config | {"service": service | {"path": service["path"] + path}}
    return client_config | {"url": client_config["url"] + path}
