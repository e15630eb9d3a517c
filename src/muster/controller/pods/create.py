"""Making an admitted job's pods, and first the things that they need: its minimum, or none."""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import partial

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.schema import ignored_fields
from muster.controller.operation import Operation
from muster.controller.pods.dependents import Dependents, NameConflict, is_leftover
from muster.controller.pods.observe import ObservedJob
from muster.controller.pods.status import StatusWriter
from muster.controller.state.informers import Informers
from muster.controller.state.refusals import LONGEST_REFUSAL
from muster.controller.state.writer import Writer
from muster.core.lifecycle import create_backoff, desired_pods, sync
from muster.core.lifecycle.state import ReplicaId
from muster.core.model.admission import Admission, Eviction, EvictionReason, Pin
from muster.core.workload.info import WorkloadInfo
from muster.integrations.managed import pods as managed_pods
from muster.integrations.workload import builder as workload_builder
from muster.kube.errors import ApiError, Malformed, is_refusal
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import Key

PODS_IN_ONE_STEP = 500  # then the job is looked at again, in case it has been deleted or evicted
NAME_POLL = 0.25


class PodCreator:
    def __init__(
        self,
        informers: Informers,
        writer: Writer,
        dependents: Dependents,
        status: StatusWriter,
        clock: Callable[[], float],
    ) -> None:
        self._informers = informers
        self._writer = writer
        self._dependents = dependents
        self._status = status
        self._clock = clock

    def next_operation(self, observed: ObservedJob) -> Operation | float:
        """Or, with nothing to do, when to look again."""
        job, info, state = observed.job, observed.workload, observed.stored
        if not (info and info.admission) or info.evicted or info.finished or info.deleting:
            return math.inf
        edition = f"{job.metadata.generation}/{state.started_at or 0:.3f}"
        edition += f"/{state.left_pod_in}/{state.fenced_in}" if state.left_pod_in else ""
        if (
            state.started
            and not (state.ending or state.eviction_request)
            and state.dependents != edition
        ):
            runs = create_backoff.has_its_minimum(state, observed.policy)
            roles = {role.name for role in observed.policy.roles if runs}
            furnish = partial(self._ensure_dependents, observed, edition)
            return Operation(
                "MakeFixtures", partial(self._all_or_nothing, observed, furnish, roles)
            )
        paid = info.admission.counts(info.gang)
        vacant = desired_pods.missing(
            state, observed.policy, observed.pod_states, paid, observed.now
        )
        if not vacant:
            return math.inf
        needed = create_backoff.needed(state, observed.policy, vacant)
        replicas = (needed or create_backoff.spare(state, vacant))[:PODS_IN_ONE_STEP]
        named = (
            self._informers.pods.get(job.metadata.namespace, job.pod_name(s)) for s in replicas
        )
        if conflicts := [pod for pod in named if pod]:
            return self._resolve_name_conflicts(observed, conflicts)
        if replicas and (bodies := list(_bodies(observed, info, info.admission, replicas))):
            hire = partial(for_each_parallel, bodies, partial(self._create_pod, observed))
            roles = set() if needed else {replicas[0].role}
            return Operation("MakePods", partial(self._all_or_nothing, observed, hire, roles))
        return math.inf

    def _resolve_name_conflicts(
        self, observed: ObservedJob, conflicts: list[Pod]
    ) -> Operation | float:
        """These pods have names that the job needs."""
        staying = [pod for pod in conflicts if not pod.metadata.deleting]
        if foreign := [pod for pod in staying if not is_leftover(pod.metadata, observed.job)]:
            obstacle = NameConflict("Pod", foreign[0].metadata.name)
            return Operation("Withdraw", partial(self._withdraw, observed, str(obstacle)))
        if staying:
            return Operation(
                "DeleteLeftovers",
                partial(for_each_parallel, staying, self._writer.delete_if_exists),
            )
        return observed.now + NAME_POLL

    async def _ensure_dependents(self, observed: ObservedJob, edition: str) -> None:
        await self._dependents.ensure(observed.job)
        # Its stall ends, since a job that has been edited may well be refused no more.
        await self._status.store(
            observed, replace(observed.state, dependents=edition, create_backoff=None)
        )

    async def _create_pod(self, observed: ObservedJob, body: Json) -> None:
        key = Key(observed.job.metadata.namespace, body["metadata"]["name"])
        # The CRD lets anything into a template, and the API server drops what it does not know.
        if body["metadata"]["annotations"][keys.RANK] == "0":
            role = body["metadata"]["labels"][kueue.POD_SET]
            try:
                await self._writer.create(Pod, key, body, {"fieldValidation": "Strict"})
                return
            except Malformed as error:
                if not (fields := ignored_fields.in_template(role, str(error))):
                    raise
                self._status.emit(
                    observed.job, "FieldsIgnored", ignored_fields.warning(fields), role=role
                )
        await self._writer.create(Pod, key, body)

    async def _all_or_nothing(
        self,
        observed: ObservedJob,
        create: Callable[[], Awaitable[None]],
        expendable: Collection[str],
    ) -> None:
        """A refusal stalls the `expendable` roles. Without any, the gang is withdrawn whole.

        A job that turns out to be malformed fails.
        """
        try:
            await create()
        except NameConflict as error:
            await self._withdraw(observed, str(error))
        except ApiError as error:
            if not is_refusal(error):
                raise
            text = str(error)[:LONGEST_REFUSAL]
            if isinstance(error, Malformed):
                failed = sync.fail(observed.state, observed.pod_states, text, observed.now)
                await self._status.store(observed, failed)
            elif expendable:
                self._status.emit(
                    observed.job, "PodsRefused", f"it runs on, and cannot grow: {text}"
                )
                stalled = create_backoff.begin(observed.state, expendable, self._clock())
                if stalled == observed.state:
                    raise  # fixtures are tried again during a pause, as any failed write is
                await self._status.store(observed, stalled)
            else:
                await self._withdraw(observed, text)

    async def _withdraw(self, observed: ObservedJob, why: str) -> None:
        eviction_request = Eviction(EvictionReason.REFUSED, detail=why)
        await self._status.store(
            observed, replace(observed.state, eviction_request=eviction_request)
        )


def _bodies(
    observed: ObservedJob, info: WorkloadInfo, admission: Admission, replicas: list[ReplicaId]
) -> Iterator[Json]:
    """A seat whose vacancy is not known yet is left for the next look."""
    job, draft = observed.job, observed.job.pod_builder(observed.stored)
    labels = workload_builder.pod_labels(job, info.gang.local_queue, admission)
    for assignment in admission.assignments:
        role = assignment.role
        promised = Counter(
            managed_pods.pinned_node(p) for s, p in observed.pods.items() if s.role == role
        )
        free = (Counter(observed.assumed_pods.get(role)) - promised).elements()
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
                observed.stored.attempt,
                own,
                labels,
            )
