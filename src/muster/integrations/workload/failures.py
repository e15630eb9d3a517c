"""How the pods of a job of any kind failed, and which of them failed first."""

from collections.abc import Iterable, Mapping

from muster.api.k8s.meta import moment, seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import FirstFailure
from muster.core.lifecycle.state import FaultKind
from muster.core.model import blame
from muster.core.model.causes import Cause
from muster.integrations.interface import GenericJob
from muster.integrations.managed import exits, pod_failures
from muster.integrations.managed.pods import version

Tracebacks = Mapping[str, float | None]  # `Evidence.raised_at`, by the UID of a pod


def who(job: GenericJob, pod: Pod) -> str:
    rank = job.rank_of(pod)
    return f"rank {rank}" if rank else f"pod {pod.metadata.name}"


def own_failure(job: GenericJob, pod: Pod, attempt: int) -> FirstFailure | None:
    """How the pod failed by itself. One that is being deleted was killed, which does not count."""
    status = pod.status
    if pod.metadata.deleting or status.phase == "Succeeded":
        return None
    run = pod_failures.last_failure(pod)
    if not (run or status.phase == "Failed"):
        return None
    found, what = _of(job, pod, attempt), "failed"
    if run:
        what = exits.describe(run.end)
        found.container, found.run, found.exit_code = run.container, run.run, run.end.exit_code
        found.at, found.cause = run.end.finished_at or found.at, exits.cause_of(run.end)
    subject = f"{who(job, pod)}'s {run.subject}" if run and run.subject else who(job, pod)
    words = ": ".join(filter(None, (f"{subject} {what}", status.reason, status.message)))
    found.reason = words[: pod_failures.LONGEST_TEXT]
    return found


def failure(job: GenericJob, pod: Pod, attempt: int) -> FirstFailure | None:
    """As `own_failure`, and also if the pod was taken from the job while it was at work.

    Whoever makes the pods of a job that has no object also deletes them, as in a rolling update.
    """
    if not (pod.spec.node_name and (pod.ended or pod.metadata.deleting)):
        return own_failure(job, pod, attempt)
    fault, found = pod_failures.fault_of(pod), _of(job, pod, attempt)
    if fault and fault.kind is FaultKind.MACHINE:
        found.reason = f"{who(job, pod)}: {fault.text}"
    elif pod_failures.is_disrupted(pod) and job.is_stored():
        found.reason = f"{who(job, pod)}: its pod was deleted"
    else:
        return own_failure(job, pod, attempt)
    found.cause = Cause.LOST_NODE
    if deleted := seconds(pod.metadata.deletion_timestamp):
        found.at = moment(deleted - (pod.metadata.deletion_grace_period_seconds or 0))
    return found


def first_of(
    failures: Iterable[tuple[Pod, FirstFailure]],
    tracebacks: Tracebacks | None = None,
    stored: FirstFailure | None = None,
) -> FirstFailure | None:
    """A `stored` verdict is revised only with `tracebacks`, and while its pod can be compared."""
    listed = sorted(failures, key=lambda each: each[1].pod)
    if stored:
        if tracebacks is None or all(found.pod != stored.pod for _, found in listed):
            return stored
        listed = [(pod, stored if found.pod == stored.pod else found) for pod, found in listed]

    def evidence(each: tuple[Pod, FirstFailure]) -> blame.Evidence:
        pod, found = each
        raised_at = tracebacks.get(pod.metadata.uid) if tracebacks else None
        reported = 0 if found is stored else version(pod)
        return blame.Evidence(seconds(found.at), found.exit_code, reported, raised_at)

    # A job's own controller deletes the peers of a pod that has failed, so a deletion says little.
    # But a machine's fault comes before the failures that it causes, however late it is reported.
    of_machines = [each for each in listed if _has_machine_fault(each[0])]
    first = blame.first_to_fail(of_machines or listed, evidence)
    return first[1] if first else None


def first_own_failure(job: GenericJob, pods: Iterable[Pod], attempt: int) -> FirstFailure | None:
    """By the pods alone, where no verdict has been stored."""
    return first_of((pod, found) for pod in pods if (found := own_failure(job, pod, attempt)))


def _has_machine_fault(pod: Pod) -> bool:
    fault = pod_failures.fault_of(pod)
    return fault is not None and fault.kind is FaultKind.MACHINE


def _of(job: GenericJob, pod: Pod, attempt: int) -> FirstFailure:
    meta = pod.metadata
    named = (attempt, meta.name, job.rank_of(pod))
    return FirstFailure(*named, node=pod.spec.node_name, at=meta.creation_timestamp)
