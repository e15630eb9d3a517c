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
    """The nodes that can reach each claim's volume, by the claim's namespace and name.

    A claim that every node can reach is left out.
    """
    terms = {
        volume.metadata.name: affinity.required.node_selector_terms
        for volume in volumes
        if (affinity := volume.spec.node_affinity)
    }
    return {
        (claim.metadata.namespace, claim.metadata.name): tuple(term.read() for term in required)
        for claim in claims
        if (required := terms.get(claim.spec.volume_name)) is not None
    }
