"""Adopting every job of some kinds, while no controller looks after them."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Iterator
from functools import partial

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import Object
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.controller.config import Settings
from muster.controller.state import discovery
from muster.controller.state.discovery import Kinds
from muster.controller.state.informers import Informers
from muster.controller.webhook import lookups
from muster.integrations.batch import job as batch
from muster.integrations.composed.compose import is_composed
from muster.integrations.integration import NewPod
from muster.integrations.interface import GenericJob
from muster.integrations.kubeflow import pods as kubeflow_pods
from muster.integrations.kubeflow.mpi import LAUNCHER, MPIJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.suspended import parts
from muster.integrations.suspended.job import SuspendedJob
from muster.integrations.volcano.pod_group import PodGroup
from muster.kube.client import Client
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import resource_of
from muster.migration.plan import adoption, composed, volcano_pods
from muster.migration.plan.adoption import ClusterSnapshot, Write

READ_WITHIN = 300.0
MOST_ROUNDS = 3


async def adopt(client: Client, kinds: Kinds, unmanaged: Kinds) -> None:
    carry_out, informers = partial(_carry_out, client), await _read(client, unmanaged)
    pods = await _kueues_pods(client, informers) if Workload in kinds else []
    await for_each_parallel(list(_adoptions(informers, kinds, pods)), carry_out)
    if PodGroup in kinds:  # only now does the cluster show which pods belong to no job
        await _adopt_volcanos_pods(client, unmanaged)


async def _adopt_volcanos_pods(client: Client, unmanaged: Kinds) -> None:
    """After a first take-over a controller runs, and may be the first to create a Workload."""

    async def carry_out(writes: Iterable[Write]) -> None:
        try:
            await _carry_out(client, writes)
        except Conflict as error:
            conflicts.append(error)

    for _ in range(MOST_ROUNDS):
        conflicts: list[Conflict] = []
        await for_each_parallel(list(_volcanos_pods(await _read(client, unmanaged))), carry_out)
        if not conflicts:
            return
    raise conflicts[0]


async def _read(client: Client, unmanaged: Kinds) -> Informers:
    absent = await discovery.unmanaged_kinds(client, discovery.EXTERNAL | discovery.SHARED)
    informers = Informers(Settings(), unmanaged=unmanaged | absent)
    try:
        async with asyncio.timeout(READ_WITHIN):
            await informers.load(client)
    except TimeoutError:
        raise KubeError("the cluster could not be read; run the same command again") from None
    return informers


def _snapshot(informers: Informers) -> ClusterSnapshot:
    nodes = {node.metadata.name: node.metadata.labels for node in informers.nodes.values()}
    return ClusterSnapshot(
        informers.read_queue_config(), informers.read_pod_defaults(), nodes, time.time()
    )


def _volcanos_pods(informers: Informers) -> Iterator[Iterable[Write]]:
    def has_a_stored_job(pod: Pod) -> bool:
        job = informers.job(pod.job_uid or "")
        return bool(job and job.is_stored() and job.queue_name())

    pods = (pod for pod in informers.pods.values() if not has_a_stored_job(pod))
    workloads, groups = informers.workloads.values(), informers.of(PodGroup).values()
    return volcano_pods.adoptions(pods, workloads, groups, _snapshot(informers))


async def _kueues_pods(client: Client, informers: Informers) -> list[NewPod]:
    """Each with what is above it, as the pod webhook would see it."""
    found = []

    async def read(pod: Pod) -> None:
        if kueue.SUSPENDING_PARENT in pod.metadata.annotations:
            found.append(await lookups.lineage_of(client, pod, pod.metadata.namespace))
        else:
            found.append(NewPod(pod))

    await for_each_parallel(filter(is_composed, list(informers.pods.values())), read)
    return found


def _adoptions(
    informers: Informers, kinds: Kinds, kueues_pods: Iterable[NewPod]
) -> Iterator[Iterable[Write]]:
    """One sequence of writes for each job. Those of one job must be made in order."""
    snapshot = _snapshot(informers)
    workloads = [
        workload
        for workload in informers.workloads.values()
        if not true_condition(workload.status.conditions, "Finished")
    ]
    unfinished = {workload.job_uid: workload for workload in workloads}

    def find_parent(kind: type[Object], namespace: str, name: str) -> Object | None:
        return informers.of(kind).get(namespace, name)

    if Workload in kinds:
        yield from map(adoption.keep_place, workloads)
        yield from composed.adopt_pods(kueues_pods, workloads, find_parent, snapshot)
    of_workload = informers.pods.index(
        lambda pod: (pod.metadata.namespace, pod.metadata.annotations.get(kueue.WORKLOAD))
    )
    launchers = informers.pods.index(_mpi_job_launched_by)
    jobs = (job for informer in informers.jobs for job in informer.values())
    for job in (job for job in jobs if not job.metadata.deleting):
        meta, workload = job.metadata, unfinished.get(job.metadata.uid)
        if isinstance(job, batch.Job | SuspendedJob) and workload and Workload in kinds:
            own = of_workload[meta.namespace, workload.metadata.name]
            yield adoption.adopt_suspended_job(job, workload, snapshot, own)
        elif Workload in kinds and (whole := _whole_of(job)) in unfinished:
            yield adoption.adopt_part(job, whole, informers.pods_by_job[meta.uid])
        elif isinstance(job, ManagedJob) and type(job) in kinds:
            pods, launcher = list(informers.pods_by_job[meta.uid]), None
            if isinstance(job, MPIJob):
                # By their labels, since a take-over that was interrupted leaves them with no owner.
                pods += (p for p in launchers[meta.namespace, meta.name] if p.job_uid != meta.uid)
                launcher = _launcher_of(informers, job)
            yield adoption.adopt_managed_job(job, workload, pods, launcher, snapshot)


def _whole_of(job: GenericJob) -> str:
    """The UID of the job that it is a part of, if any."""
    owner = job.metadata.controller
    return owner.uid if owner and job.is_stored() and parts.has_whole(job.metadata) else ""


def _mpi_job_launched_by(pod: Pod) -> tuple[str, str | None] | None:
    """The namespace and name of the MPIJob, if the pod is a launcher."""
    labels = pod.metadata.labels
    is_launcher = labels.get(kubeflow_pods.JOB_ROLE) == LAUNCHER
    return (pod.metadata.namespace, labels.get(kubeflow_pods.JOB_NAME)) if is_launcher else None


def _launcher_of(informers: Informers, job: MPIJob) -> batch.Job | None:
    """The batch Job through which the MPI operator ran the launcher."""
    meta = job.metadata
    found = informers.of(batch.Job).get(meta.namespace, f"{meta.name}-{LAUNCHER}")
    owner = found and found.metadata.controller
    return found if owner and owner.uid == meta.uid else None


async def _carry_out(client: Client, writes: Iterable[Write]) -> None:
    for verb, target, body, part in writes:
        resource, key = resource_of(type(target)), key_of(target)
        with contextlib.suppress(NotFound):  # its user has just deleted it
            if verb == "create":
                await client.create(resource, key.namespace, body)
            elif verb == "patch":
                await client.patch(resource, key, body, part)
            elif verb == "orphan":
                await client.delete(resource, key, uid=target.metadata.uid, cascade="Orphan")
            else:
                await client.delete(resource, key, uid=target.metadata.uid, cascade="Background")
