"""A job's attempts: those that its Workload has stored, and what has happened since.

The controller stores what these functions give, so a reader gets the same before and after that.
"""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import moment, seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import Attempt, FirstFailure
from muster.api.kueue.workload import Workload
from muster.core.model.causes import Cause
from muster.core.workload.info import Outcome
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.managed.pod_failures import statuses_at_work
from muster.integrations.managed.pods import stamped_attempt
from muster.integrations.workload import failures, restarts
from muster.integrations.workload.unrecorded import unrecorded_attempts


def stored_attempts(job: GenericJob | None, workload: Workload | None) -> tuple[Attempt, ...]:
    if workload is None:
        return ()
    return workload.status.muster.attempts or unrecorded_attempts(job, workload)


def attempts_of(
    job: GenericJob | None,
    workload: Workload | None,
    pods: Collection[Pod] = (),
    tracebacks: failures.Tracebacks | None = None,
) -> tuple[Attempt, ...]:
    """The last attempts, oldest first. Only the last can have no `ended_at`.

    Only the controller has `tracebacks`, and only it may revise a stored first failure.
    """
    attempts = stored_attempts(job, workload)
    if workload is None or not attempts or attempts[-1].ended_at:
        return attempts
    if isinstance(job, ManagedJob):
        attempts = tuple(restarts.from_incidents(job, attempts))
    elif job:
        attempts = tuple(restarts.from_pods(job, attempts, pods, tracebacks))
    last = attempts[-1]
    if job:
        last = _with_ending(job, _with_start(job, attempts, pods), attempts, pods)
    if finished := true_condition(workload.status.conditions, "Finished"):  # but not by muster
        at = finished.last_transition_time or last.admitted_at
        last = replace(last, ended_at=at, cause=last.cause or Cause.UNKNOWN)
    return (*attempts[:-1], last)


def attempt_of(pod: Pod, job: GenericJob | None, workload: Workload | None) -> int:
    """The number of the attempt for which a pod was started."""
    return restarts.number_of(pod, stored_attempts(job, workload))


def present_attempt(job: GenericJob, workload: Workload) -> int:
    """The number for the pods that start now."""
    return max((each.number for each in stored_attempts(job, workload)), default=1)


def highest_begun(job: GenericJob | None, pods: Iterable[Pod]) -> int:
    """A Workload that takes the place of a deleted one goes on from here."""
    if isinstance(job, ManagedJob):
        return job.state().last_begun
    return max((stamped_attempt(pod) or 0 for pod in pods), default=0)


def has_news(attempts: Sequence[Attempt], stored: Sequence[Attempt]) -> bool:
    """Whether they are worth a write of their own. All else can wait for the next one."""

    def verdicts(listed: Sequence[Attempt]) -> list[FirstFailure | None]:
        return [each.first_failure for each in listed]

    return verdicts(attempts) != verdicts(stored)


def first_failure(
    job: GenericJob | None, workload: Workload | None, pods: Collection[Pod] = ()
) -> FirstFailure | None:
    """What failed first in the last attempt in which anything failed."""
    attempts = attempts_of(job, workload, pods)
    if job and not (attempts and (attempts[-1].first_failure or attempts[-1].cause)):
        # A managed job's incidents leave out a container that its kubelet restarts in place.
        number = attempts[-1].number if attempts else 1
        latest = (pod for pod in pods if restarts.number_of(pod, attempts) == number)
        if found := failures.first_own_failure(job, latest, number):
            return found
    return _last_first_failure(attempts)


def _last_first_failure(attempts: Sequence[Attempt]) -> FirstFailure | None:
    return next(filter(None, (each.first_failure for each in reversed(attempts))), None)


def final_cause(job: GenericJob, attempts: Sequence[Attempt]) -> Cause | None:
    """Why the job has ended, if it has."""
    progress = job.progress()
    if progress.outcome is None or progress.provisional:
        return None
    if progress.outcome is Outcome.SUCCEEDED:
        return Cause.SUCCEEDED
    stored = attempts[-1].cause if attempts else None
    failure = _last_first_failure(attempts)
    return progress.cause or stored or (failure.cause if failure else Cause.FAILED)


def time_used(workload: Workload, attempts: Iterable[Attempt], now: float | None) -> float:
    """Without `now`, an attempt that is still at work does not count."""
    status = workload.status
    earlier = status.muster.earlier_attempts.seconds
    if not status.muster.attempts:
        earlier = status.accumulated_past_execution_time_seconds
    return earlier + sum(each.seconds(now or 0.0) for each in attempts)


def _with_start(job: GenericJob, attempts: Sequence[Attempt], pods: Collection[Pod]) -> Attempt:
    """A short job may end before anybody has seen it ready."""
    last, progress = attempts[-1], job.progress()
    if last.started_at or not (progress.ready or progress.outcome):
        return last
    ours = [pod for pod in pods if restarts.number_of(pod, attempts) == last.number]
    starts = [_started_at(pod) for pod in ours if not pod.spec.is_gated]
    if not (starts and all(starts)):
        return last
    return replace(last, started_at=_not_before(last.admitted_at, max(starts)))


def _with_ending(
    job: GenericJob, last: Attempt, attempts: Sequence[Attempt], pods: Collection[Pod]
) -> Attempt:
    first = _last_first_failure(attempts)
    if not (cause := final_cause(job, attempts)):
        return last
    reason = job.progress().ending
    if cause is Cause.SUCCEEDED:
        reason = ""
    elif cause is last.cause:
        reason = last.reason
    elif first and first.cause is cause and not reason.startswith(f"{first.pod}:"):
        reason = first.reason
    # A job's own controller deletes the pods that are left when the job ends.
    is_cleanup = first and first.cause is Cause.LOST_NODE and cause is not Cause.LOST_NODE
    is_cleanup = is_cleanup and not isinstance(job, ManagedJob)
    ends = [job.state().ended_at] if isinstance(job, ManagedJob) else []
    if pods and all(stops := [_stopped_at(pod) for pod in pods]):
        ends.append(max(stops) + 1)  # a kubelet rounds down
    stopped = min(filter(None, ends), default=None)
    return replace(
        last,
        cause=cause,
        reason=reason,
        stopped_at=last.stopped_at or (_not_before(last.admitted_at, stopped) if stopped else None),
        first_failure=None if is_cleanup else last.first_failure,
    )


def _started_at(pod: Pod) -> float:
    states = (each.state for each in pod.status.container_statuses)
    runs = (each.running or each.terminated for each in states)
    return min((seconds(run.started_at) for run in runs if run), default=0.0)


def _stopped_at(pod: Pod) -> float:
    ends = (each.state.terminated for each in statuses_at_work(pod))
    return max((seconds(end.finished_at) for end in ends if end and pod.ended), default=0.0)


def _not_before(earliest: datetime | None, at: float) -> datetime:
    return moment(max(at, seconds(earliest)), exact=True)
