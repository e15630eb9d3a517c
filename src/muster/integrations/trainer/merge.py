"""Strategic merge patches, for the parts of a JobSet that a TrainJob can override."""

from typing import Any

from muster.api.errors import BadField
from muster.api.k8s.meta import Json

# The lists whose items are merged, and the field that matches them up. Any other is replaced.
_MERGE_KEYS = {
    **dict.fromkeys(("replicatedJobs", "containers", "initContainers", "env", "claims"), "name"),
    **dict.fromkeys(("volumes", "imagePullSecrets", "schedulingGates"), "name"),
    "volumeMounts": "mountPath",
}
# An item of these has one source, such as `value` or `valueFrom`, so two cannot be blended.
_WHOLE_ITEMS = ("env", "volumes")


def merged(base: Json, patch: Json) -> Json:
    """It changes neither. A None in the patch sets nothing. Raises `BadField`."""
    changes = {k: _value(k, base.get(k), new) for k, new in patch.items() if new is not None}
    return base | changes


def _value(field: str, old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return merged(old, new)
    if field not in _MERGE_KEYS or not isinstance(new, list | tuple):
        return new
    items = keyed(field, old)
    for key, item in keyed(field, new).items():
        items[key] = item if field in _WHOLE_ITEMS else merged(items.get(key, {}), item)
    return list(items.values())


def keyed(field: str, items: Any) -> dict[str | int, Json]:
    """The items of one of the lists that are merged, by key. Raises `BadField`."""
    key, items = _MERGE_KEYS[field], items or ()
    if not isinstance(items, list | tuple) or not all(
        isinstance(each, dict) and isinstance(each.get(key), str | int) for each in items
    ):
        raise BadField(f"{field} is malformed; write a list in which every item has a {key}")
    return {each[key]: each for each in items}
