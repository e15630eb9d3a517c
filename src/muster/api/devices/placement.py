"""Reading claims, classes and slices as what placement works with."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from muster.api.devices.claims import Claim, Claims, PodClaims
from muster.api.devices.selectors import CelSelector
from muster.api.k8s import devices as k8s
from muster.api.k8s import quantity
from muster.api.k8s.selectors import NodeSelector
from muster.core.model.constraints import (
    DeviceClaim,
    DeviceFilter,
    DeviceRequest,
    Selector,
    Taint,
)
from muster.core.model.device_selector import DeviceId, NotModelled, Version
from muster.core.model.devices import Device, DeviceAllocation, DeviceClasses, DeviceSlice
from muster.core.model.gang import Role
from muster.core.workload.info import WorkloadInfo

_BARRING = ("NoSchedule", "NoExecute")


def with_devices(
    info: WorkloadInfo, pods: Mapping[str, Sequence[PodClaims]], claims: Claims
) -> WorkloadInfo:
    """Each role claims what the last of its `pods` does. It stays opaque if that is not known."""

    def placed(role: Role) -> Role:
        last = next((pod for pod in reversed(pods.get(role.name, ())) if not pod.problem), None)
        if not (last and last.claims):
            return role
        try:
            found = [read_claim(each, info.gang.namespace, claims) for each in last.claims]
        except NotModelled:
            return role
        own = (each for each in found if not each.shared)
        devices = (*own, *dict.fromkeys(each for each in found if each.shared))
        return replace(role, constraints=replace(role.constraints, devices=devices, opaque=False))

    return replace(info, gang=replace(info.gang, roles=tuple(map(placed, info.gang.roles))))


def read_claim(claim: Claim, namespace: str, claims: Claims) -> DeviceClaim:
    """Raises `NotModelled`."""
    constraints = claim.spec.devices.constraints
    if not all(each.match_attribute for each in constraints):
        raise NotModelled

    def read(request: k8s.Request, choice: k8s.ExactRequest) -> DeviceRequest:
        if choice.capacity.requests:
            raise NotModelled
        names = {request.name, f"{request.name}/{choice.name}"}
        selectors = _selectors(choice.device_class_name, claims, choice.selectors)
        for selector in selectors:
            selector.check()
        tolerations = tuple(each.read() for each in choice.tolerations)
        return DeviceRequest(
            DeviceFilter(choice.device_class_name, selectors, tolerations),
            None if choice.wants_all else max(choice.count, 1),
            tuple(n for n, c in enumerate(constraints) if not c.requests or names & {*c.requests}),
            choice.admin_access,
        )

    return DeviceClaim(
        tuple(tuple(read(each, c) for c in each.choices) for each in claim.spec.devices.requests),
        tuple(each.match_attribute for each in constraints),
        claim.shared and f"{namespace}/{claim.shared}",
    )


def read_classes(claims: Claims) -> DeviceClasses:
    filters = {
        name: DeviceFilter(name, _selectors(name, claims)) for name in sorted(claims.classes)
    }
    by_quota: dict[str, tuple[DeviceFilter, ...]] = {}
    for name, wanted in filters.items():
        resource = claims.resource_of(name)
        by_quota[resource] = (*by_quota.get(resource, ()), wanted)
    extended = {resource: filters[name] for resource, name in claims.extended_resources.items()}
    return DeviceClasses(extended, by_quota)


def read_allocation(claim: k8s.ResourceClaim) -> DeviceAllocation | None:
    if (allocation := claim.status.allocation) is None:
        return None
    results, consumers = allocation.devices.results, claim.status.reserved_for
    only_pods = all(each.resource == "pods" for each in consumers)
    return DeviceAllocation(
        frozenset(DeviceId(r.driver, r.pool, r.device) for r in results if not r.admin_access),
        frozenset(each.uid for each in consumers if only_pods),
        _node_terms(allocation.node_selector),
    )


def read_slice(stored: k8s.ResourceSlice) -> DeviceSlice:
    """Raises `BadField`."""
    spec = stored.spec
    return DeviceSlice(
        spec.driver,
        spec.pool.name,
        tuple(_device(spec, each) for each in spec.devices),
        _counters((each.name, each.counters) for each in spec.shared_counters),
        spec.pool.generation,
        spec.pool.resource_slice_count,
    )


def _device(spec: k8s.SliceSpec, device: k8s.Device) -> Device:
    def qualified(name: str) -> str:
        return name if "/" in name else f"{spec.driver}/{name}"

    where = device if spec.per_device_node_selection else spec
    is_attached = where.all_nodes or where.node_selector
    values = {qualified(name): _value(each) for name, each in device.attributes.items()}
    return Device(
        DeviceId(spec.driver, spec.pool.name, device.name),
        {name: value for name, value in values.items() if value is not None},
        {qualified(name): quantity.parse(c.value, name) for name, c in device.capacity.items()},
        device.allow_multiple_allocations,
        tuple(Taint(t.key, t.value, t.effect) for t in device.taints if t.effect in _BARRING),
        _counters((each.counter_set, each.counters) for each in device.consumes_counters),
        where.node_name,
        _node_terms(where.node_selector) if is_attached else (),
    )


def _value(attribute: k8s.Attribute) -> bool | int | str | Version | None:
    if attribute.version is not None:
        return Version(attribute.version)
    others = (attribute.integer, attribute.boolean, attribute.string)
    return next((each for each in others if each is not None), None)


def _counters(sets: Iterable[tuple[str, Mapping[str, k8s.Counter]]]) -> dict[tuple[str, str], int]:
    return {
        (counter_set, name): quantity.parse(counter.value, name)
        for counter_set, counters in sets
        for name, counter in counters.items()
    }


def _node_terms(selector: NodeSelector | None) -> tuple[Selector, ...]:
    if selector is None:
        return (Selector(),)
    terms = (term.read() for term in selector.node_selector_terms)
    return tuple(term for term in terms if term.requirements)  # an empty one matches no node


def _selectors(
    device_class: str, claims: Claims, own: Iterable[k8s.DeviceSelector] = ()
) -> tuple[CelSelector, ...]:
    found = claims.classes.get(device_class)
    stored = (*(found.spec.selectors if found else ()), *own)
    return tuple(CelSelector(each.cel.expression) for each in stored)
