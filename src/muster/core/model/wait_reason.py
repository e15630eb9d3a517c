"""The kinds of reason for which a job waits."""

from enum import Enum

from msgspec import Struct


class WaitCode(Enum):
    """The kinds of reason. The values are stored, and shown in JSON output."""

    QUOTA = "Quota"
    NODES = "Nodes"
    NO_NODE = "NoNode"
    NEW_NODES = "NewNodes"
    RESOURCE_QUOTA = "ResourceQuota"
    VOLUME = "Volume"
    CLAIM = "Claim"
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
    DRY_RUN = "DryRun"
    ARRAY_LIMIT = "ArrayLimit"
    DEPENDENCY = "Dependency"
    INCOMPLETE = "Incomplete"
    CHECK = "AdmissionCheck"

    @property
    def is_permanent(self) -> bool:
        """Whether somebody has to change the job or the queues before the job can ever start."""
        return self in _PERMANENT

    @property
    def is_for_capacity(self) -> bool:
        """Whether the end of other jobs could help."""
        return self.is_transient or self is WaitCode.RESOURCE_QUOTA

    @property
    def is_transient(self) -> bool:
        """Whether the reason can change whenever any job starts or ends."""
        return self in (WaitCode.QUOTA, WaitCode.NODES, WaitCode.RESERVED, WaitCode.MIN_RUN_TIME)


_PERMANENT = {
    WaitCode.NO_QUEUE,
    WaitCode.WRONG_NAMESPACE,
    WaitCode.TOO_LARGE,
    WaitCode.NO_FLAVOR,
    WaitCode.INVALID,
}


class WaitReason(Struct, frozen=True):
    code: WaitCode
    text: str
