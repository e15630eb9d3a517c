"""Reconciling Volcano's Commands: those for one target in turn, each deleted once it is done."""

import contextlib
import logging
from collections.abc import Callable
from typing import NamedTuple

from muster.api.k8s.meta import Object
from muster.controller.state.informers import World, subject_of
from muster.controller.state.writer import Writer
from muster.core.lifecycle.state import UserCommand
from muster.integrations.volcano.command import (
    Command,
    first_of,
    is_obeyed,
    obeyed_by,
    objection,
    order_of,
)
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.queue import Queue
from muster.kube.errors import NotFound
from muster.kube.events import Events
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

log = logging.getLogger(__name__)


class Addressee(NamedTuple):
    kind: type[Job | Queue] | None
    key: Key

    def __str__(self) -> str:
        return f"the Commands for {self.key}"


def _addressee(command: Command) -> Addressee:
    kind = command.target_kind
    namespace = "" if kind is Queue else command.metadata.namespace
    return Addressee(kind, Key(namespace, command.target.name))


class Commands:
    def __init__(self, world: World, writer: Writer, events: Events) -> None:
        self.work = WorkQueue[Addressee](workers=4, namespace_of=self._sender)
        self.on_job: Callable[[str], None] = lambda job_uid: None
        self._world = world
        self._writer = writer
        self._events = events
        self._by_addressee = world.commands.index(_addressee)
        for command in world.commands.values():
            self._command_changed(None, command)
        world.commands.listen(self._command_changed)
        world.caches[Job].listen(self._job_changed)

    def order_for(self, job: Object) -> UserCommand | None:
        """A job carries out its own, as a part of its life."""
        if not isinstance(job, Job):
            return None
        command = first_of(self._by_addressee[self._address(job)], job)
        if command is None or objection(command, job):
            return None
        return order_of(command)

    async def reconcile(self, addressee: Addressee) -> None:
        kind, key = addressee
        target = self._target(addressee)
        command = first_of(self._by_addressee[addressee], target)
        if command and kind and key.name and objection(command, target):
            # The watch of its target may lag that of the Command, and a refusal is for good.
            await self._writer.refresh(kind, key)
            target = self._target(addressee)
            command = first_of(self._by_addressee[addressee], target)
        if command is None:
            return
        if target and is_obeyed(command, target):
            await self._dismiss(command, target, "CommandIssued", f"Carried out {command}")
        elif why := objection(command, target):
            text = f"Deleted with nothing done: {why}"
            await self._dismiss(command, command, "CommandRefused", text)
        elif isinstance(target, Queue):
            await self._writer.patch(target, obeyed_by(target, command))
            self.work.add(addressee)
        elif target:
            self.on_job(target.metadata.uid)

    async def _dismiss(self, command: Command, subject: Object, reason: str, text: str) -> None:
        log.info("Command %s/%s: %s", command.metadata.namespace, command.metadata.name, text)
        self._events.emit(subject_of(subject), reason, text, warning=subject is command)
        with contextlib.suppress(NotFound):
            await self._writer.delete(command)

    def _sender(self, addressee: Addressee) -> str:
        """The namespace of its next Command. A Queue has none, but its Commands do."""
        if addressee.key.namespace:
            return addressee.key.namespace
        command = first_of(self._by_addressee[addressee], self._target(addressee))
        return command.metadata.namespace if command else ""

    def _target(self, addressee: Addressee) -> Job | Queue | None:
        return self._world.caches[addressee.kind].get(*addressee.key) if addressee.kind else None

    def _address(self, job: Job) -> Addressee:
        return Addressee(Job, Key(job.metadata.namespace, job.metadata.name))

    def _command_changed(self, old: Command | None, new: Command | None) -> None:
        for command in filter(None, (old, new)):
            self.work.add(_addressee(command))

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if (job := new or old) and self._by_addressee[self._address(job)]:
            self.work.add(self._address(job))
