"""Reconciling a job whose pods muster makes: storing its life, and making and deleting its pods."""

import contextlib
import logging
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from functools import partial

from msgspec.structs import replace

from muster.controller.fixtures import Fixtures, InTheWay, each, is_leftover
from muster.controller.moves import Move
from muster.controller.surveyor import Surveyor
from muster.controller.world import World, subject_of
from muster.controller.writer import Writer
from muster.core.gang import Admission, Cause, Eviction, Pin
from muster.core.life import advance, staffing
from muster.core.life.rules import Cleanup, Rules
from muster.core.life.state import Blame, Life, Order, Phase, Seat
from muster.core.record import Record
from muster.core.site import Site
from muster.formats import members
from muster.formats.kueue import entry
from muster.formats.made import MadeJob
from muster.formats.objects import BadField, Json
from muster.formats.pod import Pod
from muster.kube.errors import ApiError, Conflict, NotFound
from muster.kube.events import Events
from muster.kube.resource import Key

log = logging.getLogger(__name__)

PODS_IN_ONE_STEP = 500  # then the job is looked at again, in case it has been deleted or evicted
NAME_POLL = 0.25


class Crew:
    """One job, at one moment."""

    def __init__(self, crews: "Crews", job: MadeJob, record: Record | None, now: float) -> None:
        self._crews, self._job, self._record, self._now = crews, job, record, now
        self._stored = job.life()
        found = ((members.seat_of(pod), pod) for pod in crews.world.pods_by_job[job.metadata.uid])
        self._pods = {seat: pod for seat, pod in found if seat and pod.metadata.controller}
        self._vacancies = crews.site.vacancies(record.gang) if record else {}
        try:
            self._rules, invalid = job.rules(), ""
        except BadField as error:
            self._rules, invalid = Rules(()), str(error)
        containers = {role.name: role.container for role in self._rules.roles}
        self._members = {
            seat: members.read_member(
                pod,
                containers.get(seat.role, ""),
                crews.surveyor.silent_since(pod),
                self._is_misplaced(seat, pod),
            )
            for seat, pod in self._pods.items()
        }
        self._life = (
            advance.fail(self._stored, self._members, invalid, now)
            if invalid
            else advance.advance(
                self._stored, self._rules, self._members, crews.order_for(job), crews.patience, now
            )
        )

    def news(self) -> Move | None:
        """What has happened is stored before anything is done about it."""
        if (
            self._job.status.muster.phase
            and replace(self._life, tallies=self._stored.tallies) == self._stored
        ):
            return None
        return Move("UpdateStatus", partial(self._store, self._life))

    def work(self) -> Move | float:
        """Or, with nothing to do, when to look again."""
        life, rules = self._stored, self._rules
        doomed = (self._pods[seat] for seat in sorted(life.doomed) if seat in self._pods)
        if leaving := [pod for pod in doomed if not pod.metadata.deleting]:
            return Move("DeletePods", partial(each, leaving, self._crews.dismiss))
        if self._now >= staffing.expires_at(life, rules):
            return Move("DeleteJob", partial(self._crews.writer.delete, self._job))
        if life.phase is Phase.ENDED and life.fixtures and rules.cleanup is not Cleanup.NONE:
            return Move("RemoveFixtures", self._tidy)
        record, hiring = self._record, None
        if (
            record
            and record.admission
            and not (record.evicted or record.finished or record.deleting)
        ):
            hiring = self._hiring(record, record.admission)
        if isinstance(hiring, Move):
            return hiring
        if self._life != life:
            return Move("UpdateCounts", partial(self._store, self._life), chore=True)
        due = staffing.due_at(life, rules, self._members, self._crews.patience, self._now)
        return min(due, hiring or math.inf)

    def _hiring(self, record: Record, admission: Admission) -> Move | float | None:
        life, job = self._stored, self._job
        edition = f"{job.metadata.generation}/{life.started_at or 0:.3f}"
        if life.started and not (life.ending or life.setback) and life.fixtures != edition:
            return Move("MakeFixtures", partial(self._or_withdraw, partial(self._furnish, edition)))
        seats = staffing.vacant(
            life, self._rules, self._members, admission.counts(record.gang), self._now
        )
        named = (self._crews.world.pods.get(job.metadata.namespace, job.pod_name(s)) for s in seats)
        squatters = [pod for pod in named if pod]
        for pod in squatters:
            if not (pod.metadata.deleting or is_leftover(pod.metadata, job)):
                return Move(
                    "Withdraw", partial(self._withdraw, str(InTheWay("Pod", pod.metadata.name)))
                )
        if leftovers := [pod for pod in squatters if not pod.metadata.deleting]:
            return Move("DeleteLeftovers", partial(each, leftovers, self._crews.dismiss))
        if squatters:
            return self._now + NAME_POLL
        if bodies := list(self._bodies(seats[:PODS_IN_ONE_STEP], record, admission)):
            return Move("MakePods", partial(self._or_withdraw, partial(each, bodies, self._hire)))
        return None

    def _bodies(self, seats: list[Seat], record: Record, admission: Admission) -> Iterator[Json]:
        """A seat whose vacancy is not known yet is left for the next look."""
        if not seats:
            return
        job, draft = self._job, self._job.pod_maker(self._stored)
        labels = entry.pod_labels(job, record.gang.local_queue, admission)
        for assignment in admission.assignments:
            promised = Counter(
                _planned_node(p) for s, p in self._pods.items() if s.role == assignment.role
            )
            free = (Counter(self._vacancies.get(assignment.role)) - promised).elements()
            for seat in (seat for seat in seats if seat.role == assignment.role):
                own = assignment
                if assignment.pin is not Pin.NONE:
                    if (node := next(free, None)) is None:
                        break
                    own = replace(assignment, nodes={node: 1})
                yield members.complete(
                    draft(seat), job, job.pod_name(seat), seat, self._stored.attempt, own, labels
                )

    def _is_misplaced(self, seat: Seat, pod: Pod) -> bool:
        node, charged = _planned_node(pod), bool(self._record and self._record.charged)
        return bool(node) and charged and node not in self._vacancies.get(seat.role, {})

    async def _store(self, life: Life) -> None:
        job = self._job
        await self._crews.writer.patch(job, job.with_life(life, self._now))
        for incident in (new for new in life.history if new.at == self._now):
            where = f" on {incident.node}" if incident.node else ""
            text = f"{incident.pod or job.KIND}{where}: {incident.cause}; muster {incident.action}"
            self._say(
                f"{incident.blame.value}Fault" if incident.blame is not Blame.NOBODY else "Policy",
                text,
            )
        if (
            life.message
            and life.message != self._stored.message
            and life.history == self._stored.history
        ):
            self._say(life.ending.value if life.ending else "PodsStuck", life.message)

    def _say(self, reason: str, text: str) -> None:
        meta = self._job.metadata
        log.info("%s %s/%s: %s", self._job.KIND, meta.namespace, meta.name, text)
        warning = reason not in ("Policy", "Completed")
        self._crews.events.emit(subject_of(self._job), reason, text, warning=warning)

    async def _furnish(self, edition: str) -> None:
        await self._crews.fixtures.furnish(self._job)
        await self._store(replace(self._life, fixtures=edition))

    async def _tidy(self) -> None:
        if self._rules.roles:
            await self._crews.fixtures.remove(self._job)
        await self._store(replace(self._life, fixtures=""))

    async def _hire(self, body: Json) -> None:
        key = Key(self._job.metadata.namespace, body["metadata"]["name"])
        await self._crews.writer.create(Pod, key, body)

    async def _or_withdraw(self, create: Callable[[], Awaitable[None]]) -> None:
        """If anything is refused the gang is withdrawn whole; if it is malformed, it fails."""
        try:
            await create()
        except InTheWay as error:
            await self._withdraw(str(error))
        except ApiError as error:
            if isinstance(error, Conflict | NotFound) or error.code in (401, 429, 503):
                raise
            text = str(error)[:600]
            if " is invalid: " in text or "cannot be handled as" in text:
                await self._store(advance.fail(self._life, self._members, text, self._now))
            else:
                await self._withdraw(text)

    async def _withdraw(self, why: str) -> None:
        await self._store(replace(self._life, setback=Eviction(Cause.REFUSED, detail=why)))


class Crews:
    """What every `Crew` works with."""

    def __init__(
        self,
        world: World,
        site: Site,
        surveyor: Surveyor,
        writer: Writer,
        fixtures: Fixtures,
        events: Events,
        order_for: Callable[[MadeJob], Order | None],
    ) -> None:
        self.world = world
        self.site = site
        self.surveyor = surveyor
        self.writer = writer
        self.fixtures = fixtures
        self.events = events
        self.order_for = order_for
        self.patience = world.settings.patience()

    async def dismiss(self, pod: Pod, grace: int | None = None) -> None:
        with contextlib.suppress(NotFound, Conflict):
            await self.writer.delete(pod, grace)


def _planned_node(pod: Pod) -> str:
    """Of a pod that is pinned, and has yet to be bound."""
    return (
        pod.metadata.annotations.get(members.NODE, "")
        if pod.live and not pod.spec.node_name
        else ""
    )
