"""The nodes' devices, expressed as resources.

Each distinct set of claims that a pod has is a made-up resource, of which that pod needs one. A
node has as much of it as it could hold such pods. Unlike real resources, these depend on each
other, so a node's are worked out again whenever its pods or allocations change. An extended
resource that a DeviceClass backs is treated in the same way, on nodes that do not list it.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from muster.core.model.constraints import (
    NODE_NAME,
    Constraints,
    DeviceClaim,
    DeviceClaims,
    DeviceFilter,
    DeviceRequest,
)
from muster.core.model.device_selector import DeviceId, NotModelled
from muster.core.model.devices import DeviceAllocation, DeviceClasses, resource_for
from muster.core.model.resources import ONE, Resources
from muster.core.placement.devices.allocations import Allocations
from muster.core.placement.devices.allocator import all_fit
from muster.core.placement.devices.demands import rooms
from muster.core.placement.devices.matching import Matching
from muster.core.placement.devices.node_devices import NodeDevices
from muster.core.placement.devices.pools import Pools
from muster.core.placement.devices.selection import MOST_STEPS, Selection
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.room import minus, plus

# Each new set of claims costs a look at every node, so a namespace may bring only so many.
MOST_PER_NAMESPACE = 32
# Likewise for the steps of all its sets in `FORGOTTEN_AFTER`. A set that takes few is always tried.
STEPS_PER_NAMESPACE = 2 * MOST_STEPS
FEW_STEPS = 10_000
FORGOTTEN_AFTER = 300.0  # seconds without use
_NOTHING = Resources()


class Pod(Protocol):
    @property
    def namespace(self) -> str: ...
    @property
    def count(self) -> int: ...
    @property
    def requests(self) -> Resources: ...
    @property
    def constraints(self) -> Constraints: ...
    @property
    def devices(self) -> frozenset[DeviceId]: ...


class Tracked(Struct):
    """A resource that the nodes' devices are counted as."""

    claims: DeviceClaims
    namespace: str  # that brought it; empty if it comes from the DeviceClasses
    used_at: float
    is_modelled: bool = True
    selection: Selection = field(default_factory=Selection)


class DeviceIndex:
    def __init__(self) -> None:
        self.pools = Pools()
        self.classes = DeviceClasses()
        self.allocations = Allocations()
        self.tracked: dict[str, Tracked] = {}  # by resource
        self.nodes: dict[str, NodeDevices] = {}  # those that can use any device
        self.listed: dict[str, Node] = {}  # every node, as the API server has it
        self.stale = set[str]()  # nodes whose allocatable resources are out of date
        self.contended: dict[str, None] = {}  # nodes that share devices with other nodes
        self._extended: Mapping[str, DeviceFilter] = {}  # by resource
        self._users: dict[DeviceId, set[str]] = {}  # the nodes on which each device counts
        self._corrections: dict[str, Resources] = {}  # by node
        self._steps = Counter[str]()  # by namespace, since `_counted_from`
        self._now = self._counted_from = 0.0

    def set_node(self, name: str, node: Node | None) -> Node | None:
        """Returns the node with its devices among its allocatable resources."""
        old = self.listed.pop(name, None)
        if node:
            self.listed[name] = node
        if old != node:
            self._lay_out(name)
        if not (node and (devices := self.nodes.get(name))):
            return node
        more = rooms(devices.demands, devices.empty)
        return replace(node, allocatable=plus(node.allocatable, more))

    def set_classes(self, classes: DeviceClasses) -> bool:
        """Returns whether an extended resource has come, gone or changed."""
        old, extended = self._extended, classes.by_extended_resource
        self.classes, self._extended = classes, extended
        for resource in old.keys() & self.tracked.keys():
            if old[resource] != extended.get(resource):
                self._forget(resource)
        return old != extended

    def set_allocation(self, claim: str, new: DeviceAllocation | None) -> set[str]:
        """Returns the nodes on which devices have been taken or released."""
        old = self.allocations.by_claim.get(claim)
        self.allocations.update(claim, new)
        if (old and old.node_terms) != (new and new.node_terms):
            for resource, tracked in self.tracked.items():
                if any(each.shared == claim for each in tracked.claims):
                    self._learn_everywhere(resource)
        return self.nodes_with(d for each in filter(None, (old, new)) for d in each.devices)

    def sync(self) -> None:
        """Take in the slices that have changed."""
        if self.pools.has_changes:
            for name in self.pools.sync({n: node.labels for n, node in self.listed.items()}):
                self._lay_out(name)
                self.stale.add(name)

    def start_cycle(self, now: float, pods: Iterable[Pod]) -> None:
        """Forget what is not used. `pods`, the assumed ones, are read only if something is idle."""
        self._now = now
        if now > self._counted_from + FORGOTTEN_AFTER:
            self._steps, self._counted_from = Counter(), now
        for tracked in self.tracked.values():
            tracked.selection.steps_left = MOST_STEPS
        if idle := [r for r, t in self.tracked.items() if t.used_at + FORGOTTEN_AFTER < now]:
            for pod in pods:
                self.track(pod)
            for resource in idle:
                if self.tracked[resource].used_at < now:
                    self._forget(resource)

    def concerns(self, pod: Pod) -> bool:
        return bool(pod.constraints.devices or pod.devices or self._backed(pod))

    def track(self, pod: Pod) -> bool:
        """Have the nodes' devices counted for the pod. False if its claims cannot be."""
        for resource in self._backed(pod):
            self._track(resource, _one_of([self._extended[resource]]), "")
        claims = pod.constraints.devices
        return not claims or self._track(resource_for(claims), claims, pod.namespace)

    def track_quota(self, resource: str) -> set[str]:
        """The resources of the nodes that a resource of the queues stands for."""
        if resource in self._extended:
            self._track(resource, _one_of([self._extended[resource]]), "")
        elif filters := self.classes.by_quota_resource.get(resource):
            claims = _one_of(filters)
            self._track(resource_for(claims), claims, "")
            return {resource, resource_for(claims)}
        return {resource}

    def nodes_with(self, devices: Iterable[DeviceId]) -> set[str]:
        return {node for device in devices for node in self._users.get(device, ())}

    def awaited(self, pods: Iterable[Pod]) -> Counter[str]:
        """How much of each resource these pods have yet to get their devices for."""
        wanted = Counter[str]()
        for pod in pods:
            if claims := pod.constraints.devices:
                wanted[resource_for(claims)] += pod.count
            for resource in () if pod.devices else self._backed(pod):
                wanted[resource] += pod.count * pod.requests[resource] // ONE
        return wanted

    def could_allocate(self, name: str, pods: Pod) -> bool:
        """Whether these pods would get their devices on a node, if no other pod came first."""
        wanted, devices = self.awaited([pods]), self.nodes.get(name)
        tracked = self.tracked.get(resource := resource_for(pods.constraints.devices))
        if tracked and tracked.is_modelled and not (devices and resource in devices.demands):
            return False
        return not devices or all_fit(
            devices.stock(self.allocations.is_in_use), devices.demands.pending(wanted)
        )

    def domain_keys(self, resource: str, claim: str) -> set[str]:
        """The labels in which nodes must agree, to reach whichever devices a shared claim gets."""
        if not self.contended:
            return {NODE_NAME}
        suited = (each for each in self.nodes.values() if resource in each.demands)
        return {key for on in suited for key in on.domain_keys(on.demands[resource].shared[claim])}

    def resources_on(self, name: str) -> Collection[str]:
        return self.nodes[name].demands if name in self.nodes else ()

    def correct(self, name: str, pods: Collection[Pod]) -> Resources:
        """What to add to a node's free resources, so that they show what its devices allow."""
        old, new = self._corrections.pop(name, _NOTHING), _NOTHING
        if (devices := self.nodes.get(name)) and (demands := devices.demands):
            stock, awaited = devices.stock(self.allocations.is_taken), self.awaited(pods).items()
            new = minus(rooms(demands, stock, tuple(awaited)), rooms(demands, devices.empty))
            # The node index has taken extended resources off already, as it does any request.
            for resource in demands.keys() & self._extended.keys():
                taken = sum(pod.requests[resource] * pod.count for pod in pods)
                new = plus(new, Resources({resource: taken}))
            self._corrections[name] = new
        return minus(new, old)

    def _backed(self, pod: Pod) -> list[str]:
        return [r for r in pod.requests if r in self._extended] if self._extended else []

    def _track(self, resource: str, claims: DeviceClaims, namespace: str) -> bool:
        if resource not in self.tracked:
            brought = sum(each.namespace == namespace for each in self.tracked.values())
            if namespace and brought >= MOST_PER_NAMESPACE:
                return False
            self.tracked[resource] = Tracked(claims, namespace, self._now)
            self._learn_everywhere(resource)
        self.tracked[resource].used_at = self._now
        return self.tracked[resource].is_modelled

    def _learn_everywhere(self, resource: str) -> None:
        namespace, selection = self.tracked[resource].namespace, self.tracked[resource].selection
        left = STEPS_PER_NAMESPACE - self._steps[namespace] if namespace else MOST_STEPS
        selection.steps_left = allowed = min(max(left, FEW_STEPS), MOST_STEPS)
        self._learn(resource, self.nodes)
        self._steps[namespace] += allowed - selection.steps_left

    def _learn(self, resource: str, nodes: Iterable[str]) -> None:
        tracked, allocated = self.tracked[resource], self.allocations.by_claim
        ties = [allocated[c.shared].node_terms for c in tracked.claims if c.shared in allocated]
        claims = [claim for claim in tracked.claims if claim.shared not in allocated]
        matching = Matching(resource, claims, tracked.selection)
        for name in nodes:
            devices, node = self.nodes[name], self.listed[name]
            had = devices.demands
            reached = all(any(term.matches(node.labels) for term in terms) for terms in ties)
            if reached and tracked.is_modelled and not node.allocatable[resource]:
                try:
                    matching.apply(devices)
                except NotModelled:
                    self._drop(resource)
                    return
            else:
                matching.remove(devices)
            if devices.demands is not had:
                self.stale.add(name)

    def _forget(self, resource: str) -> None:
        self._drop(resource)
        del self.tracked[resource]

    def _drop(self, resource: str) -> None:
        self.tracked[resource].is_modelled = False
        self._learn(resource, self.nodes)

    def _lay_out(self, name: str) -> None:
        self.contended.pop(name, None)
        for device in self.nodes.pop(name).ids if name in self.nodes else ():
            self._users[device].remove(name)
            if not self._users[device]:
                del self._users[device]
        node = self.listed.get(name)
        if not (node and (pools := self.pools.of(name, node.labels))):
            return
        devices = self.nodes[name] = NodeDevices(name, node.labels, pools)
        for device in devices.ids:
            self._users.setdefault(device, set()).add(name)
        if devices.contended:
            self.contended[name] = None
        for resource in self.tracked:
            self._learn(resource, [name])


def _one_of(filters: Iterable[DeviceFilter]) -> DeviceClaims:
    return (DeviceClaim((tuple(map(DeviceRequest, filters)),)),)
