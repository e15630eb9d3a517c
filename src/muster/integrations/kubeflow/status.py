"""A life, as Kubeflow's conditions and replica statuses."""

from datetime import datetime

from msgspec import field
from msgspec.structs import replace

from muster.api.k8s.meta import Model, moment
from muster.core.lifecycle.state import Ending, Life, Phase, Tally
from muster.integrations.managed.job import MadeStatus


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


class JobStatus(MadeStatus, kw_only=True):
    conditions: tuple[JobCondition, ...] = ()
    replica_statuses: dict[str, ReplicaStatus] = field(default_factory=dict)
    start_time: datetime | None = None
    completion_time: datetime | None = None
    # It came with a Kueue label and `suspend`, which then means only "wait for the queue".
    suspended_for_queue: bool = False

    def holds(self, kind: str) -> bool:
        return any(each.type == kind and each.status == "True" for each in self.conditions)


def replica_status(before: JobStatus, life: Life, title: str, selector: str) -> ReplicaStatus:
    """Pods that are still at work when the job succeeds count as succeeded, once and for all."""
    if before.holds("Succeeded") and title in before.replica_statuses:
        return before.replica_statuses[title]
    role = title.lower()
    pods = life.tallies.get(role, Tally())
    succeeded, failed = life.count(life.succeeded, role), life.count(life.failed, role)
    if life.ending is Ending.COMPLETED:
        return ReplicaStatus(0, succeeded + pods.running + pods.terminating, failed, selector)
    return ReplicaStatus(pods.running, succeeded, failed, selector)


def conditions(
    before: JobStatus, life: Life, kind: str, *, paused: bool, led_by: str, now: float
) -> tuple[JobCondition, ...]:
    """kubectl and the SDK take the last for the job's state."""
    story = _Story(before.conditions, kind, moment(now))
    story.affirm("Created", "it is in muster's care")
    if life.started:
        story.deny("Suspended", "Resumed", "it was admitted")
    if life.phase is Phase.ENDED:
        ending = "Succeeded" if life.ending is Ending.COMPLETED else "Failed"
        story.interrupt(ending, life.message)
    elif not life.started and (paused or (life.attempt and not before.holds("Restarting"))):
        why = "runPolicy.suspend is set" if paused else "it waits in its queue"
        story.interrupt("Suspended", why)
    elif life.phase is Phase.RESTARTING:
        story.drop("Running")
        story.affirm("Restarting", life.message or "its replicas have changed")
    elif life.started and not life.ending and life.tallies.get(led_by, Tally()).running:
        story.drop("Restarting")
        story.affirm("Running", "it is running")
    elif not paused and not life.attempt:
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
