"""A selector of devices, and what it can read of one."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Protocol

from msgspec import Struct


class DeviceId(NamedTuple):
    driver: str
    pool: str
    name: str


class Version(NamedTuple):
    """An attribute that is a semantic version, and so never equal to a string."""

    text: str


class DeviceProperties(Struct, frozen=True):
    id: DeviceId
    attributes: Mapping[str, bool | int | str | Version] = {}  # by `domain/name`
    capacity: Mapping[str, int] = {}  # likewise, in thousandths
    allows_multiple_allocations: bool = False


class SelectorError(Exception):
    """A selector fails on a device, so kube-scheduler would refuse the pod on that node."""


class NotModelled(Exception):
    """Only kube-scheduler can tell whether a claim can be met."""


class DeviceSelector(Protocol):
    """A CEL expression. Those that have the same text are equal, and have the same `repr`.

    Each member may raise `NotModelled`.
    """

    @property
    def cost(self) -> int:
        """About the most steps that `matches` takes."""

    def may_read(self, name: str) -> bool:
        """Whether its result can depend on this attribute or capacity, given as `domain/name`."""

    def inputs(self, device: DeviceProperties) -> Hashable:
        """All that it reads of a device."""

    def matches(self, device: DeviceProperties) -> bool:
        """Raises `SelectorError`."""
