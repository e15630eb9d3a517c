"""All of an installation but its CRDs and its namespace, in the order in which it is applied."""

import hashlib
import json
import sys

import yaml

from muster.api.installation import names as installation
from muster.api.installation.policies import API_VERSION
from muster.api.k8s.meta import Json
from muster.install.manifests import controller_policies, deployment, rbac
from muster.install.manifests.values import Values, as_json
from muster.integrations import registry, webhooks
from muster.integrations.pods import policies as pod_policies


def manifests(namespace: str, values: Values) -> list[Json]:
    return [each for part in parts(namespace, inputs_of(values)).values() for each in part]


def parts(namespace: str, inputs: Json) -> dict[str, list[Json]]:
    return {
        "roles": rbac.manifests(namespace),
        "policies": [
            *registry.policies(),
            *pod_policies.of_new_pods(namespace),
            *(each for hook in registry.POD_HOOKS for each in hook.policies(namespace)),
            *controller_policies.manifests(namespace),
        ],
        "controller": deployment.manifests(namespace, inputs),
        "webhook": [_webhook(namespace)],
    }


def inputs_of(values: Values) -> Json:
    """What the manifests are filled in with: the values, and two that the chart computes."""
    digest = hashlib.sha256(_compact([values.config, values.files]).encode()).hexdigest()
    return as_json(values) | {"configText": _compact(values.config), "digest": digest}


def namespace_of(name: str) -> Json:
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}


def as_yaml(manifests: list[Json]) -> str:
    plain = json.loads(json.dumps(manifests))  # or a part that is used twice would be an alias
    return yaml.safe_dump_all(plain, sort_keys=False, width=sys.maxsize)


def _webhook(namespace: str) -> Json:
    """It names no authority to trust: each replica adds its own."""
    service = {"namespace": namespace, "name": installation.NAME, "path": webhooks.PATH}
    hooks = webhooks.webhooks({"service": service}, namespace)
    return installation.manifest(API_VERSION, webhooks.KIND, installation.WEBHOOK, webhooks=hooks)


def _compact(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
