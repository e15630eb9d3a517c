"""Sorting real pods into roles, and the template that stands for each role in a Workload."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from muster import keys
from muster.api.k8s.pod import Pod, PodSpec, SchedulingGate, Template, TemplateMeta
from muster.api.kueue import constants as kueue

_ANNOTATIONS_READ = (keys.GPU_FLAVOR, *kueue.TOPOLOGY_ANNOTATIONS)
# Kueue writes the one that is left out on the pods that it starts, and not on their successors.
_IN_SHAPE = [key for key in kueue.TOPOLOGY_ANNOTATIONS if key != kueue.UNCONSTRAINED_TOPOLOGY]


def role_by_shape(pod: Pod) -> str:
    """The same for pods that are charged and placed alike. A user can write any `role-hash`."""
    spec = pod.spec
    shape = replace(
        _without_placement(spec),
        containers=tuple(replace(each, name="") for each in spec.containers),
        init_containers=tuple(replace(each, name="") for each in spec.init_containers),
        scheduling_gates=(),
    )
    own = pod.metadata.annotations
    asked = {key: own[key] for key in _IN_SHAPE if key in own}
    written = msgspec.json.encode((shape, asked) if asked else shape, order="sorted")
    return hashlib.blake2s(written, digest_size=4).hexdigest()


def only_role(pod: Pod) -> str:
    return kueue.MAIN


def template_of(pods: Sequence[Pod]) -> Template:
    """The first one's spec, as far as muster reads it, with the labels that they all have."""
    first = pods[0].metadata
    labels = dict(first.labels)
    for pod in pods[1:]:
        if not labels.items() <= (own := pod.metadata.labels).items():
            labels = {key: value for key, value in labels.items() if own.get(key) == value}
    annotations = {k: first.annotations[k] for k in _ANNOTATIONS_READ if k in first.annotations}
    spec = msgspec.json.encode(_without_placement(pods[0].spec))
    return Template(TemplateMeta(labels, annotations), msgspec.Raw(spec))


def _without_placement(spec: PodSpec) -> PodSpec:
    """Only claims bear on where a pod goes, so its other volumes are left out too."""
    volumes = (v for v in spec.volumes or () if v.persistent_volume_claim or v.ephemeral)
    gates = tuple(map(SchedulingGate, spec.other_gates))
    return replace(spec, node_name="", scheduling_gates=gates, volumes=tuple(volumes) or None)
