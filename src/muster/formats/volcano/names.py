"""How Volcano's queues are named among Kueue's."""

DEFAULT_QUEUE = "default"
QUEUE_PREFIX = "volcano:"  # no LocalQueue or ClusterQueue can have such a name


def queue_name(name: str) -> str:
    """A Volcano Queue, as both the local queue that serves every namespace and the queue itself."""
    return QUEUE_PREFIX + (name or DEFAULT_QUEUE)
