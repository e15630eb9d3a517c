"""Creating an admitted job's dependents, and then its pods: at least its minimum, or none."""

import math
from collections.abc import Awaitable, Callable, Collection, Iterator
from functools import partial

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.podspec.inject import pinned_node
from muster.api.schema import ignored_fields
from muster.controller.operation import Operation, Purpose
from muster.controller.pods.dependents import Dependents, NameConflict, is_leftover
from muster.controller.pods.discovery import Discovery
from muster.controller.pods.observe import ObservedJob
from muster.controller.pods.status import StatusWriter
from muster.controller.state.manager import Manager
from muster.controller.state.refusals import LONGEST_REFUSAL
from muster.core.lifecycle import create_backoff, desired_pods, sync
from muster.core.lifecycle.state import ReplicaId
from muster.core.model.admission import Admission, Eviction, EvictionReason
from muster.core.placement.pod_assignments import planned_ranks, pod_assignments
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed import run_options
from muster.integrations.workload import builder as workload_builder
from muster.kube.errors import ApiError, Malformed, is_refusal
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import Key

PODS_IN_ONE_STEP = 500  # then the job is read again, in case it was deleted or evicted
NAME_POLL = 0.25  # seconds between checks on a terminating pod whose name the job needs


class PodCreator:
    def __init__(self, manager: Manager, dependents: Dependents, status: StatusWriter) -> None:
        self._informers = manager.informers
        self._writer = manager.writer
        self._clock = manager.clock
        self._dependents = dependents
        self._discovery = Discovery(manager, dependents, status)
        self._status = status

    def next_operation(self, observed: ObservedJob) -> Operation | float:
        """The next write towards the job's missing pods, or else when to reconcile it again."""
        info, state = observed.workload, observed.stored
        if not (info and info.admission) or info.evicted or info.finished or info.deleting:
            return math.inf
        generation = _dependents_generation(observed)
        is_active = state.started and not (state.ending or state.eviction_request)
        if is_active and state.dependents != generation:
            runs = create_backoff.has_its_minimum(state, observed.policy)
            roles = {role.name for role in observed.policy.roles if runs}
            ensure = partial(self._ensure_dependents, observed, generation)
            run = partial(self._all_or_nothing, observed, ensure, roles)
            return Operation("CreateDependents", run)
        # The list of hosts comes first, so that a launcher that waits for its workers finds them.
        due = self._discovery.next_operation(observed) if is_active else math.inf
        if isinstance(due, Operation):
            return due
        create = self._create_missing(observed, info, info.admission)
        return create if isinstance(create, Operation) else min(create, due)

    def _create_missing(
        self, observed: ObservedJob, info: WorkloadInfo, admission: Admission
    ) -> Operation | float:
        job, state = observed.job, observed.stored
        admitted, planned = admission.counts(info.gang), planned_ranks(info.gang, admission)
        missing = desired_pods.missing(
            state, observed.policy, observed.pod_states, admitted, observed.now, planned
        )
        if info.readiness is Readiness.STARTING:
            missing = _gated_first(observed, missing)
        if not missing or info.claims_grew:  # it is charged the rest, or evicted, first
            return math.inf
        needed = create_backoff.needed(state, observed.policy, missing)
        replicas = (needed or create_backoff.spare(state, missing))[:PODS_IN_ONE_STEP]
        namespace = job.metadata.namespace
        named = (self._informers.pods.get(namespace, job.pod_name(each)) for each in replicas)
        if conflicts := [pod for pod in named if pod]:
            return self._resolve_name_conflicts(observed, conflicts)
        if replicas and (bodies := list(_bodies(observed, info, admission, replicas))):
            create = partial(for_each_parallel, bodies, partial(self._create_pod, observed))
            roles = set() if needed else {replicas[0].role}
            run = partial(self._all_or_nothing, observed, create, roles)
            return Operation("CreatePods", run, Purpose.CHANGE_PODS)
        return math.inf

    def _resolve_name_conflicts(
        self, observed: ObservedJob, conflicts: list[Pod]
    ) -> Operation | float:
        """These pods have names that the job needs."""
        staying = [pod for pod in conflicts if not pod.metadata.deleting]
        if foreign := [pod for pod in staying if not is_leftover(pod.metadata, observed.job)]:
            conflict = NameConflict("Pod", foreign[0].metadata.name)
            return Operation("Withdraw", partial(self._withdraw, observed, str(conflict)))
        if staying:
            delete = partial(for_each_parallel, staying, self._writer.delete_if_exists)
            return Operation("DeleteLeftovers", delete)
        return observed.now + NAME_POLL

    async def _ensure_dependents(self, observed: ObservedJob, generation: str) -> None:
        running = self._discovery.running(observed)
        await self._dependents.ensure(observed.job, running)
        await self._discovery.record(observed, running)
        # The create backoff ends, since an edited job may no longer be refused.
        state = replace(observed.state, dependents=generation, create_backoff=None)
        await self._status.store(observed, state)

    async def _create_pod(self, observed: ObservedJob, body: Json) -> None:
        key = Key(observed.job.metadata.namespace, body["metadata"]["name"])
        # The CRD accepts any field in a template, and the API server would silently drop an unknown
        # one. So each role's first pod is sent with strict validation, to warn of such fields.
        if body["metadata"]["annotations"][keys.RANK] == "0":
            role = body["metadata"]["labels"][kueue.POD_SET]
            try:
                await self._writer.create(Pod, key, body, {"fieldValidation": "Strict"})
                return
            except Malformed as error:
                if not (fields := ignored_fields.in_template(role, str(error))):
                    raise
                text = ignored_fields.warning(fields)
                self._status.emit(observed.job, "FieldsIgnored", text, role=role)
        await self._writer.create(Pod, key, body)

    async def _all_or_nothing(
        self,
        observed: ObservedJob,
        create: Callable[[], Awaitable[None]],
        optional_roles: Collection[str],
    ) -> None:
        """If a create is refused, the `optional_roles` back off and the job runs on without them.

        With no optional role, the whole gang is evicted. A job whose pods are malformed fails.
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
            elif optional_roles:
                message = f"it runs on, and cannot grow: {text}"
                self._status.emit(observed.job, "PodsRefused", message)
                backing_off = create_backoff.begin(observed.state, optional_roles, self._clock())
                if backing_off == observed.state:
                    raise  # dependents are retried during a backoff, like any failed write
                await self._status.store(observed, backing_off)
            else:
                await self._withdraw(observed, text)

    async def _withdraw(self, observed: ObservedJob, why: str) -> None:
        eviction = Eviction(EvictionReason.REFUSED, detail=why)
        await self._status.store(observed, replace(observed.state, eviction_request=eviction))


def _gated_first(observed: ObservedJob, missing: list[ReplicaId]) -> list[ReplicaId]:
    """No pod of a gang starts while another waits at a scheduling gate of its template's."""
    if not missing:
        return missing
    gated = {s.name for s in observed.job.pod_sets() if s.template.pod_spec().other_gates}
    if first := [replica for replica in missing if replica.role in gated]:
        return first
    pods = (pod for replica, pod in observed.pods.items() if replica.role in gated)
    return [] if any(pod.live and pod.spec.other_gates for pod in pods) else missing


def _dependents_generation(observed: ObservedJob) -> str:
    """Changes whenever the dependents have to be written again. It is stored in the job state."""
    state = observed.stored
    generation = f"{observed.job.metadata.generation}/{state.started_at or 0:.3f}"
    return generation + (f"/{state.left_pod_in}/{state.fenced_in}" if state.left_pod_in else "")


def _bodies(
    observed: ObservedJob, info: WorkloadInfo, admission: Admission, replicas: list[ReplicaId]
) -> Iterator[Json]:
    """A replica for which no node has been assumed yet is left for the next reconcile."""
    job, build = observed.job, observed.job.pod_builder(observed.stored)
    labels = workload_builder.pod_labels(job, info.gang.local_queue, admission)
    options, roles = job.run_options(), {role.name: role for role in observed.policy.roles}
    planned = planned_ranks(info.gang, admission)
    for assignment in admission.assignments:
        role = assignment.role
        pods = (pod for replica, pod in observed.pods.items() if replica.role == role)
        ranks = {replica: replica.rank for replica in replicas if replica.role == role}
        assumed = observed.assumed_pods.get(role, {})
        pinned = map(pinned_node, pods)
        shares = pod_assignments(assignment, assumed, pinned, ranks, only_own=role in planned)
        for replica, own in shares.items():
            name, attempt = job.pod_name(replica), observed.stored.attempt
            draft = run_options.apply(build(replica), options, observed.policy, roles[role])
            yield managed_pods.complete(draft, job, name, replica, attempt, own, labels)
