"""Persistent volumes and their claims, which can tie a pod to certain nodes."""

from collections.abc import Iterable, Mapping

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.selectors import NodeSelector
from muster.core.model.constraints import Selector


class VolumeAffinity(Model):
    required: NodeSelector = field(default_factory=NodeSelector)


class VolumeSpec(Model):
    node_affinity: VolumeAffinity | None = None


class Volume(Object):
    API_VERSION = "v1"
    KIND = "PersistentVolume"
    PLURAL = "persistentvolumes"
    NAMESPACED = False

    spec: VolumeSpec = field(default_factory=VolumeSpec)


class ClaimSpec(Model):
    volume_name: str = ""


class VolumeClaim(Object):
    API_VERSION = "v1"
    KIND = "PersistentVolumeClaim"
    PLURAL = "persistentvolumeclaims"

    spec: ClaimSpec = field(default_factory=ClaimSpec)


ClaimNodes = Mapping[tuple[str, str], tuple[Selector, ...]]


def claim_nodes(claims: Iterable[VolumeClaim], volumes: Iterable[Volume]) -> ClaimNodes:
    """By namespace and name, the nodes that can reach a claim's volume, unless all can."""
    tied = {v.metadata.name: v.spec.node_affinity.required for v in volumes if v.spec.node_affinity}
    return {
        (claim.metadata.namespace, claim.metadata.name): tuple(
            t.read() for t in nodes.node_selector_terms
        )
        for claim in claims
        if (nodes := tied.get(claim.spec.volume_name))
    }
