"""What the history keeps of a job, and the questions that it answers."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct, field

from muster.api.k8s.meta import Json
from muster.api.kueue.attempts import Attempt
from muster.core.model.gpus import HOUR
from muster.view.jobs import JobView, State

MOST_JOBS = 5000  # on one page
MOST_BUCKETS = 1000  # of one series


class JobRecord(Struct, frozen=True, rename="camel"):
    job: JobView  # as it was last seen, or `Cancelled` if it was deleted before its end
    cluster_queue: str = ""  # the ClusterQueue or Volcano Queue that was charged, or would be
    priority: int = 0
    attempts: tuple[Attempt, ...] = ()
    waits: dict[str, float] = field(default_factory=dict)  # seconds, by `JobView.wait`
    manifest: Json | None = None  # the job's object without its status; a listing leaves it out
    deleted_at: datetime | None = None

    @property
    def ended_at(self) -> datetime | None:
        return self.job.finished_at or self.deleted_at

    def gpu_hours(self, now: float) -> float:
        return sum(each.gpu_seconds(now) for each in self.attempts) / HOUR


class JobFilter(Struct, frozen=True, rename="camel"):
    """A job must match every field that is set."""

    namespaces: tuple[str, ...] | None = None  # None is all of them, and () is none
    user: str = ""
    queue: str = ""  # the queue that it named, or the one that was charged
    states: tuple[State, ...] = ()
    name: str = ""  # a name, or a glob with `*`, `?` and `[0-9]`
    uid: str = ""
    created_after: datetime | None = None  # or at that time
    since: datetime | None = None  # as in sacct: it had not yet ended at this time
    limit: Annotated[int, Meta(ge=1, le=MOST_JOBS)] = 500
    after: str = ""  # the `next` of the page before


class JobPage(Struct, frozen=True):
    jobs: list[JobRecord]  # the last to be submitted comes first
    next: str = ""  # empty on the last page


class GroupBy(StrEnum):
    QUEUE = "queue"  # the one that was charged
    USER = "user"
    NAMESPACE = "namespace"


class UsageQuery(Struct, frozen=True, rename="camel"):
    since: datetime
    until: datetime | None = None  # None is now
    by: GroupBy = GroupBy.QUEUE
    namespaces: tuple[str, ...] | None = None  # None is all of them, and () is none


class Usage(Struct, frozen=True):
    """The GPU-hours that one queue, user or namespace was charged. Each counts in one field."""

    name: str
    useful: float = 0.0  # running, in an attempt that succeeded, goes on, or its user stopped
    starting: float = 0.0  # from the admission until all the pods ran
    lost: float = 0.0  # running, in an attempt that failed, was preempted, or lost a machine
    idle: float = 0.0  # from when its work ended, or it was told to stop, until the quota was free

    @property
    def total(self) -> float:
        return self.useful + self.starting + self.lost + self.idle


class UsagePoint(Struct, frozen=True):
    """One bucket of a series."""

    start: datetime
    usage: list[Usage]  # the largest first
