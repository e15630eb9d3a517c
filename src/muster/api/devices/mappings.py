"""The setting `resources.deviceClassMappings`: which quota resource pays for which DeviceClass."""

import re
from collections.abc import Iterable

from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Model
from muster.core.model.resources import PODS

SETTING = "resources.deviceClassMappings"
_SUBDOMAIN = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"
_CLASS = re.compile(_SUBDOMAIN)
_RESOURCE = re.compile(rf"({_SUBDOMAIN}/)?[A-Za-z0-9]([-\w.]{{0,61}}[A-Za-z0-9])?", re.ASCII)
_NOT_DEVICES = ("cpu", "memory", "ephemeral-storage", PODS)


class DeviceClassMapping(Model):
    name: str
    device_class_names: tuple[str, ...]
    sources: tuple[Json, ...] = ()


def read_mappings(mappings: Iterable[DeviceClassMapping]) -> dict[str, str]:
    """The quota resource of each class. Raises `BadField`."""
    found: dict[str, str] = {}
    for n, each in enumerate(mappings):
        field = f"{SETTING}[{n}]"
        if not _RESOURCE.fullmatch(each.name) or each.name in _NOT_DEVICES:
            raise BadField(f"{field}.name is {each.name!r}; write a name such as example.com/gpu")
        if each.sources:
            raise BadField(
                f"{field}.sources is set, and muster charges whole devices, not their counters or"
                f" capacity; remove it, and give the quotas of {each.name} as numbers of devices"
            )
        if not each.device_class_names:
            raise BadField(f"{field}.deviceClassNames is empty; name a DeviceClass")
        for name in each.device_class_names:
            if not _CLASS.fullmatch(name):
                raise BadField(f"{field}.deviceClassNames has {name!r}; name a DeviceClass")
            if name in found:
                raise BadField(
                    f"{field}.deviceClassNames has {name}, which is mapped to {found[name]}"
                    " already; keep one of the two"
                )
            found[name] = each.name
    return found
