"""Why an attempt, or a whole job, ended."""

from enum import StrEnum

from muster.core.model.admission import PREEMPTIONS, EvictionReason


class Cause(StrEnum):
    """The values are stored, and are in the JSON that users read."""

    SUCCEEDED = "Succeeded"
    CRASHED = "Crashed"
    OUT_OF_MEMORY = "OutOfMemory"
    CANNOT_START = "CannotStart"  # its program, its image or its pods' nodes were not to be had
    TIMED_OUT = "TimedOut"
    PREEMPTED = "Preempted"
    HELD = "Held"
    LOST_NODE = "LostNode"  # or one of its pods was drained or deleted
    CANCELLED = "Cancelled"
    DEPENDENCY_FAILED = "DependencyFailed"
    RESTARTED = "Restarted"  # it was edited or moved to a better flavor, or a command asked
    EVICTED = "Evicted"  # its queue was drained, or another controller took its admission
    FAILED = "Failed"  # in some other way, which its reason tells
    UNKNOWN = "Unknown"  # the cluster no longer says

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


_OF_EVICTIONS = dict.fromkeys(PREEMPTIONS, Cause.PREEMPTED) | {
    EvictionReason.NOT_READY: Cause.CANNOT_START,
    EvictionReason.NEVER_READY: Cause.CANNOT_START,
    EvictionReason.UNBOUND: Cause.CANNOT_START,
    EvictionReason.REFUSED: Cause.CANNOT_START,
    EvictionReason.NO_NEW_NODES: Cause.CANNOT_START,
    EvictionReason.HELD: Cause.HELD,
    EvictionReason.OUT_OF_TIME: Cause.TIMED_OUT,
    EvictionReason.REQUEUED: Cause.TIMED_OUT,
    EvictionReason.CHANGED: Cause.RESTARTED,
    EvictionReason.BETTER_FLAVOR: Cause.RESTARTED,
    EvictionReason.NODE_LOST: Cause.LOST_NODE,
}


def cause_of_eviction(reason: EvictionReason) -> Cause:
    return _OF_EVICTIONS.get(reason, Cause.EVICTED)
