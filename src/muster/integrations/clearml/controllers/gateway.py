"""Giving each session its port: telling the task which it is, and keeping its Service."""

import contextlib

from muster.integrations.batch import job as batch
from muster.integrations.clearml import sessions
from muster.integrations.clearml.controllers.client import CallFailed, ClearmlClient
from muster.integrations.clearml.controllers.cluster import ClusterClient
from muster.integrations.clearml.sessions import SessionSettings
from muster.integrations.clearml.task import Task
from muster.integrations.clearml.task_run import entry_of, is_open
from muster.kube.errors import Forbidden, Invalid


class NoRoom(Exception):
    """The task gets no Job until another has ended. The text says why."""


class Gateway:
    def __init__(
        self, settings: SessionSettings, cluster: ClusterClient, clearml: ClearmlClient
    ) -> None:
        self._settings = settings
        self._cluster = cluster
        self._clearml = clearml
        self._refusals: dict[str, str] = {}  # by Job UID; empty once its Service exists

    async def assign_port(self, task: Task) -> dict[str, str]:
        """The labels for a task's pod. The task is told first, since its pod may start at once."""
        settings = self._settings
        if not sessions.is_session(task):
            return {}
        if not settings.gateway_address:
            await self._log(task.id, sessions.NO_GATEWAY)
            return {}
        if (number := settings.free_number(filter(is_open, self._cluster.jobs()))) is None:
            raise NoRoom(f"all {settings.max_sessions} ports for sessions are in use")
        await self._clearml.set_properties(task.id, settings.properties(number))
        await self._clearml.update_runtime(task.id, settings.runtime(number))
        return sessions.label(number)

    async def expose(self, job: batch.Job) -> None:
        """Create an open Job's Service. A refusal is logged to the task, and it is tried again."""
        uid, number = job.metadata.uid, sessions.number_of(job)
        wanted = self._settings.create_services and self._settings.gateway_address
        if not (wanted and number) or self._refusals.get(uid) == "" or job.metadata.deleting:
            return
        try:
            await self._cluster.ensure_service(job, self._settings.service(job, number))
            self._refusals[uid] = ""
        except (Forbidden, Invalid) as error:
            if not self._refusals.get(uid):
                await self._log(entry_of(job).task, f"this session has no Service yet: {error}")
            self._refusals[uid] = str(error)

    async def release_port(self, job: batch.Job) -> None:
        """Before its Job is closed, which frees the number while the Job is still kept."""
        if sessions.number_of(job):
            self._refusals.pop(job.metadata.uid, None)
            await self._cluster.delete_service(job)

    async def _log(self, task: str, text: str) -> None:
        with contextlib.suppress(CallFailed):
            await self._clearml.log(task, text)
