"""One job of any kind: its state, and the reason for it."""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster import keys
from muster.api.errors import BadField, abridged
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.pod import Pod
from muster.api.k8s.quantity import parse_valid
from muster.api.kueue import constants as kueue
from muster.api.kueue.attempts import Attempt
from muster.api.kueue.check_reader import read_answers
from muster.api.kueue.workload import MusterStatus, PodSet, Workload
from muster.api.kueue.workload_status import REPLACEMENTS
from muster.api.podspec.requests import requests_of_template
from muster.api.sweeps import member_of
from muster.core import reasons
from muster.core.lifecycle.state import Phase
from muster.core.model.causes import Cause
from muster.core.model.checks import CheckState
from muster.core.model.resources import ONE, Resources, total
from muster.core.model.wait_reason import WaitCode
from muster.core.workload.info import Outcome
from muster.core.workload.observed import RunState
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.registry import KIND_BY_NAME
from muster.integrations.workload.attempts import attempts_of, final_cause, time_used
from muster.integrations.workload.failures import first_own_failure
from muster.integrations.workload.reader import read_run_time
from muster.view import managed_failure
from muster.view import pods as pod_view
from muster.view.names import handle, queue_label

# Two more values of `JobView.wait`, for a job that has no `WaitCode` from a controller yet.
PENDING, NO_CONTROLLER = "Pending", "NoController"
CHECK_CONTROLLER = "check that `muster controller` is running"
SUSPENDED = "on hold because its {} is true; set that to false"
VIEW_FAILED = "muster met a fault of its own in showing it"
_LACKS_PODS = (
    "it lacks pods, and keeps their room; replace those that have ended, or cancel it; if"
    " Kubernetes refuses to create them, as for a ResourceQuota, `kubectl get events` says why"
)
_PERMANENT_WAITS = {wait.value for wait in WaitCode if wait.is_permanent}
_ENDINGS = {
    "Job has reached the specified backoff limit": "",
    "Job was active longer than specified deadline": "it ran past its time limit",
}


class State(StrEnum):
    WAITING = "Waiting"
    HELD = "Held"
    STARTING = "Starting"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"
    CANCELLED = "Cancelled"  # only in the history: it was deleted before its end


class PodCounts(Struct, frozen=True):
    wanted: int  # at once
    running: int
    succeeded: int
    failed: int


class JobView(Struct, frozen=True, rename="camel"):
    kind: str
    api_version: str
    namespace: str
    name: str
    uid: str
    queue: str | None
    state: State
    wait: str | None
    reason: str | None
    exit_code: int | None
    pods: PodCounts
    requests: dict[str, int | float]
    created_at: datetime | None
    admitted_at: datetime | None
    finished_at: datetime | None
    run_time: float | None = None  # in seconds, by its time limit or estimate
    expected_start: datetime | None = None
    reserved: bool = False
    user: str | None = None  # who submitted it, by the API server's word
    cause: Cause | None = None  # why it ended; of a job that waits again, why it was stopped
    time_used: float = 0.0  # in seconds, in all its attempts
    start_is_lower_bound: bool = False
    array: str | None = None
    array_id: str | None = None
    array_index: int | None = None

    @property
    def handle(self) -> str:
        return handle(KIND_BY_NAME[self.api_version, self.kind], self.name)

    @property
    def name_order(self) -> tuple[str, int]:
        """Sorts by name, but an array's members by index, so that 9 comes before 10."""
        return self.array or self.name, self.array_index or 0

    @property
    def ended(self) -> bool:
        return self.exit_code is not None

    @property
    def can_never_start(self) -> bool:
        return self.wait in _PERMANENT_WAITS

    @property
    def awaits_controller(self) -> bool:
        return self.wait in (PENDING, NO_CONTROLLER)

    def without_controller(self) -> "JobView":
        """This view, for a caller who has found that no controller runs.

        The job alone cannot show that, since a busy controller is slow to reach it too.
        """
        if not self.awaits_controller:
            return self
        reason = f"no controller has picked it up yet; {CHECK_CONTROLLER}"
        return replace(self, wait=NO_CONTROLLER, reason=reason)


class _Status(NamedTuple):
    state: State
    reason: str = ""
    wait: str = ""
    exit_code: int | None = None


def view_job(
    job: GenericJob,
    workload: Workload | None,
    pods: Collection[Pod],
    now: float | None = None,
) -> JobView:
    """Without `now`, an attempt that is still at work is left out of `time_used`."""
    try:
        return _view_job(job, workload, pods, now)
    except Exception as error:  # one job must not break the listing of all
        meta, reason = job.metadata, abridged(f"{VIEW_FAILED}: {error!r}; please report this")
        named = (job.KIND, job.API_VERSION, meta.namespace, meta.name, meta.uid, None)
        status = (State.WAITING, WaitCode.INVALID.value, reason, None)
        return JobView(*named, *status, PodCounts(0, 0, 0, 0), {}, None, None, None)


def _view_job(
    job: GenericJob,
    workload: Workload | None,
    pods: Collection[Pod],
    now: float | None,
) -> JobView:
    attempts = attempts_of(job, workload, pods)
    looping = [pod for pod in pods if pod_view.is_crash_looping(pod, now)]
    status = _final_status(job, attempts, pods) or _status(job, workload, pods)
    if looping and status.state in (State.STARTING, State.RUNNING):
        status = _in_crash_loop(job, looping, pods)
    if now and (unconfirmed := pod_view.unconfirmed_end(pods, now)):
        status = status._replace(reason=unconfirmed)
    meta, phases = job.metadata, Counter(pod.status.phase for pod in pods)
    phases.subtract(pod.status.phase for pod in looping)
    wanted, requests = _size(job, workload)
    if isinstance(job, ManagedJob):  # it remembers the pods that have been deleted since
        state = job.state()
        phases["Succeeded"], phases["Failed"] = len(state.succeeded), len(state.failed)
    finished = true_condition(workload.status.conditions, "Finished") if workload else None
    admitted = true_condition(workload.status.conditions, "Admitted") if workload else None
    notes = workload.status.muster if workload and status.state is State.WAITING else MusterStatus()
    member = member_of(meta)
    return JobView(
        job.KIND,
        job.API_VERSION,
        meta.namespace,
        meta.name,
        meta.uid,
        queue_label(workload.local_queue if workload else job.queue_name(), workload) or None,
        status.state,
        status.wait or None,
        status.reason or None,
        status.exit_code,
        PodCounts(wanted, phases["Running"], phases["Succeeded"], phases["Failed"]),
        {name: number(amount) for name, amount in sorted(requests.items())},
        meta.creation_timestamp,
        admitted.last_transition_time if admitted else None,
        finished.last_transition_time if finished else None,
        read_run_time(workload) if workload else None,
        notes.expected_start,
        notes.reserved,
        user=(workload and workload.metadata.annotations.get(keys.SUBMITTED_BY)) or None,
        cause=_cause(job, attempts, status.state),
        time_used=round(time_used(workload, attempts, now), 3) if workload else 0.0,
        start_is_lower_bound=notes.start_is_lower_bound,
        array=member.name if member else None,
        array_id=member.array if member else None,
        array_index=member.index if member else None,
    )


def number(amount: int) -> int | float:
    """Convert an amount from the core's integer units to cores, bytes or devices."""
    return amount / ONE if amount % ONE else amount // ONE


def _size(job: GenericJob, workload: Workload | None) -> tuple[int, Resources]:
    try:
        roles = job.pod_sets()
        each = [_requests(role, workload) for role in roles]
    except BadField:
        return 0, Resources()  # its Workload says what is wrong
    return sum(role.count for role in roles), total(each)


def _requests(role: PodSet, workload: Workload | None) -> Resources:
    """What its claims for devices come to is known only from what the controller has noted."""
    written = requests_of_template(role.template)
    if workload and role.template.pod_spec().resource_claims:
        admission = workload.status.admission
        for each in admission.pod_set_assignments if admission else ():
            if each.name == role.name and each.devices:
                devices = each.devices.read()
                return devices.for_pod(written) * role.count + devices.shared
        for noted in workload.status.resource_requests:
            if noted.name == role.name:
                return parse_valid(noted.resources)
    return written * role.count


def _cause(job: GenericJob, attempts: Sequence[Attempt], state: State) -> Cause | None:
    if state in (State.SUCCEEDED, State.FAILED):
        return final_cause(job, attempts)
    if job.metadata.deleting:
        return Cause.CANCELLED
    return attempts[-1].cause if attempts else None


def _in_crash_loop(job: GenericJob, looping: Sequence[Pod], pods: Collection[Pod]) -> _Status:
    """It counts as running only if another of its pods does."""
    down = {pod.metadata.name for pod in looping}
    others_run = any(p.status.phase == "Running" and p.metadata.name not in down for p in pods)
    worst = max(looping, key=pod_view.restarts)
    return _Status(State.RUNNING if others_run else State.STARTING, pod_view.crash_loop(job, worst))


def _final_status(
    job: GenericJob, attempts: Sequence[Attempt], pods: Collection[Pod]
) -> _Status | None:
    progress = job.progress()
    if progress.outcome is None:
        return None
    if progress.provisional:
        return _Status(State.STOPPING, "its pod has ended; ClearML has yet to say how")
    if progress.outcome is Outcome.SUCCEEDED:
        return _Status(State.SUCCEEDED, exit_code=0)
    first = attempts[-1].first_failure if attempts else None
    first = first or first_own_failure(job, pods, attempts[-1].number if attempts else 1)
    if isinstance(job, ManagedJob):
        reason, code = managed_failure.reason_and_code(job.state(), first)
        return _Status(State.FAILED, reason, exit_code=code)
    if not first:
        return _Status(State.FAILED, _ENDINGS.get(progress.ending) or progress.ending, "", 1)
    words = filter(None, (first.reason, _ENDINGS.get(progress.ending, progress.ending)))
    return _Status(State.FAILED, "; ".join(words), exit_code=first.exit_code or 1)


def _status(job: GenericJob, workload: Workload | None, pods: Collection[Pod]) -> _Status:
    if job.metadata.deleting:
        return _Status(State.STOPPING, "it is being deleted")
    if (manager := job.other_manager()) and not any(pod.live for pod in pods):
        text = f"its managedBy leaves it to {manager}, so muster neither queues nor runs it"
        return _Status(State.WAITING, text, WaitCode.GATED.value)
    status = _status_in_queue(job, workload, pods)
    if not (refusal := job.metadata.annotations.get(keys.REFUSED)) or status.state is State.HELD:
        return status
    waits = status.state is State.WAITING
    return status._replace(reason=refusal, wait=WaitCode.REFUSED.value if waits else "")


def _status_in_queue(job: GenericJob, workload: Workload | None, pods: Collection[Pod]) -> _Status:
    state = job.state() if isinstance(job, ManagedJob) else None
    if state and state.phase is Phase.ENDING:
        return _Status(State.STOPPING, state.message)
    if paused := _paused_status(job, workload):
        return paused
    if workload and not workload.is_admitted:
        return (
            _AWAITING_CONTROLLER if _is_just_ungated(job, workload) else _pending_status(workload)
        )
    if workload and (evicted := true_condition(workload.status.conditions, "Evicted")):
        return _Status(State.STOPPING, evicted.message or evicted.reason)
    if not workload and job.progress().run_state is not RunState.RUNNING:
        if job.queue_name():
            return _AWAITING_CONTROLLER
        text = f"it is suspended, and in no queue; give it the label {kueue.QUEUE}"
        return _Status(State.WAITING, text, WaitCode.NO_QUEUE.value)
    if state and state.phase is Phase.RESTARTING:
        return _Status(State.STARTING, f"it restarts, because {state.message}")
    if state and not pods and not any(job.progress().needs.values()):
        return _Status(State.STARTING, "it has no pods to run; raise its replicas")
    lacks_a_node = not pods or any(pod.live and not pod.spec.node_name for pod in pods)
    if workload and lacks_a_node and workload.status.muster.wait == WaitCode.NEW_NODES.value:
        return _Status(State.STARTING, workload.status.muster.reason, WaitCode.NEW_NODES.value)
    begun = any(pod.status.phase != "Pending" for pod in pods)
    is_short = workload and true_condition(workload.status.conditions, REPLACEMENTS)
    reason = pod_view.obstacle(job, pods) or (_LACKS_PODS if is_short else "")
    reason = _growth_wait(workload) or reason
    return _Status(State.RUNNING if begun else State.STARTING, reason)


def _growth_wait(workload: Workload | None) -> str:
    if not (workload and (admission := workload.status.admission)):
        return ""
    if not (waiting := read_answers(workload).that_are(CheckState.PENDING)):
        return ""
    given = {each.name: each.count or 0 for each in admission.pod_set_assignments}
    if all(each.count <= given.get(each.name, 0) for each in workload.spec.pod_sets):
        return ""
    return f"its further pods wait for the admission check {reasons.said_by(waiting)}"


def _paused_status(job: GenericJob, workload: Workload | None) -> _Status | None:
    if not job.paused() or (workload and workload.is_admitted):
        return None
    if isinstance(job, ManagedJob):
        return _Status(State.HELD, SUSPENDED.format(job.SUSPEND_FIELD), WaitCode.HELD.value)
    if own := job.wait_reason():
        return _Status(State.HELD, own.text, own.code.value)
    if not workload or workload.spec.active:
        return _Status(State.STOPPING, "its pod was stopped; ClearML has yet to be told")
    return None


_AWAITING_CONTROLLER = _Status(State.WAITING, "waiting for the controller to get to it", PENDING)


def _is_just_ungated(job: GenericJob, workload: Workload) -> bool:
    """`muster run` has sent its files, and the controller has yet to notice."""
    annotations, wait = job.metadata.annotations, workload.status.muster.wait
    is_sent = keys.UPLOADS in annotations and kueue.GATED_BY not in annotations
    return is_sent and wait == WaitCode.GATED.value


def _pending_status(workload: Workload) -> _Status:
    """The stored wait reason may be from before the job was last held or resumed."""
    notes = workload.status.muster
    noted_as_held = notes.wait == WaitCode.HELD.value
    if not workload.spec.active:
        text = notes.reason if noted_as_held else reasons.held(None).text
        return _Status(State.HELD, text, WaitCode.HELD.value)
    if noted_as_held or not notes.wait:
        return _AWAITING_CONTROLLER
    return _Status(State.WAITING, notes.reason, notes.wait)
