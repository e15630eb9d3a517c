"""What a Workload remembers of each attempt of its job, in `status.muster`."""

from datetime import datetime

from muster.api.k8s.meta import Model, seconds
from muster.core.model.causes import Cause

KEPT_ATTEMPTS = 20  # older ones are only summed


class Preemptor(Model):
    queue: str  # the ClusterQueue or Volcano Queue that got the room
    job: str = ""  # empty if the job is of another namespace


class FirstFailure(Model):
    """The pod that failed first in an attempt. Its peers may have failed because it did."""

    attempt: int
    pod: str
    rank: str = ""  # `GenericJob.rank_of`
    container: str = ""  # empty if the pod failed as a whole, as on a lost node
    node: str = ""
    exit_code: int | None = None
    run: int = 0  # how often the container had been restarted before the run that failed


class Attempt(Model):
    """One run of a job, from an admission or a restart until its pods are gone or are replaced."""

    number: int  # from 1
    admitted_at: datetime | None = None  # after a restart in place, when the one before it ended
    started_at: datetime | None = None  # when all its pods were running
    ended_at: datetime | None = None
    cause: Cause | None = None  # it may be known before the attempt has ended
    reason: str = ""
    queue: str = ""  # the ClusterQueue or Volcano Queue that was charged
    gpus: float = 0.0  # charged; if it was resized, since `resized_at`
    resized_at: datetime | None = None
    gpu_seconds_until_resized: float = 0.0
    preemptor: Preemptor | None = None
    first_failure: FirstFailure | None = None

    def seconds(self, now: float) -> float:
        """How long it has held its room."""
        return self._since(self.admitted_at, now)

    def gpu_seconds(self, now: float) -> float:
        latest = self.gpus * self._since(self.resized_at or self.admitted_at, now)
        return self.gpu_seconds_until_resized + latest

    def _since(self, start: datetime | None, now: float) -> float:
        return max((seconds(self.ended_at) or now) - seconds(start), 0.0) if start else 0.0


class EarlierAttempts(Model):
    """The sums of the attempts before the last `KEPT_ATTEMPTS`."""

    count: int = 0
    seconds: float = 0.0
    gpu_seconds: float = 0.0
