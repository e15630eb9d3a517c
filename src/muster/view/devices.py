"""The GPUs that nodes have in ResourceSlices, and the pods to which they are allocated."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from muster.api.k8s.devices import ResourceClaim, ResourceSlice
from muster.core.model.device_selector import DeviceId


class ClaimedGpus(NamedTuple):
    by_node: Mapping[str, int] = {}
    by_pod: Mapping[str, int] = {}  # by `namespace/name`; a shared claim counts for its first pod


NO_GPUS = ClaimedGpus()


def nodes_of_gpus(slices: Iterable[ResourceSlice]) -> dict[DeviceId, str]:
    """The drivers of NVIDIA, AMD and Intel are named `gpu.*`. A partition has another `type`."""
    return {
        DeviceId(spec.driver, spec.pool.name, device.name): spec.node_name or device.node_name
        for spec in (each.spec for each in slices if each.spec.driver.startswith("gpu."))
        for device in spec.devices
        if "type" not in device.attributes or "gpu" in (device.attributes["type"].string or "")
    }


def claimed_gpus(nodes: Mapping[DeviceId, str], claims: Iterable[ResourceClaim]) -> ClaimedGpus:
    by_pod = Counter[str]()
    for claim in claims if nodes else ():
        if (allocation := claim.status.allocation) and (pods := claim.status.reserved_for):
            by_pod[f"{claim.metadata.namespace}/{pods[0].name}"] += sum(
                DeviceId(each.driver, each.pool, each.device) in nodes and not each.admin_access
                for each in allocation.devices.results
            )
    return ClaimedGpus(Counter(nodes.values()), by_pod)
