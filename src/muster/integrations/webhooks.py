"""The MutatingWebhookConfiguration that registers every integration's webhooks."""

import base64

from muster.api.k8s.crd import MANAGED_BY
from muster.api.k8s.meta import Json
from muster.integrations.registry import WEBHOOKS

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


def webhooks(client_config: Json) -> list[Json]:
    common = {"admissionReviewVersions": ["v1"], "sideEffects": "None"}
    return [
        registration | common | {"clientConfig": _with_path(client_config, webhook.path)}
        for webhook in WEBHOOKS
        for registration in webhook.registrations
    ]


def _with_path(client_config: Json, path: str) -> Json:
    if service := client_config.get("service"):
        return client_config | {"service": service | {"path": service["path"] + path}}
    return client_config | {"url": client_config["url"] + path}
