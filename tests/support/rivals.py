"""Objects in the shape in which Kueue, Volcano and Kubeflow's operators leave them."""

from muster.local.child import LOOPBACK
from tests.support import manifests
from tests.support.manifests import KUEUE, manifest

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


def guarded(body):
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
