"""Objects in the shape in which Kueue, Volcano and Kubeflow's operators leave them."""

import contextlib
import json
from datetime import UTC, datetime

from muster.install import apply as install_apply
from muster.kube.errors import NotFound
from muster.local.ports import LOOPBACK
from tests.support import manifests
from tests.support.manifests import KUEUE, manifest
from tests.support.waiting import until

LONG_AGO = "2020-01-01T00:00:00Z"
IN_USE = f"{KUEUE}/resource-in-use"
_OPEN = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}


def dead_end(port):
    """A webhook's address, where nothing answers."""
    return {"url": f"https://{LOOPBACK}:{port.number}/"}


def definition(plural, group, kind, *versions, namespaced=True):
    """The last version is the stored one."""
    schema = {"openAPIV3Schema": _OPEN}
    spec = {
        "group": group,
        "scope": "Namespaced" if namespaced else "Cluster",
        "names": {"kind": kind, "plural": plural},
        "versions": [
            {"name": name, "served": True, "storage": name == versions[-1], "schema": schema}
            | {"subresources": {"status": {}}}
            for name in versions
        ],
    }
    name = f"{plural}.{group}"
    return manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", name, spec=spec)


def webhooks(kind, name, hook, group, resource, port):
    rule = {"apiGroups": [group], "apiVersions": ["*"], "resources": [resource]}
    hook = {
        "name": hook,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": dead_end(port),
        "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
    }
    version = "admissionregistration.k8s.io/v1"
    return manifest(version, f"{kind}WebhookConfiguration", name, webhooks=[hook])


def deployment(name, image):
    labels = {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": image}]}}
    spec = {"replicas": 1, "selector": {"matchLabels": labels}, "template": pod}
    return manifest("apps/v1", "Deployment", name, spec=spec)


def owned(body, owner):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")} | {"controller": True}
    return body | {"metadata": body["metadata"] | {"ownerReferences": [reference]}}


def with_finalizer(body):
    return body | {"metadata": body["metadata"] | {"finalizers": [IN_USE]}}


def pod(name, owner, node="node", labels=None, **spec):
    labels = {"job-name": owner["metadata"]["name"]} | (labels or {})
    spec = manifests.template(nodeName=node, **spec)["spec"]
    return owned(manifest("v1", "Pod", name, labels=labels, spec=spec), owner)


def condition(kind):
    return {"type": kind, "status": "True", "reason": kind, "lastTransitionTime": LONG_AGO}


def admitted(**counts):
    """A Workload's status. Each pod has one CPU of the flavor `any`."""
    assignments = [
        {"name": name, "count": n, "flavors": {"cpu": "any"}, "resourceUsage": {"cpu": str(n)}}
        for name, n in counts.items()
    ]
    return {
        "admission": {"clusterQueue": "team", "podSetAssignments": assignments},
        "conditions": [condition("QuotaReserved"), condition("Admitted")],
    }


def lease(name, holder):
    """Renewed just now, and for longer than a test takes."""
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "renewTime": now, "leaseDurationSeconds": 3600}
    return manifest("coordination.k8s.io/v1", "Lease", name, spec=spec)


def address(body):
    """Of an object that is in the namespace `default`, if it is in any."""
    resource, key = install_apply.address(body)
    is_shared = body["kind"].endswith(("Definition", "WebhookConfiguration"))
    return resource, key._replace(namespace=key.namespace or ("" if is_shared else "default"))


async def create(client, body):
    """Of any kind, even one whose CRD has only just been made."""
    resource, key = address(body)

    async def created():
        with contextlib.suppress(NotFound):
            return json.loads(await client.create(resource, key.namespace, body))

    return await until(created, f"{resource} to be served")


async def delete(client, body):
    async def gone():
        try:
            await client.delete(*address(body))
        except NotFound:
            return True

    await until(gone, f"{body['metadata']['name']} to go")
