"""Turning a queue's new entries into Jobs."""

import contextlib
import logging
import math
import time
from collections.abc import Iterable, Sequence

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import seconds
from muster.integrations.batch import job as batch
from muster.integrations.clearml.controllers.cluster import Cluster
from muster.integrations.clearml.controllers.credentials import Credentials
from muster.integrations.clearml.controllers.runs import disruptions_before
from muster.integrations.clearml.controllers.server import CallFailed, Refused, Server
from muster.integrations.clearml.job import Route, Surroundings, render_job
from muster.integrations.clearml.task import Entry, Task
from muster.kube.errors import ApiError, Conflict, Forbidden, Invalid

log = logging.getLogger(__name__)

CHECK_AGAIN_AFTER = 60.0  # the Secret may have been deleted, or the namespace's rules changed
TRY_AGAIN_AFTER = 5.0
UNRUNNABLE = "muster: it cannot be run"


class Intake:
    """For one ClearML queue."""

    def __init__(
        self,
        route: Route,
        around: Surroundings,
        credentials: Credentials,
        cluster: Cluster,
        server: Server,
    ) -> None:
        self.route = route
        self.queue_id = ""
        self.obstacle = ""  # why it takes no tasks
        self._around = around
        self._credentials = credentials
        self._cluster = cluster
        self._server = server
        self._checked_at = -math.inf
        self._find_at = -math.inf  # when to ask the server for its queue again
        self._put_off: dict[Entry, float] = {}  # until when; their tasks have been told why

    async def prepare(self) -> None:
        """Find the queue, and see that a Job can be made at all, before any task is taken."""
        self.queue_id = self.queue_id or await self._find_queue()
        if not self.queue_id:
            return
        if not self.obstacle and time.monotonic() < self._checked_at + CHECK_AGAIN_AFTER:
            return
        route, before = self.route, self.obstacle
        probe, _ = render_job(Task("probe"), Entry("probe", ""), self.queue_id, route, self._around)
        try:
            await self._cluster.try_out(route.namespace, probe)
            if contents := await self._credentials.contents():
                await self._cluster.store_secret(route.namespace, contents)
        except (ApiError, BadField) as error:
            self.obstacle = f"its Job cannot be made in namespace {route.namespace}: {error}"[:600]
            if self.obstacle != before:
                log.error("ClearML queue %r takes no tasks: %s", route.queue, self.obstacle)
        else:
            self.obstacle, self._checked_at = "", time.monotonic()
        if self.obstacle != before:
            self._put_off.clear()

    def forget(self, queue_id: str) -> None:
        """That queue has been deleted, and another may take its name."""
        if queue_id == self.queue_id:
            self.queue_id, self._checked_at = "", -math.inf

    def worth_trying(self, entries: Sequence[Entry]) -> list[Entry]:
        """Those that cannot have a Job for now make way for the ones behind them."""
        now = time.monotonic()
        self._put_off = {e: self._put_off[e] for e in entries if e in self._put_off}
        return [entry for entry in entries if self._put_off.get(entry, now) <= now]

    def put_off(self, entry: Entry, pause: float = TRY_AGAIN_AFTER) -> None:
        self._put_off[entry] = time.monotonic() + pause

    async def take(self, entry: Entry, task: Task, earlier: Iterable[batch.Job]) -> bool:
        """Returns whether it made a Job. `earlier` are the task's closed Jobs."""
        if self.obstacle:
            await self._tell(task, self.obstacle)
            self.put_off(entry, math.inf)
            return False
        try:
            job, ignored = render_job(
                task, entry, self.queue_id, self.route, self._around, _disruptions(earlier)
            )
            # Said first: after a crash it is better said twice than never.
            if ignored and entry not in self._put_off:
                names = ", ".join(dict.fromkeys(ignored))
                with contextlib.suppress(CallFailed):  # the server's log may be down by itself
                    await self._server.log(
                        task.id, f"these docker arguments have no effect: {names}"
                    )
            await self._cluster.create(self.route.namespace, job)
        except (BadField, Invalid) as error:
            await self._server.move(task.id, "failed", UNRUNNABLE, str(error)[:600])
        except Conflict:
            self.put_off(entry)  # an earlier try went through, or its namesake has yet to go
        except ApiError as error:
            self._checked_at = -math.inf
            await self._tell(task, f"its Job cannot be made yet: {error}"[:600])
            self.put_off(
                entry, CHECK_AGAIN_AFTER if isinstance(error, Forbidden) else TRY_AGAIN_AFTER
            )
        else:
            return True
        return False

    async def _find_queue(self) -> str:
        if time.monotonic() < self._find_at:
            return ""
        try:
            return await self._server.queue_id(self.route.queue)
        except CallFailed as error:
            pause = CHECK_AGAIN_AFTER if isinstance(error, Refused) else TRY_AGAIN_AFTER
            self._find_at = time.monotonic() + pause
            log.error(
                "ClearML queue %r cannot be made: %s. Create it, or correct its name",
                self.route.queue,
                error,
            )
            return ""

    async def _tell(self, task: Task, text: str) -> None:
        if task.status_message != (message := f"muster: {text}"):
            await self._server.tell(task.id, message)


def _disruptions(earlier: Iterable[batch.Job]) -> int:
    """How many of the task's Jobs in a row have been lost to machines."""
    last = max(
        earlier,
        key=lambda j: (seconds(j.metadata.creation_timestamp), disruptions_before(j)),
        default=None,
    )
    return (
        disruptions_before(last) + 1
        if last and keys.CLEARML_DISRUPTED in last.metadata.annotations
        else 0
    )
