"""The name of a pod's role in its group.

It is the digest that Kueue computes, so that after a take-over a replacement finds its pod set.
"""

import hashlib

import msgspec

from muster.api.k8s.meta import Json

_FIELDS = (
    *("affinity", "nodeSelector", "overhead", "priority", "resourceClaims", "runtimeClassName"),
    *("tolerations", "topologySpreadConstraints"),
)


def role_hash(spec: Json) -> str:
    """`spec` must have its fields in the order in which the API server sent them."""
    shape = {name: spec.get(name) for name in _FIELDS}
    for kind in ("containers", "initContainers"):
        shape[kind] = [_container(each) for each in spec.get(kind) or ()] or None
    if "resources" in spec:
        shape["resources"] = spec["resources"].get("requests")
    text = msgspec.json.encode({"spec": dict(sorted(shape.items()))})
    return hashlib.sha256(text).hexdigest()[:8]


def _container(container: Json) -> Json:
    requests = container.get("resources", {}).get("requests")
    return {"ports": container.get("ports"), "resources": {"requests": requests}}
