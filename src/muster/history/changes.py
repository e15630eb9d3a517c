"""What the cluster says of a job now, and how that is merged into what the history has.

The cluster forgets: it has only the present wait reason, and only the last attempts. So the history
adds to its entry. Merging the same change twice gives what merging it once does.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from muster.api.k8s.meta import moment, seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import Attempt
from muster.api.kueue.workload import Workload
from muster.core.model.causes import Cause
from muster.core.model.wait_reason import WaitCode
from muster.history.records import JobRecord
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import Routes, route
from muster.integrations.workload.attempts import attempts_of
from muster.view.jobs import PENDING, JobView, State, view_job

MOST_ATTEMPTS = 1000  # in one record; older ones still count in the usage
UNKNOWN_WAIT = "Unknown"  # it waited while the history was not watching
CANCELLED_CODE = 143  # a shell's status for a program that SIGTERM ended
VANISHED = "it was deleted while the history was not watching, so how it ended is unknown"


class Wait(NamedTuple):
    """From this time on, whenever the job is not admitted, it waits for this reason."""

    code: str
    since: float


class Change(NamedTuple):
    record: JobRecord  # without its waits and its manifest
    waits: tuple[Wait, ...] = ()  # oldest first
    version: str | None = None  # of the job's objects; None once they are all gone
    manifest: bytes | None = None  # the job's JSON, if that is new
    jobless: bool = False  # only its Workload was seen, which says less than a stored entry


class Entry(NamedTuple):
    """A job as it is stored. The record's `waits` count the time up to `wait.since`."""

    record: JobRecord
    wait: Wait

    def as_of(self, now: float) -> JobRecord:
        """The record, with the wait or the attempt that still goes on counted up to now."""
        record = self._waited_until(Wait("", seconds(self.record.ended_at) or now)).record
        running = sum(each.seconds(now) for each in record.attempts if _is_at_work(each))
        return replace(record, job=replace(record.job, time_used=record.job.time_used + running))

    def _waited_until(self, then: Wait) -> "Entry":
        start, end = self.wait.since, max(then.since, self.wait.since)
        waited = end - start - sum(_overlap(each, start, end) for each in self.record.attempts)
        waits = dict(self.record.waits)
        if (waited := round(waited, 3)) > 0:
            waits[self.wait.code] = waits.get(self.wait.code, 0) + waited
        return Entry(replace(self.record, waits=waits), Wait(then.code, end))


def record_of(
    job: GenericJob, workload: Workload | None, pods: Collection[Pod], routes: Routes, now: float
) -> JobRecord:
    """The record of a live job, from what the cluster alone knows."""
    waits = tuple(filter(None, [wait_of(workload)]))
    return merge(None, Change(observe(job, workload, pods, routes), waits)).as_of(now)


def observe(
    job: GenericJob, workload: Workload | None, pods: Collection[Pod], routes: Routes
) -> JobRecord:
    view, attempts = view_job(job, workload, pods), attempts_of(job, workload, pods)
    if workload and workload.status.admission:
        queue = workload.status.admission.cluster_queue
    elif attempts and view.ended:
        queue = attempts[-1].queue
    else:
        queue = route(
            view.namespace, workload.local_queue if workload else job.queue_name(), routes
        )
    return JobRecord(view, queue, (workload and workload.spec.priority) or 0, attempts)


def wait_of(workload: Workload | None) -> Wait | None:
    if workload is None or workload.is_admitted:
        return None
    notes = workload.status.muster
    stopped = seconds(notes.attempts[-1].ended_at) if notes.attempts else 0.0
    # The stored reason may be from before the job was last held or resumed.
    if not workload.spec.active:
        code = WaitCode.HELD.value
    else:
        code = PENDING if notes.wait in ("", WaitCode.HELD.value) else notes.wait
    return Wait(code, max(seconds(notes.explained_at), stopped))


def merge(stored: Entry | None, change: Change) -> Entry:
    new = change.record
    if stored is None:
        stored = Entry(new, Wait(UNKNOWN_WAIT, seconds(new.job.created_at)))
    old = stored.record
    by_number = {each.number: each for each in (*old.attempts, *new.attempts)}
    attempts = _one_at_a_time(by_number[number] for number in sorted(by_number)[-MOST_ATTEMPTS:])
    deleted_at = new.deleted_at and (old.deleted_at or new.deleted_at)
    # An ended job's pods and Workload may be deleted before it is, and they knew how it ended.
    knew_more = old.job.ended and old.job.finished_at and not new.job.finished_at
    base = old if change.jobless or (new.job.ended and knew_more) else new
    if change.jobless and not base.job.ended:
        base = replace(base, job=_unseen_end(base.job, attempts))
    record = replace(
        base,
        cluster_queue=base.cluster_queue or new.cluster_queue,
        attempts=attempts,
        waits=old.waits,
        deleted_at=deleted_at,
    )
    if deleted_at:
        record = _deleted(record, deleted_at, settled=change.version is None)
    entry = Entry(record, stored.wait)
    for wait in change.waits:
        entry = entry._waited_until(wait)
    return entry


def vanished(stored: Entry, last_seen: float) -> Entry:
    """The entry of a job that went unseen. It is taken to have lasted until it was last seen."""
    record, job = stored.record, stored.record.job
    at = record.deleted_at or moment(max(last_seen, seconds(job.created_at)), exact=True)
    if not job.ended:
        job = _unseen_end(job, record.attempts)
    record = _deleted(replace(record, job=job, deleted_at=at), at, settled=True)
    return Entry(record, stored.wait)


def _unseen_end(job: JobView, attempts: Sequence[Attempt]) -> JobView:
    """Of an attempt's causes, only a success proves that the job ended with it."""
    if not (attempts and attempts[-1].cause is Cause.SUCCEEDED):
        return replace(job, reason=VANISHED)
    ending = {"state": State.SUCCEEDED, "cause": Cause.SUCCEEDED, "exit_code": 0}
    return replace(job, wait=None, reason=None, finished_at=attempts[-1].ended_at, **ending)


def _deleted(record: JobRecord, at: datetime, *, settled: bool) -> JobRecord:
    """Until it is `settled`, its Workload is still charged for pods that stop."""
    job, attempts = record.job, record.attempts
    if not job.ended:
        unseen = job.reason == VANISHED
        job = replace(
            job,
            state=State.CANCELLED,
            wait=None,
            reason=VANISHED if unseen else "it was deleted before it had ended",
            exit_code=CANCELLED_CODE,
            pods=replace(job.pods, running=0),
            finished_at=at,
            expected_start=None,
            reserved=False,
            cause=Cause.UNKNOWN if unseen else Cause.CANCELLED,
        )
    if attempts and attempts[-1].cause is Cause.CANCELLED and job.cause is not Cause.UNKNOWN:
        # A job can be deleted so soon after its end that its Workload is told only of the deletion.
        attempts = (*attempts[:-1], replace(attempts[-1], cause=job.cause or Cause.CANCELLED))
    if settled and attempts and not attempts[-1].ended_at:
        last = _ended(attempts[-1], job.finished_at or at, job.cause or Cause.UNKNOWN)
        if _is_at_work(attempts[-1]):
            job = replace(job, time_used=job.time_used + last.seconds(seconds(at)))
        attempts = (*attempts[:-1], last)
    return replace(record, job=job, attempts=attempts)


def _one_at_a_time(attempts: Iterable[Attempt]) -> tuple[Attempt, ...]:
    """An attempt whose end the cluster has forgotten lasted until the next one, at the most."""
    found: list[Attempt] = []
    for each in attempts:
        if found and not found[-1].ended_at and each.admitted_at:
            found[-1] = _ended(found[-1], each.admitted_at, Cause.UNKNOWN)
        found.append(each)
    return tuple(found)


def _is_at_work(attempt: Attempt) -> bool:
    """Such an attempt is not yet in a stored `time_used`."""
    return not (attempt.stopped_at or attempt.ended_at)


def _ended(attempt: Attempt, at: datetime, cause: Cause) -> Attempt:
    known = at, attempt.admitted_at, attempt.started_at, attempt.stopped_at
    latest = max(filter(None, known), key=seconds)
    return replace(attempt, ended_at=latest, cause=attempt.cause or cause)


def _overlap(attempt: Attempt, start: float, end: float) -> float:
    if attempt.admitted_at is None:
        return 0.0
    ended = min(seconds(attempt.ended_at) or end, end)
    return max(ended - max(seconds(attempt.admitted_at), start), 0.0)
