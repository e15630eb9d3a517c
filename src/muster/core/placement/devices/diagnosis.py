"""Why no node could ever give a pod its devices."""

from collections.abc import Collection
from itertools import chain

from muster.core.model.constraints import DeviceClaims, DeviceRequest
from muster.core.model.devices import resource_for
from muster.core.placement.devices.index import DeviceIndex


def why_no_node(index: DeviceIndex, claims: DeviceClaims, nodes: Collection[str], need: str) -> str:
    """`nodes` are those that would suit the pod otherwise, and `need` describes the claims."""
    resource, allocated = resource_for(claims), index.allocations.by_claim
    matches = (index.nodes[name].matches for name in nodes if name in index.nodes)
    found = [each[resource] for each in matches if resource in each]
    if error := next((each.error for each in found if each.error), ""):
        return error
    if tied := next((claim.shared for claim in claims if claim.shared in allocated), ""):
        name = tied.partition("/")[2]
        return f"it needs {need}, on a node that reaches the devices of its ResourceClaim {name}"

    def most(request: DeviceRequest) -> int:
        return max((each.suitable.get(request.filter, 0) for each in found), default=0)

    for choices in (each for claim in claims for each in claim.requests if each):
        if all(most(each) < (each.count or 1) for each in choices):
            first = choices[0]
            classes = chain(*index.classes.by_quota_resource.values())
            is_plain = any(each.selectors == first.filter.selectors for each in classes)
            suit = "suit it" if is_plain else "its selectors match"
            return f"it needs {first} on one node, and the most that {suit} are {most(first)}"
    return f"it needs {need} on one node, and none has devices that meet all of that together"
