"""JSON merge patches."""

from msgspec import Struct

from muster.api.k8s.meta import Json, Object


class Patch(Struct, frozen=True):
    body: Json
    part: str = ""  # a subresource


def conditional(target: Object, body: Json, part: str = "") -> Patch:
    """A patch that the API server refuses if the object has changed since it was read."""
    metadata = {**body.get("metadata", {}), "resourceVersion": target.metadata.resource_version}
    return Patch({**body, "metadata": metadata}, part)


def difference(old: Json, new: Json) -> Json:
    """The merge patch that turns `old` into `new`."""
    patch: Json = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            if inner := difference(old[name], value):
                patch[name] = inner
        elif name not in old or old[name] != value:
            patch[name] = value
    return patch


def with_finalizer(target: Object, finalizer: str, *, present: bool) -> Patch:
    others = [name for name in target.metadata.finalizers if name != finalizer]
    return conditional(target, {"metadata": {"finalizers": others + [finalizer] * present}})
