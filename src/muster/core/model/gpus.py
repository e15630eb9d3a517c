"""What counts as a GPU, and what a GPU-hour is. The metrics, dashboard and simulator all use it."""

from collections.abc import Mapping

GPU = "nvidia.com/gpu"  # the resource that is meant where a user gives only a number
HOUR = 3600


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def gpus_in(resources: Mapping[str, float]) -> float:
    return sum(amount for resource, amount in resources.items() if is_gpu(resource))


def gpu_hours(gpus: float, seconds: float) -> float:
    return gpus * max(seconds, 0) / HOUR
