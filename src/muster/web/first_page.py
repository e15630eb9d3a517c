"""The first page of a long list, before the rest is known.

Listing thousands of Workloads takes an API server seconds, and so does summarizing every job here.
The newest jobs need neither: they are known from the jobs alone, and their Workloads by name.
"""

import asyncio
import heapq

import msgspec

from muster.api.k8s.meta import Object, seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import LocalQueue
from muster.api.kueue.workload import Workload
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import routes_of
from muster.integrations.registry import JOB_KINDS
from muster.integrations.workload.prebuilt import final_name
from muster.kube.errors import KubeError
from muster.kube.resource import Key
from muster.view.search import PAGE_SIZE, Listing, Search
from muster.view.summaries import summarize, without_reason
from muster.web.cluster_cache import ClusterCache

MANY = 1000  # jobs; with fewer, the whole list is as quick
_NEEDED: tuple[type[Object], ...] = (*JOB_KINDS, Pod, LocalQueue)


async def first_page(cache: ClusterCache, search: Search) -> Listing | None:
    """With no counts by state. None if it cannot be had, or would come no sooner."""
    if search != Search() or not all(cache.watches[kind].visibility for kind in _NEEDED):
        return None
    jobs = [job for each in cache.jobs for job in each.values() if job.queue_name()]
    if len(jobs) < MANY:
        return None
    newest = heapq.nsmallest(PAGE_SIZE, jobs, key=_newest_first)
    workloads = await asyncio.gather(*(_workload(cache, job) for job in newest))
    pods: dict[str | None, list[Pod]] = {job.metadata.uid: [] for job in newest}
    for pod in cache[Pod].values():
        pods.get(pod.job_uid, []).append(pod)
    routes = routes_of(cache[LocalQueue].values())
    rows = [
        without_reason(summarize(job, workload, pods[job.metadata.uid], routes), "").row
        for job, workload in zip(newest, workloads, strict=True)
    ]
    return Listing(rows, 1, -(-len(jobs) // PAGE_SIZE), 1, len(jobs), None, len(jobs))


def _newest_first(job: GenericJob) -> tuple[float, str, str]:
    meta = job.metadata
    return -seconds(meta.creation_timestamp), meta.name, meta.uid


async def _workload(cache: ClusterCache, job: GenericJob) -> Workload | None:
    informer, key = cache[Workload], Key(job.metadata.namespace, final_name(job))
    try:
        return informer.get(*key) or informer.decode(
            bytes(await cache.client.get(informer.resource, key, msgspec.Raw))
        )
    except KubeError:  # it may have another name, as one that Kueue made has
        return None
