"""Persistent volumes, their claims and their classes, which can tie a pod to certain nodes."""

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.quantity import Quantity, parse_valid
from muster.api.k8s.selectors import LabelSelector, NodeSelector

_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"  # it overrides `storageClassName`
_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_DEFAULT_CLASS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)


class Status(Model):
    phase: str = ""


class StorageRequest(Model):
    requests: dict[str, Quantity] | None = None


class ClaimSpec(Model):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    selector: LabelSelector | None = None
    resources: StorageRequest = field(default_factory=StorageRequest)


class VolumeClaim(Object):
    API_VERSION = "v1"
    KIND = "PersistentVolumeClaim"
    PLURAL = "persistentvolumeclaims"

    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: Status = field(default_factory=Status)

    @property
    def class_name(self) -> str | None:
        """None if it has yet to get the cluster's default class."""
        return self.metadata.annotations.get(_BETA_CLASS, self.spec.storage_class_name)

    @property
    def selected_node(self) -> str:
        """The node for which kube-scheduler has asked that its volume be provisioned."""
        return self.metadata.annotations.get(_SELECTED_NODE, "")


class VolumeAffinity(Model):
    required: NodeSelector | None = None


class ClaimReference(Model):
    namespace: str = ""
    name: str = ""


class VolumeSpec(Model):
    node_affinity: VolumeAffinity | None = None
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    capacity: dict[str, Quantity] | None = None
    claim_ref: ClaimReference | None = None


class Volume(Object):
    API_VERSION = "v1"
    KIND = "PersistentVolume"
    PLURAL = "persistentvolumes"
    NAMESPACED = False

    spec: VolumeSpec = field(default_factory=VolumeSpec)
    status: Status = field(default_factory=Status)

    @property
    def class_name(self) -> str:
        return self.metadata.annotations.get(_BETA_CLASS, self.spec.storage_class_name)

    def suits(self, claim: ClaimSpec) -> bool:
        """Whether a claim of its class could be bound to it, if it were free."""
        spec, size = self.spec, parse_valid(claim.resources.requests)["storage"]
        return (
            parse_valid(spec.capacity)["storage"] >= size
            and spec.volume_mode == claim.volume_mode
            and {*spec.access_modes} >= {*claim.access_modes}
            and (claim.selector or LabelSelector()).read().matches(self.metadata.labels)
        )


class TopologyRequirement(Model):
    key: str = ""
    values: tuple[str, ...] = ()


class TopologyTerm(Model):
    match_label_expressions: tuple[TopologyRequirement, ...] = ()


class StorageClass(Object):
    API_VERSION = "storage.k8s.io/v1"
    KIND = "StorageClass"
    PLURAL = "storageclasses"
    NAMESPACED = False

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def is_default(self) -> bool:
        return any(self.metadata.annotations.get(key) == "true" for key in _DEFAULT_CLASS)

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")
