"""What muster puts on the pod template of a job that runs: its scheduling gate, and its labels."""

from collections.abc import Collection, Mapping

from muster import keys
from muster.api.k8s.meta import Json
from muster.api.podspec.inject import with_gate


def mark(template: Json, labels: Mapping[str, str]) -> None:
    metadata = template.get("metadata") or {}
    template["metadata"] = metadata | {"labels": {**(metadata.get("labels") or {}), **labels}}
    template["spec"] = with_gate(template.get("spec") or {})


def unmark(template: Json, labels: Collection[str]) -> None:
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    own = {key: text for key, text in (metadata.get("labels") or {}).items() if key not in labels}
    _set(metadata, "labels", own)
    _set(template, "metadata", metadata)
    gates = spec.get("schedulingGates") or ()
    _set(spec, "schedulingGates", [gate for gate in gates if gate != {"name": keys.GATE}])


def _set(fields: Json, name: str, value: object) -> None:
    """An empty value is left out."""
    if value:
        fields[name] = value
    else:
        fields.pop(name, None)
