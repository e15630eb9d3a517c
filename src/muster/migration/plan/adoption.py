"""The writes that make a job muster's, just as it stands.

After an interruption, a job's writes can be made again from the first. The last marks it as done.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import Json, Object, seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue import workload_status
from muster.api.kueue.check_reader import NO_KEYS, added_keys
from muster.api.kueue.workload import Workload
from muster.api.podspec.defaults import PodDefaults
from muster.api.podspec.pod_info import role_of
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.admission import Admission
from muster.core.model.constraints import Labels
from muster.core.model.queues import QueueConfig
from muster.core.workload import actions
from muster.core.workload.info import Owner, Readiness, WorkloadInfo
from muster.core.workload.observed import Drift, RunState
from muster.integrations.batch import job as batch
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.job import ManagedJob
from muster.integrations.managed.status import store_state
from muster.integrations.suspended.job import SuspendedJob
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload import running
from muster.integrations.workload.reader import read_admission, read_workload
from muster.integrations.workload.topology import stored_assignments, with_assignments
from muster.migration.plan import job_state
from muster.migration.plan.topology import pinned, with_partitions


class Write(NamedTuple):
    verb: Literal["create", "patch", "delete", "orphan"]
    target: Object
    body: Json | None = None
    part: str = ""


class ClusterSnapshot(Struct, frozen=True):
    config: QueueConfig
    pod_defaults: PodDefaults
    nodes: Mapping[str, Labels]
    now: float


def keep_place(workload: Workload) -> Iterator[Write]:
    """Record the Workload's place in line. Within one second, Kueue orders Workloads by UID."""
    meta = workload.metadata
    if keys.SUBMITTED not in meta.annotations:
        stamp = f"{seconds(meta.creation_timestamp):.0f}/{int(meta.uid.replace('-', '')[:15], 16)}"
        yield Write("patch", workload, {"metadata": {"annotations": {keys.SUBMITTED: stamp}}})


def adopt_suspended_job(
    job: batch.Job | SuspendedJob,
    workload: Workload,
    snapshot: ClusterSnapshot,
    pods: Iterable[Pod] = (),
) -> Iterator[Write]:
    """Kueue has put its flavors' nodes in the templates, which muster would take for an edit."""
    if workload.awaits_checks:  # or it would count as edited, and lose its quota
        yield from _reshape(job, workload, snapshot)
    runs = workload.is_admitted and job.progress().run_state is RunState.RUNNING
    if not runs or keys.UNDO in job.metadata.annotations:
        return
    written = workload.spec.pod_sets
    if isinstance(job, batch.Job):
        undo = job.undo_to(written[0], added_keys(workload).get(written[0].name, NO_KEYS))
    else:
        undo = job.undo_to(written, added_keys(workload))
    annotations = {keys.UNDO: undo}
    meta = replace(job.metadata, annotations=job.metadata.annotations | annotations)
    job = replace(job, metadata=meta)
    yield from _reshape(job, workload, snapshot)
    steps: list[actions.StatusAction] = []
    if (stored := stored_assignments(workload)) and (admission := read_admission(workload)):
        admission = admission.with_flavor_settings(snapshot.config.flavors)
        by_role = ((role_of(pod), pod) for pod in pods)
        steps.append(actions.Admit(pinned(admission, stored, job, by_role, snapshot.nodes)))
    if not true_condition(workload.status.conditions, "PodsReady"):
        # Or the time that it has to become ready would count from an admission of long ago.
        steps.append(actions.SetPodsReady(Readiness.READY))
    if steps:
        yield from write_status(workload, job, snapshot, *steps)
    yield Write("patch", job, {"metadata": {"annotations": annotations}})


def adopt_part(part: GenericJob, whole: str, pods: Iterable[Pod]) -> Iterator[Write]:
    """A part of a job that Kueue started, such as a RayJob's RayCluster. `whole` is the job's UID.

    It has no gate, so with the queue label that it was given muster would take it for a job.
    """
    yield from (
        Write("patch", pod, {"metadata": {"labels": {keys.JOB_UID: whole}}}) for pod in pods
    )
    if part.queue_label():
        yield Write("patch", part, {"metadata": {"labels": {kueue.QUEUE: None}}})


def adopt_managed_job(
    job: ManagedJob,
    workload: Workload | None,
    pods: Sequence[Pod],
    launcher: batch.Job | None,
    snapshot: ClusterSnapshot,
) -> Iterator[Write]:
    """`launcher` is the Job through which the MPI operator ran one of the pods."""
    if job.status.muster.phase:
        return
    before = job_state.from_status(job, snapshot.now)
    kept = _pods_to_keep(job, before, pods)
    state = job_state.with_pods(before, job, kept, snapshot.now)
    if launcher:
        yield Write("orphan", launcher)
    for replica, pod in kept.items():
        yield Write("patch", pod, _pod_patch(job, pod, replica, state))
    if state.ending:  # its status stays as its own controller left it
        yield Write("patch", job, {"status": {"muster": store_state(state)}}, "status")
        return
    names_kept = {pod.metadata.name for pod in kept.values()}
    yield from (Write("delete", pod) for pod in pods if pod.metadata.name not in names_kept)
    if state.started:
        yield from _charge(job, workload, kept, snapshot)
    elif workload and workload.awaits_checks:
        yield from _reshape(job, workload, snapshot)
    if state != JobState():
        status = job.with_state(state, snapshot.now).body["status"]
        yield Write("patch", job, {"status": status}, "status")


def _pods_to_keep(job: ManagedJob, before: JobState, pods: Sequence[Pod]) -> dict[ReplicaId, Pod]:
    """An unbound pod may be waiting for Volcano's scheduler, so muster replaces it."""
    bound: dict[ReplicaId, Pod] = {}
    with contextlib.suppress(BadField):  # an invalid job gets this far only if it has ended
        staying = (pod for pod in pods if pod.spec.node_name and not pod.metadata.deleting)
        bound = job_state.by_replica(job, staying)
    if before.ending:
        return {replica: pod for replica, pod in bound.items() if not pod.live}
    return {} if job.found_suspended() else bound


def _pod_patch(job: ManagedJob, pod: Pod, replica: ReplicaId, state: JobState) -> Json:
    metadata: Json = {
        "labels": {keys.JOB_UID: job.metadata.uid, kueue.POD_SET: replica.role},
        "annotations": {
            keys.RANK: str(replica.rank),
            keys.ATTEMPT: str(state.attempt),
        },
    }
    if pod.job_uid != job.metadata.uid:
        metadata["ownerReferences"] = [managed_pods.owner_reference(job)]
        tracking = batch.Job.TRACKING_FINALIZER
        metadata["finalizers"] = [name for name in pod.metadata.finalizers if name != tracking]
    return {"metadata": metadata}


def _charge(
    job: ManagedJob,
    workload: Workload | None,
    pods: Mapping[ReplicaId, Pod],
    snapshot: ClusterSnapshot,
) -> Iterator[Write]:
    if workload is None:
        body = workload_builder.create(job, snapshot.pod_defaults)
        workload = Workload(body["spec"], metadata=body["metadata"])
        yield Write("create", workload, body)
    else:
        job, undone = job.as_written(workload)
        if undone:
            yield Write("patch", job, {"spec": undone})
    yield from _reshape(job, workload, snapshot)
    workload = replace(workload, spec=replace(workload.spec, pod_sets=job.pod_sets()))
    admission = _admission(workload_info(workload, job, snapshot), pods, snapshot)
    by_role = ((replica.role, pod) for replica, pod in pods.items())
    admission = pinned(admission, stored_assignments(workload), job, by_role, snapshot.nodes)
    admission = with_partitions(admission, job, pods)
    ended = Counter(replica.role for replica, pod in pods.items() if not pod.live)
    needs = {each.name: each.count - ended[each.name] for each in workload.spec.pod_sets}
    steps = actions.Admit(admission), actions.Resize(needs), actions.SetPodsReady(Readiness.READY)
    yield from write_status(workload, job, snapshot, *steps)


def _admission(
    info: WorkloadInfo, pods: Mapping[ReplicaId, Pod], snapshot: ClusterSnapshot
) -> Admission:
    if info.admission:
        return info.admission.with_flavor_settings(snapshot.config.flavors)
    pods_by_node = defaultdict[str, Counter[str]](Counter)
    for replica, pod in pods.items():
        if pod.live:
            pods_by_node[replica.role][pod.spec.node_name] += 1
    return running.as_it_runs(info.gang, pods_by_node, snapshot.config, snapshot.nodes)


def _reshape(job: GenericJob, workload: Workload, snapshot: ClusterSnapshot) -> Iterator[Write]:
    want = workload_builder.desired(job, snapshot.pod_defaults)
    runs = not workload.awaits_checks
    if workload_builder.drift(want, workload, job.POD_CONTROL, running=runs) is Drift.SHAPE:
        patch = workload_builder.update_patch(want, workload, reshape=True)
        yield Write("patch", workload, {"spec": patch.body["spec"]})


def write_status(
    workload: Workload, job: GenericJob, snapshot: ClusterSnapshot, *steps: actions.StatusAction
) -> Iterator[Write]:
    after = workload
    for action in steps:
        info = workload_info(after, job, snapshot)
        local_queue = snapshot.config.resolve(info.gang.namespace, info.gang.local_queue)
        status = workload_status.after(action, after, info, local_queue, snapshot.now)
        if isinstance(action, actions.Admit):
            config, labels_of = snapshot.config, lambda node: snapshot.nodes.get(node, {})
            status = with_assignments(status, action.admission, workload, config, labels_of)
        after = replace(after, status=status)
    patch = workload_status.as_patch(workload, after.status)
    yield Write("patch", workload, {"status": patch.body["status"]}, "status")


def workload_info(workload: Workload, job: GenericJob, snapshot: ClusterSnapshot) -> WorkloadInfo:
    return read_workload(workload, Owner.JOB, job, snapshot.pod_defaults, snapshot.now)
