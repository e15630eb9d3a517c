"""The jobs that the cluster has now, each with its Workload and its pods."""

import contextlib
from collections import defaultdict
from typing import NamedTuple

from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.cli.composed import compose
from muster.cli.objects import jobs_of, objects, pods_of, workloads_of
from muster.cli.tasks import background
from muster.cli.terminal import warn
from muster.controller.runtime import heartbeat
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import Routes, routes_of
from muster.integrations.registry import JOB_KINDS
from muster.kube.client import Client
from muster.kube.errors import Forbidden


class LiveJob(NamedTuple):
    job: GenericJob
    workload: Workload | None
    pods: list[Pod]


async def live_jobs(client: Client, namespace: str) -> list[LiveJob]:
    """Those that are in a queue. An empty `namespace` means all of them."""
    async with background() as spawn:
        listing = spawn(objects(client, Workload, namespace, cached=True))
        # Jobs are listed before pods, so that a failed job's failed pod is in the list too.
        jobs = await jobs_of(client, JOB_KINDS, namespace, cached=True)
        listed = await objects(client, Pod, namespace, cached=True)
        workloads = {each.job_uid: each for each in await listing}
    composed, pods = await compose(client, namespace, listed, await listing), defaultdict(list)
    for pod in composed.pods:
        pods[pod.job_uid].append(pod)
    return [
        LiveJob(job, workloads.get(job.metadata.uid), pods[job.metadata.uid])
        for job in (*jobs, *composed.jobs)
        if job.metadata.uid in workloads or job.queue_name()
    ]


async def live_job(client: Client, job: GenericJob) -> LiveJob:
    if isinstance(job, ComposedJob):
        return LiveJob(job, job.workload, list(job.pods))
    namespace = job.metadata.namespace
    workload = next(iter(await objects(client, Workload, namespace, workloads_of(job))), None)
    return LiveJob(job, workload, await objects(client, Pod, namespace, pods_of(job)))


async def read_routes(client: Client, namespace: str) -> Routes:
    with contextlib.suppress(Forbidden):
        return routes_of(await objects(client, LocalQueue, namespace))
    return {}


async def warn_if_no_controller(client: Client) -> bool:
    """Returns whether it did."""
    if has_lapsed := await heartbeat.has_lapsed(client):
        warn("muster's controller is not running, so what follows may be out of date")
    return has_lapsed
