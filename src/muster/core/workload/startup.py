"""How long a job may take to become ready. Progress is not a stall, but it has a deadline too."""

from collections.abc import Iterable

from msgspec import Struct

BUSY_TIMEOUTS = 8  # how many times the timeout a job has in all, while it makes progress


class Startup(Struct, frozen=True):
    """How far a pod has come towards being ready, or all the pods of a job."""

    last_step: float = 0.0  # when it last got further
    busy: bool = False  # it is pulling an image, or an init container is at work
    stuck: bool = False  # it has no node, cannot start, or keeps crashing

    @classmethod
    def of_all(cls, pods: Iterable["Startup"]) -> "Startup":
        distinct = set(pods)
        return cls(
            max((each.last_step for each in distinct), default=0.0),
            busy=any(each.busy for each in distinct),
            stuck=any(each.stuck for each in distinct),
        )

    def deadline(self, since: float, timeout: float, earlier_timeouts: int) -> float:
        """A job that may only be slow gets longer at each try. A stuck one would waste that."""
        allowed = timeout * (1 + earlier_timeouts)
        latest = since + allowed * BUSY_TIMEOUTS
        if self.busy and not self.stuck:
            return latest
        return min(max(since, self.last_step) + (timeout if self.stuck else allowed), latest)
