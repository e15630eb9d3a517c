"""A life, as Kubeflow's conditions and replica statuses."""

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
    # It came with a Kueue label and `suspend`, which then means only "wait for the queue".
    suspended_for_queue: bool = False

    def holds(self, kind: str) -> bool:
        return any(each.type == kind and each.status == "True" for each in self.conditions)


def replica_status(before: JobStatus, state: JobState, title: str, selector: str) -> ReplicaStatus:
    """Pods that are still at work when the job succeeds count as succeeded, once and for all."""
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
    """kubectl and the SDK take the last for the job's state."""
    story = _Story(before.conditions, kind, moment(now))
    story.affirm("Created", "it is in muster's care")
    if state.started:
        story.deny("Suspended", "Resumed", "it was admitted")
    if state.phase is Phase.ENDED:
        ending = "Succeeded" if state.ending is Ending.COMPLETED else "Failed"
        story.interrupt(ending, state.message)
    elif not state.started and (paused or (state.attempt and not before.holds("Restarting"))):
        why = "runPolicy.suspend is set" if paused else "it waits in its queue"
        story.interrupt("Suspended", why)
    elif state.phase is Phase.RESTARTING:
        story.drop("Running")
        story.affirm("Restarting", state.message or "its replicas have changed")
    elif state.started and not state.ending and state.pod_counts.get(led_by, PodCounts()).running:
        story.drop("Restarting")
        story.affirm("Running", "it is running")
    elif not paused and not state.attempt:
        story.deny("Suspended", "Resumed", "it waits in its queue")
    return tuple(story.told.values())


class _Story:
    def __init__(self, told: tuple[JobCondition, ...], kind: str, now: datetime) -> None:
        self.told: dict[str, JobCondition] = {each.type: each for each in told}
        self._kind = kind
        self._now = now

    def affirm(self, state: str, message: str) -> None:
        old, now = self.told.get(state), self._now
        if old is None or old.status != "True":
            self.drop(state)
            self.told[state] = JobCondition(state, "True", self._kind + state, message, now, now)
        elif old.message != message:
            self.told[state] = replace(old, message=message, last_update_time=now)

    def deny(self, state: str, reason: str, message: str) -> None:
        if (old := self.told.get(state)) and old.status == "True":
            now = self._now
            self.told[state] = JobCondition(state, "False", self._kind + reason, message, now, now)

    def drop(self, state: str) -> None:
        self.told.pop(state, None)

    def interrupt(self, state: str, message: str) -> None:
        self.drop("Restarting")
        self.deny("Running", state, message)
        if state != "Suspended":
            self.deny("Suspended", state, message)
        self.affirm(state, message)
