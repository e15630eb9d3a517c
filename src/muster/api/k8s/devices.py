"""Dynamic Resource Allocation: claims for devices, their classes, and the slices that offer them.

Kubernetes serves these kinds from 1.34 on.
"""

from typing import ClassVar

from msgspec import field

from muster.api.k8s.meta import Model, Object
from muster.api.k8s.quantity import Quantity
from muster.api.k8s.selectors import NodeSelector, Toleration

GROUP = "resource.k8s.io"


class Expression(Model):
    expression: str = ""


class DeviceSelector(Model):
    cel: Expression = field(default_factory=Expression)


class CapacityRequests(Model):
    requests: dict[str, Quantity] | None = None


class ExactRequest(Model):
    """A request's `exactly`, or one choice of its `firstAvailable`."""

    name: str = ""  # of a choice
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests = field(default_factory=CapacityRequests)

    @property
    def wants_all(self) -> bool:
        return self.allocation_mode != "ExactCount"


class Request(Model):
    name: str = ""
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()

    @property
    def choices(self) -> tuple[ExactRequest, ...]:
        return (self.exactly,) if self.exactly else self.first_available


class Constraint(Model):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Model):
    requests: tuple[Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()


class ClaimSpec(Model):
    devices: DeviceClaim = field(default_factory=DeviceClaim)


class AllocatedDevice(Model):
    request: str = ""
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool = False
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] | None = None


class AllocatedDevices(Model):
    results: tuple[AllocatedDevice, ...] = ()


class Allocation(Model):
    devices: AllocatedDevices = field(default_factory=AllocatedDevices)
    node_selector: NodeSelector | None = None


class Consumer(Model):
    resource: str = ""
    name: str = ""
    uid: str = ""


class ClaimStatus(Model):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class _Kind(Object):
    API_VERSION: ClassVar[str] = f"{GROUP}/v1"


class ResourceClaim(_Kind):
    KIND = "ResourceClaim"
    PLURAL = "resourceclaims"

    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus = field(default_factory=ClaimStatus)


class TemplateSpec(Model):
    spec: ClaimSpec = field(default_factory=ClaimSpec)


class ResourceClaimTemplate(_Kind):
    KIND = "ResourceClaimTemplate"
    PLURAL = "resourceclaimtemplates"

    spec: TemplateSpec = field(default_factory=TemplateSpec)


class ClassSpec(Model):
    selectors: tuple[DeviceSelector, ...] = ()
    extended_resource_name: str = ""


class DeviceClass(_Kind):
    KIND = "DeviceClass"
    PLURAL = "deviceclasses"
    NAMESPACED = False

    spec: ClassSpec = field(default_factory=ClassSpec)


class Attribute(Model):
    """One of the four is set."""

    integer: int | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")
    string: str | None = None
    version: str | None = None


class ValidRange(Model):
    min: Quantity | None = None
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(Model):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None


class Capacity(Model):
    value: Quantity = "0"
    request_policy: RequestPolicy | None = None


class Counter(Model):
    value: Quantity = "0"


class CounterConsumption(Model):
    counter_set: str = ""
    counters: dict[str, Counter] = field(default_factory=dict)


class CounterSet(Model):
    name: str = ""
    counters: dict[str, Counter] = field(default_factory=dict)


class DeviceTaint(Model):
    key: str = ""
    value: str = ""
    effect: str = ""


class Device(Model):
    name: str = ""
    attributes: dict[str, Attribute] = field(default_factory=dict)
    capacity: dict[str, Capacity] = field(default_factory=dict)
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    allow_multiple_allocations: bool = False
    # If its slice has `perDeviceNodeSelection`:
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False


class Pool(Model):
    name: str = ""
    generation: int = 0
    resource_slice_count: int = 1


class SliceSpec(Model):
    driver: str = ""
    pool: Pool = field(default_factory=Pool)
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(_Kind):
    KIND = "ResourceSlice"
    PLURAL = "resourceslices"
    NAMESPACED = False

    spec: SliceSpec = field(default_factory=SliceSpec)


DEVICE_KINDS: tuple[type[Object], ...] = (
    ResourceClaim,
    ResourceClaimTemplate,
    DeviceClass,
    ResourceSlice,
)
