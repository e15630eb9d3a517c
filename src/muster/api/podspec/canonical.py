"""One spelling for a pod template or a claim, so that two of them can be compared by meaning.

A client with Kubernetes' Go types does not write back what it read. It respells quantities, adds
empty structs, and leaves out zero values, except where the field is a pointer and zero is a choice,
as in `runAsUser: 0` or `emptyDir: {}`.
"""

import contextlib
from typing import Any

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.k8s.meta import Json

_QUANTITY_MAPS = ("requests", "limits", "overhead")
_QUANTITIES = ("sizeLimit", "divisor")
# Users choose the keys of these maps, and an empty value in one is meaningful.
_TEXT_MAPS = ("labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options")
_MAY_BE_BLANK = ("storageClassName", "volumeAttributesClassName")
# For each field, the value that means the same as leaving it out, besides null, "" and [].
_LEFT_OUT: Json = {
    **{name: {} for name in (*_QUANTITY_MAPS, *_TEXT_MAPS, "metadata", "spec", "resources")},
    **{name: {} for name in ("securityContext", "affinity", "nodeAffinity")},
    **{name: {} for name in ("podAffinity", "podAntiAffinity", "preference")},
    **dict.fromkeys(("hostNetwork", "hostPID", "hostIPC", "readOnly"), False),
    **dict.fromkeys(("stdin", "stdinOnce", "tty", "optional", "privileged"), False),
    **dict.fromkeys(("hostPort", "initialDelaySeconds", "timeoutSeconds", "periodSeconds"), 0),
    **dict.fromkeys(("successThreshold", "failureThreshold", "partition"), 0),
    "divisor": "0m",
    "protocol": "TCP",
    "operator": "Equal",
}


def canonical(value: Any, name: str = "") -> Any:
    """The canonical form of the value of a field called `name`. Malformed parts are kept as is."""
    if isinstance(value, list):
        return [canonical(item, name) for item in value]
    if not isinstance(value, dict):
        return _quantity(value) if name in _QUANTITIES else value
    if name in _QUANTITY_MAPS:
        return {key: _quantity(each) for key, each in value.items() if each is not None}
    if name in _TEXT_MAPS:
        return value
    fields = ((key, canonical(each, key)) for key, each in value.items())
    return {key: each for key, each in fields if not _is_left_out(key, each)}


def _is_left_out(name: str, value: object) -> bool:
    return value in (None, [], _LEFT_OUT.get(name)) or (value == "" and name not in _MAY_BE_BLANK)


def _quantity(value: Any) -> Any:
    with contextlib.suppress(BadField):
        return f"{quantity.parse(value, '')}m"
    return value
