"""What counts as a GPU, and what a GPU-hour is. The metrics, dashboard and simulator all use it."""

import re
from collections.abc import Mapping
from functools import lru_cache

from muster.core.model.device_charge import IMPLICIT_PREFIX, DeviceCharge
from muster.core.model.resources import ONE

GPU = "nvidia.com/gpu"  # the resource that is meant where a user gives only a number
HOUR = 3600
# A vendor's resource, a name that an admin has mapped a DeviceClass to, or a class that has none.
_GPUS = re.compile(rf".*/gpu|([^/]*-)?gpus?|{re.escape(IMPLICIT_PREFIX)}gpu\..*")


@lru_cache(1024)
def is_gpu(resource: str) -> bool:
    return _GPUS.fullmatch(resource) is not None


def gpus_in(resources: Mapping[str, float]) -> float:
    return sum(amount for resource, amount in resources.items() if is_gpu(resource))


def claimed_gpus(charge: DeviceCharge) -> int:
    """How many the claims of one pod give it."""
    return int(gpus_in(charge.each + charge.shared)) // ONE


def gpu_hours(gpus: float, seconds: float) -> float:
    return gpus * max(seconds, 0) / HOUR
