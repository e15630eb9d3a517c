"""Dynamic Resource Allocation: the devices that drivers publish, and what a pod claims of them."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from muster.core.model.constraints import Selector, Taint, Toleration


class DeviceFilter(Struct, frozen=True, cache_hash=True):
    """Which devices will do for a request."""

    device_class: str
    selectors: tuple[str, ...] = ()  # CEL expressions: the class's, and then the request's own
    tolerations: tuple[Toleration, ...] = ()


class DeviceRequest(Struct, frozen=True):
    """A request's `exactly`, or one entry of its `firstAvailable`."""

    filter: DeviceFilter
    count: int | None = 1  # None for `allocationMode: All`
    match_attributes: tuple[int, ...] = ()  # the claim's constraints that bind it, by position
    admin_access: bool = False  # it may use devices that are allocated, and takes none


class DeviceClaim(Struct, frozen=True, cache_hash=True):
    """A ResourceClaim that a pod has, or will get from a template."""

    requests: tuple[tuple[DeviceRequest, ...], ...]  # for each request, its choices in order
    match_attributes: tuple[str, ...] = ()  # the attribute of each `matchAttribute` constraint
    shared: str = ""  # `namespace/name` of a claim that is named directly, so that pods share it


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Version(NamedTuple):
    """An attribute that is a semantic version, and so never equal to a string."""

    text: str


Attribute = bool | int | str | Version


class Device(Struct, frozen=True):
    id: DeviceId
    attributes: Mapping[str, Attribute] = {}  # by `domain/name`
    capacity: Mapping[str, int] = {}  # likewise, in thousandths
    taints: tuple[Taint, ...] = ()
    consumes: Mapping[tuple[str, str], int] = {}  # of its pool's counters, by set and name
    node: str = ""  # the one node that can use it
    node_terms: tuple[Selector, ...] = ()  # otherwise, a node must match one of these


class DeviceSlice(Struct, frozen=True):
    """A ResourceSlice."""

    driver: str
    pool: str
    devices: tuple[Device, ...] = ()
    counters: Mapping[tuple[str, str], int] = {}  # by set and name
    generation: int = 0
    slices_in_pool: int = 1


class DeviceAllocation(Struct, frozen=True):
    """The status of a ResourceClaim that is allocated."""

    devices: frozenset[DeviceId]  # without those to which it only has admin access
    pods: frozenset[str] = frozenset()  # the UIDs of those that it is reserved for
    node_terms: tuple[Selector, ...] = (Selector(),)  # where it can be used
