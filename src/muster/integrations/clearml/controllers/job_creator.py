"""Creating a Job for each new entry of a ClearML queue."""

import contextlib
import logging
import math
import time
from collections.abc import Iterable, Sequence

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import seconds
from muster.integrations.batch import job as batch
from muster.integrations.clearml import services
from muster.integrations.clearml.controllers.client import CallFailed, ClearmlClient, Refused
from muster.integrations.clearml.controllers.cluster import ClusterClient
from muster.integrations.clearml.controllers.credentials import Credentials
from muster.integrations.clearml.controllers.gateway import Gateway, NoRoom
from muster.integrations.clearml.job import Route, Surroundings, render_job
from muster.integrations.clearml.task import Entry, Task
from muster.integrations.clearml.task_run import disruptions_before, entry_of, is_open, route_of
from muster.kube.errors import ApiError, Conflict, Forbidden, Invalid

log = logging.getLogger(__name__)

CHECK_AGAIN_AFTER = 60.0  # the Secret may have been deleted, or the namespace's rules changed
TRY_AGAIN_AFTER = 5.0
LOOK_FOR_ROOM_EVERY = 2.0
UNRUNNABLE = "muster: it cannot be run"


class JobCreator:
    """For one ClearML queue."""

    def __init__(
        self,
        route: Route,
        routes: Sequence[Route],
        surroundings: Surroundings,
        credentials: Credentials,
        gateway: Gateway,
        cluster: ClusterClient,
        clearml: ClearmlClient,
    ) -> None:
        self.route = route
        self.queue_id = ""
        self.blocker = ""  # why it takes no tasks
        self._routes = routes  # of all the queues that are served
        self._gateway = gateway
        self._surroundings = surroundings
        self._credentials = credentials
        self._cluster = cluster
        self._clearml = clearml
        self._checked_at = -math.inf
        self._find_at = -math.inf  # when to ask the server for its queue again
        self._postponed: dict[Entry, float] = {}  # until when. Their tasks already show why
        self._warned: set[Entry] = set()  # of the docker arguments that have no effect

    async def prepare(self) -> None:
        """Find the queue, and check by a dry run that its Jobs can be created at all."""
        self.queue_id = self.queue_id or await self._find_queue()
        if not self.queue_id:
            return
        if not self.blocker and time.monotonic() < self._checked_at + CHECK_AGAIN_AFTER:
            return
        route, before = self.route, self.blocker
        probe, _ = render_job(
            Task("probe"), Entry("probe", ""), self.queue_id, route, self._surroundings
        )
        try:
            await self._cluster.dry_run(route.namespace, probe)
            if contents := await self._credentials.contents():
                await self._cluster.store_secret(route.namespace, contents)
        except (ApiError, BadField) as error:
            self.blocker = f"its Job cannot be made in namespace {route.namespace}: {error}"[:600]
            if self.blocker != before:
                log.error("ClearML queue %r takes no tasks: %s", route.queue, self.blocker)
        else:
            self.blocker, self._checked_at = "", time.monotonic()
        if self.blocker != before:
            self._postponed.clear()

    def forget(self, queue_id: str) -> None:
        """That queue has been deleted, and another may take its name."""
        if queue_id == self.queue_id:
            self.queue_id, self._checked_at = "", -math.inf

    def due(self, entries: Sequence[Entry]) -> list[Entry]:
        """Leave out the postponed entries, so that they do not hold up those behind them."""
        now = time.monotonic()
        self._postponed = {e: self._postponed[e] for e in entries if e in self._postponed}
        self._warned.intersection_update(entries)
        return [entry for entry in entries if self._postponed.get(entry, now) <= now]

    def postpone(self, entry: Entry, pause: float = TRY_AGAIN_AFTER) -> None:
        self._postponed[entry] = time.monotonic() + pause

    async def create(self, entry: Entry, task: Task, earlier: Iterable[batch.Job]) -> bool:
        """Returns whether it made a Job. `earlier` are the task's closed Jobs."""
        if self.blocker:
            await self._set_message(task, self.blocker)
            self.postpone(entry, math.inf)
            return False
        try:
            self._require_room(task)
            labels, lost = await self._gateway.assign_port(task), _disruptions(earlier)
            job, ignored = render_job(
                task, entry, self.queue_id, self.route, self._surroundings, lost, labels
            )
            # Logged before the create, so that a crash repeats the warning and does not lose it.
            if ignored and entry not in self._warned:
                self._warned.add(entry)
                text = f"these docker arguments have no effect: {', '.join(dict.fromkeys(ignored))}"
                with contextlib.suppress(CallFailed):  # the server's log may be down by itself
                    await self._clearml.log(task.id, text)
            await self._cluster.create(self.route.namespace, job)
        except NoRoom as why:
            await self._set_message(task, str(why))
            # All that wait are tried at the same moments, and so in the order of their queue.
            self.postpone(entry, LOOK_FOR_ROOM_EVERY - time.monotonic() % LOOK_FOR_ROOM_EVERY)
        except (BadField, Invalid) as error:
            await self._clearml.set_status(task.id, "failed", UNRUNNABLE, str(error)[:600])
        except Conflict:
            self.postpone(entry)  # an earlier try went through, or an old Job still has the name
        except ApiError as error:
            self._checked_at = -math.inf
            await self._set_message(task, f"its Job cannot be made yet: {error}"[:600])
            pause = CHECK_AGAIN_AFTER if isinstance(error, Forbidden) else TRY_AGAIN_AFTER
            self.postpone(entry, pause)
        else:
            return True
        return False

    def _require_room(self, task: Task) -> None:
        if not self.route.is_services:
            return
        place = self.route.queue, self.route.namespace
        jobs = (job for job in self._cluster.jobs() if is_open(job) and route_of(job) == place)
        most = services.most_at_once(self.route, self._routes, self._cluster.queue_config())
        if why := services.why_it_waits(task, {entry_of(job).task for job in jobs}, most):
            raise NoRoom(why)

    async def _find_queue(self) -> str:
        if time.monotonic() < self._find_at:
            return ""
        try:
            return await self._clearml.queue_id(self.route.queue)
        except CallFailed as error:
            pause = CHECK_AGAIN_AFTER if isinstance(error, Refused) else TRY_AGAIN_AFTER
            self._find_at = time.monotonic() + pause
            log.error(
                "ClearML queue %r cannot be made: %s. Create it, or correct its name",
                self.route.queue,
                error,
            )
            return ""

    async def _set_message(self, task: Task, text: str) -> None:
        if task.status_message != (message := f"muster: {text}"):
            await self._clearml.set_message(task.id, message)


def _disruptions(earlier: Iterable[batch.Job]) -> int:
    """How many of the task's Jobs in a row have been lost to machines."""
    last = max(
        earlier,
        key=lambda j: (seconds(j.metadata.creation_timestamp), disruptions_before(j)),
        default=None,
    )
    if last and keys.CLEARML_DISRUPTED in last.metadata.annotations:
        return disruptions_before(last) + 1
    return 0
