"""One node's devices, and what each set of claims would ask of them."""

import hashlib
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import reduce
from itertools import chain
from operator import or_
from typing import NamedTuple

from muster.core.model.constraints import (
    NODE_NAME,
    DeviceClaim,
    DeviceFilter,
    DeviceRequest,
    Labels,
    untolerated_taint,
)
from muster.core.model.device_selector import DeviceId, SelectorError
from muster.core.model.devices import Device
from muster.core.placement.devices.allocator import Demand, Need, Stock, bits
from muster.core.placement.devices.demands import Demands, PodDemand
from muster.core.placement.devices.pools import Pool
from muster.core.placement.devices.selection import Selection

MOST_PER_CLAIM = 32  # Kubernetes' limit on the devices of one allocation

_Masks = Mapping[DeviceFilter, int]  # the devices that each selects


class Match(NamedTuple):
    """What comes of trying one pod's claims on a node's devices."""

    demand: PodDemand | None = None  # unless the node can never meet it
    error: str = ""
    suitable: Mapping[DeviceFilter, int] = {}  # how many devices suit each request


class NodeDevices:
    def __init__(self, name: str, labels: Labels, pools: Sequence[Pool]) -> None:
        self._has_all = all(pool.is_usable for pool in pools)
        pools = [pool for pool in pools if pool.is_usable]
        self._usable = [device for pool in pools for device in pool.devices_for(name, labels)]
        # Another node's devices count too, if they draw on the same counters as ours.
        drawn = {key for device in self._usable for key in _counters_of(device)}
        own = {device.id for device in self._usable}
        devices = self._usable + [
            device
            for pool in pools
            if pool.counters
            for device in pool.devices
            if device.id not in own and not drawn.isdisjoint(_counters_of(device))
        ]
        self.ids = [device.id for device in devices]
        self.empty = _stock(devices, pools)
        self._counted = _mask(bool(device.consumes) for device in devices)
        # Those that a pod on another node can take, or leave without their counters.
        self.contended = _mask(not device.node for device in self._usable)
        if len(devices) > len(self._usable):
            self.contended |= self._counted
        self.demands = Demands()
        self.matches: dict[str, Match] = {}  # by resource
        names = {name: None for d in self._usable for name in (*d.attributes, *d.capacity)}
        self._values = {name: _digest(_values(name, self._usable)) for name in names}
        plain = [(d.id.driver, d.taints, d.allows_multiple_allocations) for d in self._usable]
        self._shape = _digest((self._has_all, self._counted, plain))

    def stock(self, is_taken: Callable[[DeviceId], bool]) -> Stock:
        return self.empty.without(_mask(map(is_taken, self.ids)))

    def signature(self, is_read: Callable[[str], bool]) -> Hashable:
        """Nodes with the same one give the same `match`, for claims that read only those names."""
        return self._shape, *map(self._values.get, filter(is_read, self._values))

    def domain_keys(self, demand: Demand) -> set[str]:
        """The labels in which nodes must agree to be sure of reaching the same of these devices."""
        devices = [self._usable[n] for n in bits(demand.reach) if n < len(self._usable)]
        keys = {r.key for device in devices for t in device.node_terms for r in t.requirements}
        return keys | {NODE_NAME for device in devices if device.node}

    def match(self, claims: Sequence[DeviceClaim], selection: Selection) -> Match:
        """Raises `NotModelled`."""
        filters = [each.filter for claim in claims for each in chain(*claim.requests)]
        constraints = sum(len(claim.match_attributes) for claim in claims)
        selection.spend((len(filters) + constraints) * len(self._usable))
        try:
            selected = {
                wanted: _mask(selection.selects(wanted, device) for device in self._usable)
                for wanted in dict.fromkeys(filters)
            }
        except SelectorError as error:
            return Match(error=str(error))
        own = self._demand([claim for claim in claims if not claim.shared], selected)
        shared = {c.shared: self._demand([c], selected) for c in claims if c.shared}
        is_met = all(choices for each in (own, *shared.values()) for choices in each.requests)
        suitable = {f: (mask & self._tolerated(f)).bit_count() for f, mask in selected.items()}
        return Match(PodDemand(own, shared) if is_met else None, "", suitable)

    def _demand(self, claims: Iterable[DeviceClaim], selected: _Masks) -> Demand:
        requests: list[tuple[Need, ...]] = []
        alike: list[tuple[int, ...]] = []
        for claim in claims:
            needs = [
                tuple(filter(None, (self._need(each, len(alike), selected) for each in choices)))
                for choices in claim.requests
            ]
            fewest = sum(min((need.count for need in choices), default=0) for choices in needs)
            requests += needs if fewest <= MOST_PER_CLAIM else [()]
            alike += map(self._alike, claim.match_attributes)
        reach = reduce(or_, (need.devices for choices in requests for need in choices), 0)
        reach |= self._counted if reach & self._counted else 0
        return Demand(tuple(requests), tuple(alike), reach)

    def _need(self, request: DeviceRequest, offset: int, masks: _Masks) -> Need | None:
        """None if the node could not meet the request even if it were empty."""
        selected = masks[request.filter]
        count = request.count or (selected.bit_count() if self._has_all else 0)
        devices = selected & self._tolerated(request.filter)
        if not 0 < count <= min(devices.bit_count(), MOST_PER_CLAIM):
            return None
        if request.admin_access:
            return Need(0, 0)
        return Need(devices, count, tuple(offset + each for each in request.constraints))

    def _tolerated(self, wanted: DeviceFilter) -> int:
        return _mask(not untolerated_taint(d.taints, wanted.tolerations) for d in self._usable)

    def _alike(self, attribute: str) -> tuple[int, ...]:
        by_value = Counter[tuple[type, object]]()
        for number, device in enumerate(self._usable):
            if (value := device.attributes.get(attribute)) is not None:
                by_value[type(value), value] |= 1 << number
        return tuple(by_value.values())


def _values(name: str, devices: Iterable[Device]) -> object:
    return name, [(device.attributes.get(name), device.capacity.get(name)) for device in devices]


def _digest(value: object) -> bytes:
    return hashlib.blake2b(repr(value).encode(), digest_size=16).digest()


def _mask(flags: Iterable[bool]) -> int:
    return sum(1 << number for number, flag in enumerate(flags) if flag)


def _counters_of(device: Device) -> dict[Hashable, int]:
    return {(device.id.driver, device.id.pool, key): n for key, n in device.consumes.items()}


def _stock(devices: Sequence[Device], pools: Iterable[Pool]) -> Stock:
    every = (1 << len(devices)) - 1
    uses = list(map(_counters_of, devices))
    if not (keys := {key: None for use in uses for key in use}):
        return Stock(every)
    totals: dict[Hashable, int] = {
        (*pool.id, key): n for pool in pools for key, n in pool.counters.items()
    }
    numbers = {key: number for number, key in enumerate(keys)}
    consumption = tuple(tuple((numbers[key], n) for key, n in use.items()) for use in uses)
    return Stock(every, tuple(totals[key] for key in keys), consumption)
