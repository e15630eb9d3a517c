"""The steps from an incumbent's CRDs to muster's, and the backups that lead back."""

import gzip

import msgspec

from muster import keys
from muster.api.k8s.crd import Definition
from muster.api.k8s.meta import Json, Object
from muster.api.schema import crd

ARRIVING = "muster-arriving"  # a category, by which discovery shows that a CRD has been swapped
KEPT_IN = "kube-system"  # which outlasts the incumbent's namespace, and muster's
_SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields")


def interim(old: Definition, model: type[Object]) -> Json:
    """Muster's schema without muster's marks, so that no controller touches its objects yet.

    It still has each version that objects are stored in, or they could not be read.
    """
    new = crd.definition(model)
    spec, meta = new["spec"], old.metadata
    retired = sorted(set(old.status.stored_versions or ()) - set(model.VERSIONS))
    spec["versions"] += [spec["versions"][0] | {"name": v, "storage": False} for v in retired]
    spec["names"]["categories"] = [ARRIVING]
    return new | {"metadata": {"name": meta.name, "resourceVersion": meta.resource_version}}


def without_conversion(old: Json) -> Json:
    """A patch for a CRD that muster does not replace, whose conversion webhook is going away.

    The garbage collector must still be able to list its objects.
    """
    versions = [each | {"served": each["storage"]} for each in old["spec"]["versions"]]
    return {"spec": {"conversion": {"strategy": "None", "webhook": None}, "versions": versions}}


def backup(stored: Json, group: str) -> Json:
    """A ConfigMap with what to apply to have the object back. Some CRDs fit only compressed."""
    meta = {name: value for name, value in stored["metadata"].items() if name not in _SERVERS_OWN}
    kept = {name: value for name, value in stored.items() if name != "status"} | {"metadata": meta}
    if stored["kind"] == "Deployment":  # whose image may have been changed by the time it is wanted
        meta = {"name": meta["name"], "namespace": meta["namespace"]}
        kept |= {"metadata": meta, "spec": {"replicas": stored["spec"]["replicas"]}}
    parts = ("muster-kept", stored["kind"].lower(), meta.get("namespace"), meta["name"])
    return {
        "metadata": {"name": ".".join(filter(None, parts)), "labels": {keys.KEPT_FROM: group}},
        "binaryData": {"object": gzip.compress(msgspec.json.encode(kept), mtime=0)},
    }
