"""Making an admitted job's pods, and first the things that they need: its minimum, or none."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import partial

from msgspec.structs import replace

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.schema import ignored_fields
from muster.controller.operation import Move
from muster.controller.pods.dependents import Fixtures, InTheWay, is_leftover
from muster.controller.pods.observe import Roll
from muster.controller.pods.status import Chronicle
from muster.controller.state.informers import World
from muster.controller.state.refusals import LONGEST_REFUSAL
from muster.controller.state.writer import Writer
from muster.core.lifecycle import create_backoff, desired_pods, sync
from muster.core.lifecycle.state import ReplicaId
from muster.core.model.admission import Admission, Eviction, EvictionReason, Pin
from muster.core.workload.info import WorkloadInfo
from muster.integrations.managed import pods as managed_pods
from muster.integrations.workload import builder as workload_builder
from muster.kube.errors import ApiError, Malformed, is_refusal
from muster.kube.parallel import each
from muster.kube.resource import Key

PODS_IN_ONE_STEP = 500  # then the job is looked at again, in case it has been deleted or evicted
NAME_POLL = 0.25


class Hiring:
    def __init__(
        self,
        world: World,
        writer: Writer,
        dependents: Fixtures,
        chronicle: Chronicle,
        clock: Callable[[], float],
    ) -> None:
        self._world = world
        self._writer = writer
        self._dependents = dependents
        self._chronicle = chronicle
        self._clock = clock

    def plan(self, roll: Roll) -> Move | float:
        """Or, with nothing to do, when to look again."""
        job, info, state = roll.job, roll.record, roll.stored
        if not (info and info.admission) or info.evicted or info.finished or info.deleting:
            return math.inf
        edition = f"{job.metadata.generation}/{state.started_at or 0:.3f}"
        edition += f"/{state.left_pod_in}/{state.fenced_in}" if state.left_pod_in else ""
        if (
            state.started
            and not (state.ending or state.eviction_request)
            and state.dependents != edition
        ):
            runs = create_backoff.has_its_minimum(state, roll.rules)
            roles = {role.name for role in roll.rules.roles if runs}
            furnish = partial(self._furnish, roll, edition)
            return Move("MakeFixtures", partial(self._all_or_nothing, roll, furnish, roles))
        paid = info.admission.counts(info.gang)
        vacant = desired_pods.missing(state, roll.rules, roll.members, paid, roll.now)
        if not vacant:
            return math.inf
        needed = create_backoff.needed(state, roll.rules, vacant)
        replicas = (needed or create_backoff.spare(state, vacant))[:PODS_IN_ONE_STEP]
        named = (self._world.pods.get(job.metadata.namespace, job.pod_name(s)) for s in replicas)
        if squatters := [pod for pod in named if pod]:
            return self._clear(roll, squatters)
        if replicas and (bodies := list(_bodies(roll, info, info.admission, replicas))):
            hire = partial(each, bodies, partial(self._hire, roll))
            roles = set() if needed else {replicas[0].role}
            return Move("MakePods", partial(self._all_or_nothing, roll, hire, roles))
        return math.inf

    def _clear(self, roll: Roll, squatters: list[Pod]) -> Move | float:
        """These pods have names that the job needs."""
        staying = [pod for pod in squatters if not pod.metadata.deleting]
        if foreign := [pod for pod in staying if not is_leftover(pod.metadata, roll.job)]:
            obstacle = InTheWay("Pod", foreign[0].metadata.name)
            return Move("Withdraw", partial(self._withdraw, roll, str(obstacle)))
        if staying:
            return Move("DeleteLeftovers", partial(each, staying, self._writer.dismiss))
        return roll.now + NAME_POLL

    async def _furnish(self, roll: Roll, edition: str) -> None:
        await self._dependents.furnish(roll.job)
        # Its stall ends, since a job that has been edited may well be refused no more.
        await self._chronicle.store(
            roll, replace(roll.life, dependents=edition, create_backoff=None)
        )

    async def _hire(self, roll: Roll, body: Json) -> None:
        key = Key(roll.job.metadata.namespace, body["metadata"]["name"])
        # The CRD lets anything into a template, and the API server drops what it does not know.
        if body["metadata"]["annotations"][managed_pods.RANK] == "0":
            role = body["metadata"]["labels"][kueue.POD_SET]
            try:
                await self._writer.create(Pod, key, body, {"fieldValidation": "Strict"})
                return
            except Malformed as error:
                if not (fields := ignored_fields.in_template(role, str(error))):
                    raise
                self._chronicle.say(
                    roll.job, "FieldsIgnored", ignored_fields.warning(fields), role=role
                )
        await self._writer.create(Pod, key, body)

    async def _all_or_nothing(
        self, roll: Roll, create: Callable[[], Awaitable[None]], expendable: Collection[str]
    ) -> None:
        """A refusal stalls the `expendable` roles. Without any, the gang is withdrawn whole.

        A job that turns out to be malformed fails.
        """
        try:
            await create()
        except InTheWay as error:
            await self._withdraw(roll, str(error))
        except ApiError as error:
            if not is_refusal(error):
                raise
            text = str(error)[:LONGEST_REFUSAL]
            if isinstance(error, Malformed):
                failed = sync.fail(roll.life, roll.members, text, roll.now)
                await self._chronicle.store(roll, failed)
            elif expendable:
                self._chronicle.say(roll.job, "PodsRefused", f"it runs on, and cannot grow: {text}")
                stalled = create_backoff.begin(roll.life, expendable, self._clock())
                if stalled == roll.life:
                    raise  # fixtures are tried again during a pause, as any failed write is
                await self._chronicle.store(roll, stalled)
            else:
                await self._withdraw(roll, text)

    async def _withdraw(self, roll: Roll, why: str) -> None:
        eviction_request = Eviction(EvictionReason.REFUSED, detail=why)
        await self._chronicle.store(roll, replace(roll.life, eviction_request=eviction_request))


def _bodies(
    roll: Roll, info: WorkloadInfo, admission: Admission, replicas: list[ReplicaId]
) -> Iterator[Json]:
    """A seat whose vacancy is not known yet is left for the next look."""
    job, draft = roll.job, roll.job.pod_builder(roll.stored)
    labels = workload_builder.pod_labels(job, info.gang.local_queue, admission)
    for assignment in admission.assignments:
        role = assignment.role
        promised = Counter(
            managed_pods.planned_node(p) for s, p in roll.pods.items() if s.role == role
        )
        free = (Counter(roll.vacancies.get(role)) - promised).elements()
        for replica in (replica for replica in replicas if replica.role == role):
            own = assignment
            if assignment.pin is not Pin.NONE:
                if (node := next(free, None)) is None:
                    break
                own = replace(assignment, nodes={node: 1})
            yield managed_pods.complete(
                draft(replica),
                job,
                job.pod_name(replica),
                replica,
                roll.stored.attempt,
                own,
                labels,
            )
