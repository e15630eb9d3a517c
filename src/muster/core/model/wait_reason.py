"""The kinds of reason for which a job waits."""

from enum import Enum

from msgspec import Struct


class Wait(Enum):
    """The kinds of reason. The values are stored, and shown in JSON output."""

    QUOTA = "Quota"
    NODES = "Nodes"
    NO_NODE = "NoNode"
    RESOURCE_QUOTA = "ResourceQuota"
    RESERVED = "Reserved"
    MIN_RUN_TIME = "MinRunTime"
    TURN = "Turn"
    PREEMPTING = "Preempting"
    BACKOFF = "Backoff"
    HELD = "Held"
    QUEUE_INACTIVE = "QueueInactive"
    NO_QUEUE = "NoQueue"
    WRONG_NAMESPACE = "WrongNamespace"
    TOO_LARGE = "TooLarge"
    NO_FLAVOR = "NoFlavor"
    INVALID = "Invalid"
    GATED = "Gated"
    ORPHANED = "Orphaned"
    REFUSED = "Refused"

    @property
    def hopeless(self) -> bool:
        """Whether somebody has to change the job or the queues before it can ever start."""
        return self in _HOPELESS

    @property
    def is_for_room(self) -> bool:
        """Whether the end of other jobs could help."""
        return self.passing or self is Wait.RESOURCE_QUOTA

    @property
    def passing(self) -> bool:
        """Whether it comes and goes with every job that starts or ends."""
        return self in (Wait.QUOTA, Wait.NODES, Wait.RESERVED, Wait.MIN_RUN_TIME)


_HOPELESS = {Wait.NO_QUEUE, Wait.WRONG_NAMESPACE, Wait.TOO_LARGE, Wait.NO_FLAVOR, Wait.INVALID}


class Reason(Struct, frozen=True):
    wait: Wait
    text: str
