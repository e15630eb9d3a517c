"""What devices that are claimed through Dynamic Resource Allocation cost in quota."""

from msgspec import Struct

from muster.core.model.resources import Resources

# Followed by a DeviceClass's name, it is an extended resource that every class has. A class that
# has been given no other name is charged under that one.
IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"


class DeviceCharge(Struct, frozen=True, cache_hash=True):
    """For one role. An admission keeps a copy, which outlasts the claims and the mappings."""

    # For each class that it claims, and each extended resource that is charged under another
    # name: that name.
    names: tuple[tuple[str, str], ...] = ()
    each: Resources = Resources()  # for the claims that every pod has to itself
    shared: Resources = Resources()  # for those that its pods share, however many they are

    def __bool__(self) -> bool:
        return bool(self.names)

    def for_pod(self, requests: Resources) -> Resources:
        """The quota for a pod with these requests, without the shared claims."""
        if not self.names:
            return requests
        names, charged = dict(self.names), Resources(self.each)
        for resource, amount in requests.items():
            charged[names.get(resource, resource) if "/" in resource else resource] += amount
        return charged

    def without_shared(self) -> "DeviceCharge":
        return DeviceCharge(self.names, self.each)
