"""A job state, written as Kubeflow's conditions and replica statuses."""

from datetime import datetime

from msgspec import field
from msgspec.structs import replace

from muster.api.k8s.meta import Model, moment
from muster.core.lifecycle.state import Ending, JobState, Phase, PodCounts
from muster.integrations.managed.job import ManagedStatus


class JobCondition(Model):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_update_time: datetime | None = None
    last_transition_time: datetime | None = None


class ReplicaStatus(Model):
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    selector: str = ""


class JobStatus(ManagedStatus, kw_only=True):
    conditions: tuple[JobCondition, ...] = ()
    replica_statuses: dict[str, ReplicaStatus] = field(default_factory=dict)
    start_time: datetime | None = None
    completion_time: datetime | None = None
    # The job was submitted with a queue label and `suspend`, which then means only "wait for
    # admission".
    suspended_for_queue: bool = False

    def holds(self, kind: str) -> bool:
        return any(each.type == kind and each.status == "True" for each in self.conditions)


def replica_status(before: JobStatus, state: JobState, title: str, selector: str) -> ReplicaStatus:
    """Pods that still run when the job succeeds count as succeeded, and the counts then freeze."""
    if before.holds("Succeeded") and title in before.replica_statuses:
        return before.replica_statuses[title]
    role = title.lower()
    pods = state.pod_counts.get(role, PodCounts())
    succeeded, failed = state.count(state.succeeded, role), state.count(state.failed, role)
    if state.ending is Ending.COMPLETED:
        return ReplicaStatus(0, succeeded + pods.running + pods.terminating, failed, selector)
    return ReplicaStatus(pods.running, succeeded, failed, selector)


def conditions(
    before: JobStatus, state: JobState, kind: str, *, paused: bool, led_by: str, now: float
) -> tuple[JobCondition, ...]:
    """The conditions in order. kubectl and Kubeflow's SDK take the last as the job's state."""
    editor = _ConditionEditor(before.conditions, kind, moment(now))
    editor.set_true("Created", "it is in muster's care")
    if state.started:
        editor.set_false("Suspended", "Resumed", "it was admitted")
    if state.phase is Phase.ENDED:
        ending = "Succeeded" if state.ending is Ending.COMPLETED else "Failed"
        editor.stop_running(ending, state.message)
    elif not state.started and (paused or (state.attempt and not before.holds("Restarting"))):
        why = "runPolicy.suspend is set" if paused else "it waits in its queue"
        editor.stop_running("Suspended", why)
    elif state.phase is Phase.RESTARTING:
        editor.remove("Running")
        editor.set_true("Restarting", state.message or "its replicas have changed")
    elif state.started and not state.ending and state.pod_counts.get(led_by, PodCounts()).running:
        editor.remove("Restarting")
        editor.set_true("Running", "it is running")
    elif not paused and not state.attempt:
        editor.set_false("Suspended", "Resumed", "it waits in its queue")
    return tuple(editor.by_type.values())


class _ConditionEditor:
    def __init__(self, conditions: tuple[JobCondition, ...], kind: str, now: datetime) -> None:
        self.by_type: dict[str, JobCondition] = {each.type: each for each in conditions}
        self._kind = kind
        self._now = now

    def set_true(self, name: str, message: str) -> None:
        """A condition that becomes true moves to the end."""
        old, now = self.by_type.get(name), self._now
        if old is None or old.status != "True":
            self.remove(name)
            self.by_type[name] = JobCondition(name, "True", self._kind + name, message, now, now)
        elif old.message != message:
            self.by_type[name] = replace(old, message=message, last_update_time=now)

    def set_false(self, name: str, reason: str, message: str) -> None:
        if (old := self.by_type.get(name)) and old.status == "True":
            now = self._now
            self.by_type[name] = JobCondition(name, "False", self._kind + reason, message, now, now)

    def remove(self, name: str) -> None:
        self.by_type.pop(name, None)

    def stop_running(self, name: str, message: str) -> None:
        """Make `Succeeded`, `Failed` or `Suspended` the job's state."""
        self.remove("Restarting")
        self.set_false("Running", name, message)
        if name != "Suspended":
            self.set_false("Suspended", name, message)
        self.set_true(name, message)
