"""How Volcano's queues are named among Kueue's, and a job's PodGroup."""

from muster.api.k8s.meta import Meta
from muster.api.kueue.queue_names import VOLCANO

DEFAULT_QUEUE = "default"
ROOT_QUEUE = "root"
QUEUE_PREFIX = VOLCANO
FLAVOR = f"{QUEUE_PREFIX}nodes"  # Volcano has no flavors, so one stands for every node


def queue_name(name: str) -> str:
    """A Volcano Queue, as both the local queue that serves every namespace and the queue itself."""
    return QUEUE_PREFIX + (name or DEFAULT_QUEUE)


def group_name(job: Meta) -> str:
    return f"{job.name}-{job.uid}"


def bare_name(name: str) -> str:
    return name.removeprefix(QUEUE_PREFIX)
