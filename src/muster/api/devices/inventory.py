"""How many devices the cluster has, by the quota resource that pays for them."""

from collections import Counter
from collections.abc import Callable, Mapping

from muster.core.model.constraints import DeviceFilter
from muster.core.model.device_selector import NotModelled, SelectorError
from muster.core.model.devices import Device, DeviceClasses, DeviceSlice
from muster.core.model.resources import ONE, Resources
from muster.core.placement.devices.selection import MOST_STEPS, Selection


class Inventory:
    def __init__(self) -> None:
        self._by_quota: Mapping[str, tuple[DeviceFilter, ...]] = {}
        self._slices: dict[str, DeviceSlice] = {}  # by name
        self._counts: dict[str, Counter[tuple[str, str]]] = {}  # likewise; by node and resource

    def set_classes(self, classes: DeviceClasses) -> None:
        self._by_quota, self._counts = classes.by_quota_resource, {}

    def set_slice(self, name: str, devices: DeviceSlice | None) -> None:
        self._counts.pop(name, None)
        self._slices.pop(name, None)
        if devices:
            self._slices[name] = devices

    def total(self, allocatable: Callable[[str], Resources | None]) -> Resources:
        """Without the devices of nodes that are gone, or that list the same resource themselves."""
        found = Resources(dict.fromkeys(self._by_quota, 0))
        for (node, resource), count in self._by_node().items():
            listed = allocatable(node) if node else Resources()
            if listed is not None and not listed[resource]:
                found[resource] += count * ONE
        return found

    def most_for_one_node(self) -> Counter[str]:
        """In devices. Those that belong to no single node may be within the reach of any."""
        own, anywhere = Counter[str](), Counter[str]()
        for (node, resource), count in self._by_node().items():
            most = own if node else anywhere
            most[resource] = max(most[resource], count)
        return own + anywhere

    def _by_node(self) -> Counter[tuple[str, str]]:
        selection, found = Selection(), Counter[tuple[str, str]]()
        for name, each in self._slices.items():
            if name not in self._counts:
                selection.steps_left = MOST_STEPS
                self._counts[name] = Counter(
                    (device.node, resource)
                    for device in each.devices
                    for resource, filters in self._by_quota.items()
                    if any(_selects(selection, wanted, device) for wanted in filters)
                )
            found.update(self._counts[name])
        return found


def _selects(selection: Selection, wanted: DeviceFilter, device: Device) -> bool:
    """In doubt the device counts: too much quota does no harm, as pods need devices as well."""
    try:
        return selection.selects(wanted, device)
    except SelectorError:
        return False
    except NotModelled:
        return True
