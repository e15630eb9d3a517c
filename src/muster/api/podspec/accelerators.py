"""Which pods ask for an accelerator. Python and CEL go by the same pattern.

Not every extended resource is one: some sites add a network interface or `/dev/fuse` to each pod.
"""

import re

from muster.api.k8s.pod import PodSpec
from muster.api.k8s.quantity import parse_valid

# All of their resources count, since MIG slices, partitions and virtual GPUs have arbitrary names.
_VENDORS = (
    *("nvidia.com", "amd.com", "habana.ai", "graphcore.ai", "tenstorrent.com", "xilinx.com"),
    "deviceclass.resource.kubernetes.io",
)
_DEVICES = ("v?gpu", "tpu", "npu", "xpu", "mlu", "dcu", "fpga", "neuron", "ascend")
PATTERN = f"(?i)(^|[.])({'|'.join(_VENDORS).replace('.', '[.]')})/|(^|[-_./])({'|'.join(_DEVICES)})"
_PATTERN = re.compile(PATTERN)

_HAS_ONE = (
    "exists(c, has(c.resources) && has(c.resources.limits) && c.resources.limits.exists(r,"
    f" r.contains('/') && string(c.resources.limits[r]) != '0' && r.matches('{PATTERN}')))"
)
# Kubernetes refuses an extended resource that has no limit, so the requests need no look.
WANTS_DEVICES = (
    f"(object.spec.containers.{_HAS_ONE} || object.spec.?initContainers.orValue([]).{_HAS_ONE}"
    " || size(object.spec.?resourceClaims.orValue([])) > 0)"
)


def is_accelerator(resource: str) -> bool:
    return "/" in resource and _PATTERN.search(resource) is not None


def has_accelerators(spec: PodSpec) -> bool:
    return any(
        parse_valid({name: amount})[name]
        for container in (*spec.containers, *spec.init_containers)
        for name, amount in (container.resources.limits or {}).items()
        if is_accelerator(name)
    )


def wants_devices(spec: PodSpec) -> bool:
    """As `WANTS_DEVICES`. A ResourceClaim may be for an accelerator, and does not say."""
    return has_accelerators(spec) or bool(spec.resource_claims)
