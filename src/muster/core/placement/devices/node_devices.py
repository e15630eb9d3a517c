"""One node's devices, and what each set of claims would ask of them."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Mapping, Sequence
from functools import reduce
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
from muster.core.placement.devices.allocator import Demand, Need, Stock, all_fit, bits, room
from muster.core.placement.devices.pools import Pool
from muster.core.placement.devices.selection import Selection

MOST_PER_CLAIM = 32  # Kubernetes' limit on the devices of one allocation


class PodDemand(NamedTuple):
    own: Demand
    shared: Mapping[str, Demand] = {}  # by claim; the first pod on the node allocates it for all

    @property
    def reach(self) -> int:
        return reduce(or_, (each.reach for each in self.shared.values()), self.own.reach)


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
        self.demands: dict[str, PodDemand] = {}  # by resource, unless the node can never meet it
        self.errors: dict[str, str] = {}  # likewise
        self._selections: dict[DeviceFilter, int] = {}

    def stock(self, is_taken: Callable[[DeviceId], bool]) -> Stock:
        return self.empty.without(_mask(map(is_taken, self.ids)))

    def pending(self, pods: Mapping[str, int], elsewhere: Container[str] = ()) -> Counter[Demand]:
        """What pods, by resource, ask for together, except for shared claims met `elsewhere`."""
        own, shared = Counter[Demand](), dict[str, Demand]()
        for resource, count in pods.items():
            if demand := self.demands.get(resource):
                own[demand.own] += count
                shared |= demand.shared
        own.update(demand for claim, demand in shared.items() if claim not in elsewhere)
        return own

    def rooms(self, stock: Stock, pods: Mapping[str, int]) -> dict[str, int]:
        """How many more pods fit beside these, for each resource."""
        pending = tuple(self.pending(pods).items())
        rooms = {}
        for resource, demand in self.demands.items():
            if not demand.shared:
                rooms[resource] = room(demand.own, stock, pending)
                continue
            with_shared = self.pending({resource: 0, **pods})
            fits = all_fit(stock, {d: n for d, n in with_shared.items() if d.reach & demand.reach})
            more = room(demand.own, stock, tuple(with_shared.items()))
            rooms[resource] = more if fits else -pods.get(resource, 0)
        return rooms

    def domain_keys(self, demand: Demand) -> set[str]:
        """The labels in which nodes must agree to be sure of reaching the same of these devices."""
        devices = [self._usable[n] for n in bits(demand.reach) if n < len(self._usable)]
        keys = {r.key for device in devices for t in device.node_terms for r in t.requirements}
        return keys | {NODE_NAME for device in devices if device.node}

    def count(self, wanted: DeviceFilter) -> int:
        """How many devices suit a request of the claims that have been learnt."""
        return (self._selections.get(wanted, 0) & self._tolerated(wanted)).bit_count()

    def learn(self, resource: str, claims: Sequence[DeviceClaim], selection: Selection) -> None:
        try:
            own = self._demand([claim for claim in claims if not claim.shared], selection)
            shared = {c.shared: self._demand([c], selection) for c in claims if c.shared}
        except SelectorError as error:
            self.errors[resource] = str(error)
            return
        if all(choices for each in (own, *shared.values()) for choices in each.requests):
            self.demands[resource] = PodDemand(own, shared)

    def forget(self, resource: str) -> None:
        self.demands.pop(resource, None)
        self.errors.pop(resource, None)

    def keep_selections(self, wanted: Container[DeviceFilter]) -> None:
        self._selections = {key: mask for key, mask in self._selections.items() if key in wanted}

    def _demand(self, claims: Iterable[DeviceClaim], selection: Selection) -> Demand:
        requests: list[tuple[Need, ...]] = []
        alike: list[tuple[int, ...]] = []
        for claim in claims:
            needs = [
                tuple(filter(None, (self._need(each, len(alike), selection) for each in choices)))
                for choices in claim.requests
            ]
            fewest = sum(min((need.count for need in choices), default=0) for choices in needs)
            requests += needs if fewest <= MOST_PER_CLAIM else [()]
            alike += map(self._alike, claim.match_attributes)
        reach = reduce(or_, (need.devices for choices in requests for need in choices), 0)
        reach |= self._counted if reach & self._counted else 0
        return Demand(tuple(requests), tuple(alike), reach)

    def _need(self, request: DeviceRequest, offset: int, selection: Selection) -> Need | None:
        """None if the node could not meet the request even if it were empty."""
        selected = self._selected(request.filter, selection)
        count = request.count or (selected.bit_count() if self._has_all else 0)
        devices = selected & self._tolerated(request.filter)
        if not 0 < count <= min(devices.bit_count(), MOST_PER_CLAIM):
            return None
        if request.admin_access:
            return Need(0, 0)
        return Need(devices, count, tuple(offset + each for each in request.constraints))

    def _selected(self, wanted: DeviceFilter, selection: Selection) -> int:
        if wanted not in self._selections:
            self._selections[wanted] = _mask(selection.selects(wanted, d) for d in self._usable)
        return self._selections[wanted]

    def _tolerated(self, wanted: DeviceFilter) -> int:
        return _mask(not untolerated_taint(d.taints, wanted.tolerations) for d in self._usable)

    def _alike(self, attribute: str) -> tuple[int, ...]:
        by_value = Counter[tuple[type, object]]()
        for number, device in enumerate(self._usable):
            if (value := device.attributes.get(attribute)) is not None:
                by_value[type(value), value] |= 1 << number
        return tuple(by_value.values())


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
