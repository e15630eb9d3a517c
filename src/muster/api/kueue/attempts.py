"""What a Workload remembers of each attempt of its job, in `status.muster`."""

from datetime import datetime

from muster.api.k8s.meta import Model, seconds
from muster.core.model.causes import Cause

KEPT_ATTEMPTS = 20  # older ones are only summed
KEPT_NODES = 32


class Preemptor(Model):
    queue: str  # the ClusterQueue or Volcano Queue that got the room
    job: str = ""  # empty if the job is of another namespace
    uid: str = ""  # of that job


class FirstFailure(Model):
    """The pod that failed first in an attempt. Its peers may have failed because it did."""

    attempt: int
    pod: str
    rank: str = ""  # `GenericJob.rank_of`
    container: str = ""  # empty if the pod failed as a whole, as on a lost node
    node: str = ""
    exit_code: int | None = None
    run: int = 0  # how often the container had been restarted before the run that failed
    at: datetime | None = None
    reason: str = ""
    cause: Cause = Cause.CRASHED


class Attempt(Model):
    """One run of a job, from an admission or a restart until its pods are gone or are replaced."""

    number: int  # from 1
    admitted_at: datetime | None = None  # after a restart in place, when the one before it ended
    started_at: datetime | None = None  # when all its pods were running
    stopped_at: datetime | None = None  # when its work ended, or it was told to stop
    ended_at: datetime | None = None  # when its quota went back, or to the next attempt
    cause: Cause | None = None  # it may be known before the attempt has ended
    reason: str = ""
    queue: str = ""  # the ClusterQueue or Volcano Queue that was charged
    nodes: tuple[str, ...] = ()  # the first `KEPT_NODES` of those that it was given
    gpus: float = 0.0  # charged; if it was resized, since `resized_at`
    resized_at: datetime | None = None
    gpu_seconds_until_resized: float = 0.0
    preemptor: Preemptor | None = None
    first_failure: FirstFailure | None = None

    def seconds(self, now: float) -> float:
        """How long it ran, as a time limit counts that."""
        return _between(self.admitted_at, self.stopped_at or self.ended_at, now)

    def gpu_seconds(self, now: float) -> float:
        """For as long as it was charged."""
        latest = self.gpus * _between(self.resized_at or self.admitted_at, self.ended_at, now)
        return self.gpu_seconds_until_resized + latest


class EarlierAttempts(Model):
    """The sums of the attempts before the last `KEPT_ATTEMPTS`."""

    count: int = 0
    seconds: float = 0.0
    gpu_seconds: float = 0.0


def _between(start: datetime | None, end: datetime | None, now: float) -> float:
    return max((seconds(end) or now) - seconds(start), 0.0) if start else 0.0
