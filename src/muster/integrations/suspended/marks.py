"""What muster puts on the pod template of a job that runs: its scheduling gate, and its labels."""

from collections.abc import Collection, Iterable, Mapping

from msgspec import field

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import Template
from muster.api.kueue import constants as kueue
from muster.api.kueue.check_reader import AddedKeys
from muster.api.kueue.workload import PodSet
from muster.api.podspec.inject import INJECTED_FIELDS, with_gate


class Injected(Model):
    """What Kueue put on a template when it started the job."""

    pod_spec: Json = field(default_factory=dict)  # the changed fields' old values; None if absent
    labels: tuple[str, ...] = ()
    annotations: tuple[str, ...] = ()


def markable(pod_sets: Iterable[PodSet]) -> tuple[PodSet, ...]:
    """The API server refuses a pod that has both a node and a gate. Raises `BadField`."""
    pod_sets = tuple(pod_sets)
    if named := [each.name for each in pod_sets if each.template.pod_spec().node_name]:
        raise BadField(
            f"the pod template of {named[0]} has nodeName, which a queued pod cannot have; choose"
            " the node with a nodeSelector for kubernetes.io/hostname"
        )
    return pod_sets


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


def injected(written: Template, started: Json, by_checks: AddedKeys) -> Injected:
    before, after = written.whole_spec(), started.get("spec") or {}
    changed = (name for name in INJECTED_FIELDS if before.get(name) != after.get(name))
    added = (
        (started.get("metadata") or {}).get("labels") or {}
    ).keys() - written.metadata.labels.keys()
    labels = sorted(key for key in added if key.startswith(f"{kueue.GROUP}/"))
    replaced = {name: before.get(name) for name in changed}
    return Injected(replaced, (*labels, *by_checks.labels), by_checks.annotations)


def restore(template: Json, change: Injected) -> None:
    if change.annotations and (metadata := template.get("metadata")):
        own = (metadata.get("annotations") or {}).items()
        _set(metadata, "annotations", {k: v for k, v in own if k not in change.annotations})
    unmark(template, change.labels)
    for name in change.pod_spec.keys() & INJECTED_FIELDS:
        _set(template.get("spec") or {}, name, change.pod_spec[name])


def _set(fields: Json, name: str, value: object) -> None:
    """An empty value is left out."""
    if value:
        fields[name] = value
    else:
        fields.pop(name, None)
