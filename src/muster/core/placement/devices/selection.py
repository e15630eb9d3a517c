"""Running selectors on devices, within a budget."""

from collections.abc import Hashable

from muster.core.model.constraints import DeviceFilter
from muster.core.model.device_selector import DeviceSelector, NotModelled, SelectorError
from muster.core.model.devices import Device

MOST_STEPS = 600_000  # for one pod's claims on all nodes, in one cycle
REMEMBERED = 1024


class Selection:
    """A selector runs once for all the devices that it cannot tell apart."""

    def __init__(self) -> None:
        self.steps_left = MOST_STEPS
        self._results: dict[tuple[DeviceSelector, Hashable], bool] = {}

    def selects(self, wanted: DeviceFilter, device: Device) -> bool:
        try:
            selected = all(self._matches(selector, device) for selector in wanted.selectors)
        except SelectorError as error:
            where = f"a selector for class {wanted.device_class} fails on device {device.id.name}"
            raise SelectorError(f"{where}: {error}") from error
        if selected and device.allows_multiple_allocations:
            raise NotModelled
        return selected

    def _matches(self, selector: DeviceSelector, device: Device) -> bool:
        self.spend(1)
        if (result := self._results.get(key := (selector, selector.inputs(device)))) is None:
            self.spend(selector.cost)
            if len(self._results) == REMEMBERED:
                self._results.clear()
            result = self._results[key] = selector.matches(device)
        return result

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise NotModelled
