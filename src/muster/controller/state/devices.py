"""Keeping the scheduler's cluster state in step with the devices and their allocations."""

from collections.abc import Callable, Mapping

from muster.api.devices.inventory import Inventory
from muster.api.devices.placement import read_allocation, read_classes, read_slice
from muster.api.k8s.devices import DeviceClass, ResourceClaim, ResourceSlice
from muster.controller.state.informers import Informers, read_or_skip
from muster.core.model.resources import Resources
from muster.core.placement.cluster import ClusterState


class DeviceSync:
    def __init__(self, informers: Informers, cluster: ClusterState) -> None:
        self.on_classes: Callable[[], None] = lambda: None
        self.on_slices: Callable[[], None] = lambda: None
        self.on_allocation: Callable[[], None] = lambda: None
        self._informers = informers
        self._cluster = cluster
        self._inventory = Inventory()
        self._class_changed(None, None)
        for stored in informers.resource_slices.values():
            self._slice_changed(None, stored)
        for claim in informers.resource_claims.values():
            self._claim_changed(None, claim)
        informers.device_classes.listen(self._class_changed)
        informers.resource_slices.listen(self._slice_changed)
        informers.resource_claims.listen(self._claim_changed)

    def total(self) -> Resources:
        """The devices that the nodes have beyond what they list, by quota resource."""
        return self._inventory.total(self._allocatable)

    def most_for_one_node(self) -> Mapping[str, int]:
        return self._inventory.most_for_one_node()

    def _allocatable(self, name: str) -> Resources | None:
        node = self._informers.nodes.get("", name)
        return node.allocatable if node else None

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        classes = read_classes(self._informers.device_claims)
        self._cluster.set_device_classes(classes)
        self._inventory.set_classes(classes)
        self.on_classes()

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if (either := new or old) and not (old and new and old.spec == new.spec):
            devices = read_or_skip(read_slice, new)
            self._cluster.set_slice(either.metadata.name, devices)
            self._inventory.set_slice(either.metadata.name, devices)
            self.on_slices()

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        if (either := new or old) and any(each.status.allocation for each in (old, new) if each):
            name = f"{either.metadata.namespace}/{either.metadata.name}"
            self._cluster.set_allocation(name, read_allocation(new) if new else None)
            self.on_allocation()
