"""How Volcano's Queues are named among Kueue's ClusterQueues, as in a Workload's admission."""

from muster.core.model.queues import QueueKind, kind_among

VOLCANO = "volcano:"  # no Kubernetes name has a colon, so none of Kueue's starts with this
VOLCANO_QUEUE = QueueKind(
    "Queue",
    prefix=VOLCANO,
    has_flavors=False,
    more_quota="raise its spec.capability, lower other queues' spec.guarantee, or add nodes",
    strict_order="whose dequeueStrategy is fifo",
)


def kind_of(queue: str) -> QueueKind:
    return kind_among([VOLCANO_QUEUE], queue)


def queue_title(queue: str) -> str:
    """A queue's kind and name as users know them, such as `Queue research`."""
    return kind_of(queue).title(queue)
