"""Keeping the outcome of an awaited job, which may be deleted before its dependents start.

The job's Workload is the record, and keeps its finalizer for as long as the job is awaited. Until
the Workload says how the job ended, the job has a finalizer too. Otherwise a job could end and be
removed by its TTL while the controller is down.
"""

from enum import Enum, auto

from msgspec import Struct

from muster.core.workload.info import Outcome, WorkloadInfo


class Step(Enum):
    KEEP_JOB = auto()
    RELEASE_JOB = auto()
    KEEP_WORKLOAD = auto()
    RECORD_OUTCOME = auto()


class AwaitedJob(Struct, frozen=True):
    awaited: bool
    outcome: Outcome | None
    queued: bool
    deleting: bool
    has_finalizer: bool
    workload: WorkloadInfo | None
    recorded: Outcome | None  # on its Workload


def next_step(job: AwaitedJob) -> Step | None:
    release, info = Step.RELEASE_JOB if job.has_finalizer else None, job.workload
    if not job.awaited or (job.deleting and job.outcome is None):
        return release
    if job.outcome and info and not (info.has_finalizer or info.deleting):
        return Step.KEEP_WORKLOAD
    if job.outcome and info and info.has_finalizer:
        if job.recorded is job.outcome:
            return release
        if job.deleting:  # so its Workload will finish only as abandoned
            return Step.RECORD_OUTCOME
    may_end = job.outcome or not job.queued or (info and info.charged)
    return Step.KEEP_JOB if may_end and not (job.has_finalizer or job.deleting) else None
