"""Dynamic Resource Allocation: the devices that drivers publish, and those that are allocated."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct, field

from muster.core.model.constraints import DeviceClaims, DeviceFilter, Selector, Taint
from muster.core.model.device_selector import DeviceId, DeviceProperties
from muster.core.model.resources import CLAIMS

MOST_DESCRIBED = 3  # requests

Counters = Mapping[tuple[str, str], int]  # by counter set and name


class Device(DeviceProperties, frozen=True):
    taints: tuple[Taint, ...] = ()
    consumes: Counters = field(default_factory=dict)  # of its pool's
    node: str = ""  # the one node that can use it
    node_terms: tuple[Selector, ...] = ()  # otherwise, a node must match one of these


class DeviceSlice(Struct, frozen=True):
    """A ResourceSlice."""

    driver: str
    pool: str
    devices: tuple[Device, ...] = ()
    counters: Counters = {}
    generation: int = 0
    slices_in_pool: int = 1


class DeviceClasses(Struct, frozen=True):
    """Which devices each resource stands for."""

    by_extended_resource: Mapping[str, DeviceFilter] = {}  # that a pod can request
    by_quota_resource: Mapping[str, tuple[DeviceFilter, ...]] = {}


class DeviceAllocation(Struct, frozen=True):
    """The status of a ResourceClaim that is allocated."""

    devices: frozenset[DeviceId]  # without those to which it only has admin access
    pods: frozenset[str] = frozenset()  # the UIDs of the pods whose end will release it
    node_terms: tuple[Selector, ...] = (Selector(),)  # where it can be used


@lru_cache(maxsize=4096)
def resource_for(claims: DeviceClaims) -> str:
    """The name of a made-up resource, of which a pod with these claims needs one."""
    requests = [" or ".join(map(str, each[:2])) for claim in claims for each in claim.requests]
    words = " and ".join(requests[:MOST_DESCRIBED] + ["more"] * (len(requests) > MOST_DESCRIBED))
    digest = hashlib.blake2b(repr(claims).encode(), digest_size=12).hexdigest()
    return f"{CLAIMS}{digest} {words or 'its claims'}"
