"""What has failed in a job's open attempt, and the attempts that have followed it in place.

A restart keeps the admission, so its Workload learns of it afterwards: from the incidents of a
managed job, and from the pods of any other.
"""

from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from muster.api.k8s.meta import moment, seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import KEPT_ATTEMPTS, Attempt, FirstFailure
from muster.core.lifecycle.state import FaultKind, Incident, ReplicaId, usual_cause
from muster.core.model.causes import Cause
from muster.core.workload.observed import RunState
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.managed.pods import stamped_attempt
from muster.integrations.workload import failures


def number_of(pod: Pod, attempts: Sequence[Attempt]) -> int:
    """A pod that muster neither created nor placed is told by when it was created."""
    if (stamped := stamped_attempt(pod)) and not pod.spec.is_gated:
        return stamped
    if not attempts:
        return 1
    created = seconds(pod.metadata.creation_timestamp)
    begun = (each for each in reversed(attempts) if int(seconds(each.admitted_at)) <= created)
    return (attempts[-1] if pod.spec.is_gated else next(begun, attempts[0])).number


def from_incidents(job: ManagedJob, stored: Sequence[Attempt]) -> Iterator[Attempt]:
    """`stored` again, and those after it. A crash may yet prove to be a machine's fault."""
    state, (*past, last) = job.state(), stored
    yield from (_revised(job, each) for each in past)
    for number in range(last.number + 1, state.last_begun + 1)[-KEPT_ATTEMPTS:]:
        began = _restarted_at(job, last)
        yield _closed(_ended_by(job, last, _first_incident(job, last.number)), began)
        last = _successor(last, number, began)
    found = _first_incident(job, last.number)
    if last.number < state.attempt and not last.cause:  # its successor has yet to get a pod
        last = replace(_ended_by(job, last, found), stopped_at=_restarted_at(job, last))
    yield replace(_revised(job, last), first_failure=_verdict(job, last, found))


def from_pods(
    job: GenericJob,
    stored: Sequence[Attempt],
    pods: Collection[Pod],
    tracebacks: failures.Tracebacks | None,
) -> Iterator[Attempt]:
    """`stored` again, and the next one if a failed pod is being replaced."""
    *past, last = stored
    yield from past
    is_stopped = job.progress().run_state is not RunState.RUNNING
    if last.cause or is_stopped or job.metadata.deleting:  # its pods end because they are told to
        yield last
        return
    failed = _failed_in_last(job, stored, pods)
    last = replace(last, first_failure=failures.first_of(failed, tracebacks, last.first_failure))
    if (first := last.first_failure) and (began := _replaced_at(first, last, pods)):
        yield _closed(replace(last, cause=first.cause, reason=first.reason), began)
        last = _successor(last, last.number + 1, began)
    yield last


def _failed_in_last(
    job: GenericJob, attempts: Sequence[Attempt], pods: Collection[Pod]
) -> list[tuple[Pod, FirstFailure]]:
    number = attempts[-1].number
    # Behind a gate, only a pod from before an upgrade has no number, and it is not of a later one.
    is_stamped = job.pod_control().gates_pods and len(attempts) > 1
    found = ((pod, failures.failure(job, pod, number)) for pod in pods)
    return [
        (pod, failure)
        for pod, failure in found
        if failure and (stamped_attempt(pod) if is_stamped else number_of(pod, attempts)) == number
    ]


def _replaced_at(first: FirstFailure, last: Attempt, pods: Collection[Pod]) -> datetime | None:
    admitted = seconds(last.admitted_at)
    created = [
        max(at, admitted)
        for pod in pods
        if pod.live and not pod.metadata.deleting and pod.metadata.name != first.pod
        if (at := seconds(pod.metadata.creation_timestamp)) >= seconds(first.at)
        if pod.spec.is_gated or (stamped_attempt(pod) is None and at > admitted)
    ]
    return moment(min(created), exact=True) if created else None


def _first_incident(job: ManagedJob, number: int) -> Incident | None:
    """A machine's fault goes first, since programs fail when their peers vanish."""
    order = {FaultKind.MACHINE: 0, FaultKind.NOBODY: 2}
    ours = (each for each in job.state().history if each.attempt == number)
    return min(ours, key=lambda each: order.get(each.fault_kind, 1), default=None)


def _revised(job: ManagedJob, attempt: Attempt) -> Attempt:
    found = _first_incident(job, attempt.number) if attempt.cause is Cause.CRASHED else None
    is_revised = found and found.fault_kind is FaultKind.MACHINE
    return _ended_by(job, attempt, found) if is_revised else attempt


def _restarted_at(job: ManagedJob, attempt: Attempt) -> datetime:
    found = _first_incident(job, attempt.number)
    at = found.at if found else job.state().reshaped_at or 0.0
    return moment(max(at, seconds(attempt.resized_at or attempt.admitted_at)), exact=True)


def _verdict(job: ManagedJob, attempt: Attempt, found: Incident | None) -> FirstFailure | None:
    """Only a machine's fault overrides a stored one, whose own incident may have been dropped."""
    stored = attempt.first_failure
    if found is None or found.fault_kind is FaultKind.NOBODY:
        return stored
    if stored and (stored.cause is Cause.LOST_NODE or found.fault_kind is not FaultKind.MACHINE):
        return stored
    rank = job.rank_name(ReplicaId(found.role, found.rank))
    where = (found.pod, rank, found.container, found.node, found.exit_code, found.run)
    cause = found.attempt_cause or usual_cause(found.fault_kind)
    return FirstFailure(found.attempt, *where, moment(found.at), _words(found), cause)


def _ended_by(job: ManagedJob, attempt: Attempt, found: Incident | None) -> Attempt:
    if first := _verdict(job, attempt, found):
        return replace(attempt, cause=first.cause, reason=first.reason, first_failure=first)
    reason = _words(found) if found else "its replicas were changed"
    return replace(attempt, cause=Cause.RESTARTED, reason=reason)


def _words(found: Incident) -> str:
    return ": ".join(filter(None, (found.pod, found.cause)))


def _closed(attempt: Attempt, at: datetime) -> Attempt:
    return replace(attempt, stopped_at=at, ended_at=at)


def _successor(last: Attempt, number: int, began: datetime) -> Attempt:
    return Attempt(number, began, queue=last.queue, nodes=last.nodes, gpus=last.gpus)
