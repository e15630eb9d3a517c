"""Reconciling Volcano's Commands: those for one target in turn, each deleted once it is done."""

import contextlib
import logging
from typing import NamedTuple

from muster.api.k8s.meta import Object
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.core.lifecycle.state import UserCommand
from muster.integrations.volcano.command import (
    Command,
    as_user_command,
    is_carried_out,
    next_command,
    queue_patch,
    why_refused,
)
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.queue import Queue
from muster.kube.errors import NotFound
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

log = logging.getLogger(__name__)


class TargetKey(NamedTuple):
    kind: type[Job | Queue] | None
    key: Key

    def __str__(self) -> str:
        return f"the Commands for {self.key}"


def _key_of_target(command: Command) -> TargetKey:
    kind = command.target_kind
    namespace = "" if kind is Queue else command.metadata.namespace
    return TargetKey(kind, Key(namespace, command.target.name))


class CommandReconciler:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[TargetKey](workers=4, namespace_of=self._namespace_of)
        self._enqueue_job = manager.enqueue_job
        self._informers = informers = manager.informers
        self._writer = manager.writer
        self._events = manager.events
        self._by_target = informers.of(Command).index(_key_of_target)
        for command in informers.of(Command).values():
            self._command_changed(None, command)
        informers.of(Command).listen(self._command_changed)
        informers.of(Job).listen(self._job_changed)

    def command_for(self, job: Job) -> UserCommand | None:
        """The Job's next Command. The Job's own reconciler carries it out, in its job state."""
        command = next_command(self._by_target[self._key_of_job(job)], job)
        if command is None or why_refused(command, job):
            return None
        return as_user_command(command)

    async def reconcile(self, target_key: TargetKey) -> None:
        kind, key = target_key
        target = self._target(target_key)
        command = next_command(self._by_target[target_key], target)
        if command and kind and key.name and why_refused(command, target):
            # Read the target afresh before refusing for good, since its watch may lag.
            await self._writer.refresh(kind, key)
            target = self._target(target_key)
            command = next_command(self._by_target[target_key], target)
        if command is None:
            return
        if target and is_carried_out(command, target):
            await self._delete(command, target, "CommandIssued", f"Carried out {command}")
        elif why := why_refused(command, target):
            text = f"Deleted with nothing done: {why}"
            await self._delete(command, command, "CommandRefused", text)
        elif isinstance(target, Queue):
            await self._writer.patch(target, queue_patch(target, command))
            self.work.add(target_key)
        elif target:
            self._enqueue_job(target.metadata.uid)

    async def _delete(self, command: Command, subject: Object, reason: str, text: str) -> None:
        log.info("Command %s/%s: %s", command.metadata.namespace, command.metadata.name, text)
        self._events.emit(subject_of(subject), reason, text, warning=subject is command)
        with contextlib.suppress(NotFound):
            await self._writer.delete(command)

    def _namespace_of(self, target_key: TargetKey) -> str:
        """The namespace of its next Command. A Queue has none, but its Commands do."""
        if target_key.key.namespace:
            return target_key.key.namespace
        command = next_command(self._by_target[target_key], self._target(target_key))
        return command.metadata.namespace if command else ""

    def _target(self, target_key: TargetKey) -> Job | Queue | None:
        kind, key = target_key
        return self._informers.by_kind[kind].get(*key) if kind else None

    def _key_of_job(self, job: Job) -> TargetKey:
        return TargetKey(Job, Key(job.metadata.namespace, job.metadata.name))

    def _command_changed(self, old: Command | None, new: Command | None) -> None:
        for command in filter(None, (old, new)):
            self.work.add(_key_of_target(command))

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if (job := new or old) and self._by_target[self._key_of_job(job)]:
            self.work.add(self._key_of_job(job))
