"""Volcano's Command: a request to do something to a Job or a Queue, once.

The write that carries out a Command also stores its UID on the target. So if the Command is still
there after a crash, the controller can tell that it is done, and only deletes it.
"""

from collections.abc import Iterable
from typing import Annotated

from msgspec import Meta, field

from muster.api.errors import BadField
from muster.api.k8s.meta import Column, Json, Model, Object, seconds
from muster.api.k8s.patch import Patch, conditional
from muster.core.lifecycle.policy import Action
from muster.core.lifecycle.state import Ending, UserCommand
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.names import ROOT_QUEUE
from muster.integrations.volcano.queue import Queue

_JOB_ACTIONS = {
    "AbortJob": Action.ABORT,
    "ResumeJob": Action.RESUME,
    "RestartJob": Action.RESTART_JOB,
    "CompleteJob": Action.COMPLETE,
    "TerminateJob": Action.TERMINATE,
}
_QUEUE_ACTIONS = {"OpenQueue": "Open", "CloseQueue": "Closed"}
_TARGETS: tuple[type[Job | Queue], ...] = (Job, Queue)

Text = Annotated[str, Meta(max_length=253)]


class Target(Model):
    api_version: Text = ""
    kind: Text = ""
    name: Annotated[str, Meta(max_length=253, pattern="^[a-z0-9][-a-z0-9.]*$")] = ""
    uid: Text = ""


class Command(Object):
    API_VERSION = "bus.volcano.sh/v1alpha1"
    KIND = "Command"
    PLURAL = "commands"
    VERSIONS = ("v1alpha1",)
    COLUMNS = (
        Column("Action", ".action"),
        Column("Target", ".target.name"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )

    action: Text = ""
    target: Target = field(default_factory=Target)
    reason: str = ""
    message: str = ""

    @property
    def target_kind(self) -> type[Job | Queue] | None:
        named = (self.target.api_version, self.target.kind)
        return next((kind for kind in _TARGETS if named == (kind.API_VERSION, kind.KIND)), None)

    def __str__(self) -> str:
        return ": ".join(filter(None, (self.action, self.reason, self.message)))


def command_for(action: str, job: Object) -> Json:
    return {
        "apiVersion": Command.API_VERSION,
        "kind": Command.KIND,
        "metadata": {"generateName": f"{job.metadata.name}-{action.lower()}-"},
        "action": action,
        "target": job.reference(),
    }


def is_carried_out(command: Command, target: Job | Queue | None) -> bool:
    return target is not None and target.status.muster.last_order == command.metadata.uid


def next_command(commands: Iterable[Command], target: Job | Queue | None) -> Command | None:
    """The oldest Command, unless one is already carried out.

    The target stores only one UID, so that Command must be deleted before another is begun.
    """

    def order(command: Command) -> tuple[bool, float, int]:
        meta = command.metadata
        age = seconds(meta.creation_timestamp), int(meta.resource_version or 0)
        return not is_carried_out(command, target), *age

    return min((each for each in commands if not each.metadata.deleting), key=order, default=None)


def why_invalid(command: Command) -> str:
    """Why the Command could never be carried out, whatever its target's state.

    Empty if it could.
    """
    if (kind := command.target_kind) is None:
        choices = " or ".join(f"a {each.KIND} of {each.API_VERSION}" for each in _TARGETS)
        return f"its target is not {choices}; correct target.kind and target.apiVersion"
    actions = _JOB_ACTIONS if kind is Job else _QUEUE_ACTIONS
    if command.action not in actions:
        return f"action is {command.action!r}; for a {kind.KIND}, write one of {', '.join(actions)}"
    return ""


def why_refused(command: Command, target: Job | Queue | None) -> str:
    """Why the Command cannot be carried out on this target. Empty if it can."""
    if problem := why_invalid(command):
        return problem
    what = f"{command.target.kind} {command.target.name!r}"
    if target is None or target.metadata.deleting:
        return f"{what} does not exist; correct target.name"
    if command.target.uid not in ("", target.metadata.uid):
        return f"{what} has the UID {target.metadata.uid}; correct target.uid, or leave it out"
    if isinstance(target, Job):
        return _why_job_refuses(_JOB_ACTIONS[command.action], target)
    if target.metadata.name == ROOT_QUEUE and command.action == "CloseQueue":
        return "the Queue root is always open; close its children"
    return ""


def _why_job_refuses(action: Action, job: Job) -> str:
    ending, what = job.state().ending, f"Job {job.metadata.name!r}"
    if action is Action.RESUME and ending is not Ending.ABORTED:
        return f"{what} is not aborted, so there is nothing to resume"
    if action is not Action.RESUME and ending is not None:
        return f"{what} has already ended: {ending.value}"
    try:
        job.policy()
    except BadField as error:
        return f"{what} cannot run: {error}"
    return ""


def as_user_command(command: Command) -> UserCommand:
    return UserCommand(command.metadata.uid, _JOB_ACTIONS[command.action])


def queue_patch(queue: Queue, command: Command) -> Patch:
    muster = {"closedBy": None, "lastOrder": command.metadata.uid}
    status = {"state": _QUEUE_ACTIONS[command.action], "muster": muster}
    return conditional(queue, {"status": status}, "status")
