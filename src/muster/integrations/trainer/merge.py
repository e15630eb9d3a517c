"""Strategic merge patches, for the parts of a JobSet that a TrainJob can override."""

from typing import Any

from muster.api.errors import BadField
from muster.api.k8s.meta import Json
from muster.api.k8s.strategic_merge import Strategy

# The lists whose items are merged, and the field that matches them up. Any other is replaced.
_MERGE_KEYS = {
    **dict.fromkeys(("replicatedJobs", "containers", "initContainers", "env", "claims"), "name"),
    **dict.fromkeys(("volumes", "imagePullSecrets", "schedulingGates"), "name"),
    "volumeMounts": "mountPath",
}
# An item of these has one source, such as `value` or `valueFrom`, so two cannot be blended.
_WHOLE_ITEMS = ("env", "volumes")
merged = Strategy({field: (key,) for field, key in _MERGE_KEYS.items()}, _WHOLE_ITEMS).merged


def keyed(field: str, items: Any) -> dict[str | int, Json]:
    """The items of one of the lists that are merged, by key. Raises `BadField`."""
    key, items = _MERGE_KEYS[field], items or ()
    if not isinstance(items, list | tuple) or not all(
        isinstance(each, dict) and isinstance(each.get(key), str | int) for each in items
    ):
        raise BadField(f"{field} is malformed; write a list in which every item has a {key}")
    return {each[key]: each for each in items}
