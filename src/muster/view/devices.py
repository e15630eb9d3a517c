"""The GPUs that nodes have in ResourceSlices, and the pods to which they are allocated."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from muster.api.k8s.devices import ResourceClaim, ResourceSlice
from muster.api.k8s.node import Node
from muster.core.model.device_selector import DeviceId
from muster.core.model.gpus import is_gpu
from muster.core.model.resources import ONE, Resources, total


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


def capacity_with_gpus(
    nodes: Collection[Node], gpus: ClaimedGpus, names: Iterable[str]
) -> Resources:
    """What the nodes have. The GPUs in slices count under any of these names that is a GPU's."""

    def in_slices(name: str) -> int:
        return sum(gpus.by_node.get(n.metadata.name, 0) for n in nodes if not n.allocatable[name])

    more = {name: in_slices(name) * ONE for name in set(names) if gpus.by_node and is_gpu(name)}
    return total(each.allocatable for each in nodes) + more
