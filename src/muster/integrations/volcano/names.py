"""The names of Volcano's built-in Queues, of its Queues in the core, and of a job's PodGroup."""

from muster.api.k8s.meta import Meta
from muster.api.kueue.queue_names import VOLCANO

DEFAULT_QUEUE = "default"
ROOT_QUEUE = "root"
FLAVOR = f"{VOLCANO}nodes"  # Volcano has no flavors, so one stands for every node


def queue_name(name: str) -> str:
    """A Queue's name in the core, where it is both a queue and every namespace's local queue."""
    return VOLCANO + (name or DEFAULT_QUEUE)


def group_name(job: Meta) -> str:
    return f"{job.name}-{job.uid}"


def bare_name(name: str) -> str:
    return name.removeprefix(VOLCANO)
