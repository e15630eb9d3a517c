"""The built-in kinds that decide what the API server makes of a pod template."""

from collections.abc import Iterable, Mapping

from msgspec import field

from muster.core.model.constraints import Selector
from muster.formats.objects import Model, Object
from muster.formats.quantity import Quantity
from muster.formats.selectors import NodeSelector, Toleration


class Namespace(Object):
    API_VERSION = "v1"
    KIND = "Namespace"
    PLURAL = "namespaces"
    NAMESPACED = False


class Limit(Model):
    type: str = ""
    default: dict[str, Quantity] | None = None
    default_request: dict[str, Quantity] | None = None
    min: dict[str, Quantity] | None = None
    max: dict[str, Quantity] | None = None
    max_limit_request_ratio: dict[str, Quantity] | None = None


class LimitRangeSpec(Model):
    limits: tuple[Limit, ...] | None = None


class LimitRange(Object):
    API_VERSION = "v1"
    KIND = "LimitRange"
    PLURAL = "limitranges"

    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)


class Overhead(Model):
    pod_fixed: dict[str, Quantity] | None = None


class Scheduling(Model):
    node_selector: dict[str, str] | None = None
    tolerations: tuple[Toleration, ...] = ()


class RuntimeClass(Object):
    API_VERSION = "node.k8s.io/v1"
    KIND = "RuntimeClass"
    PLURAL = "runtimeclasses"
    NAMESPACED = False

    overhead: Overhead = field(default_factory=Overhead)
    scheduling: Scheduling = field(default_factory=Scheduling)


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


Homes = Mapping[tuple[str, str], tuple[Selector, ...]]


def claim_homes(claims: Iterable[VolumeClaim], volumes: Iterable[Volume]) -> Homes:
    """By namespace and name, the nodes that can reach a claim's volume, unless all can."""
    tied = {v.metadata.name: v.spec.node_affinity.required for v in volumes if v.spec.node_affinity}
    return {
        (claim.metadata.namespace, claim.metadata.name): tuple(
            t.read() for t in nodes.node_selector_terms
        )
        for claim in claims
        if (nodes := tied.get(claim.spec.volume_name))
    }


class PriorityClass(Object):
    API_VERSION = "scheduling.k8s.io/v1"
    KIND = "PriorityClass"
    PLURAL = "priorityclasses"
    NAMESPACED = False

    value: int = 0
    global_default: bool = False
    preemption_policy: str = ""
