"""Cleaning up after tasks. It needs nothing of ClearML, so it goes on while that is down."""

import asyncio
import logging
import time
from typing import NoReturn

from muster.clearml.cluster import CLOSED_AT, Cluster, is_open
from muster.formats import batch
from muster.kube.errors import KubeError

log = logging.getLogger(__name__)


async def keep_tidy(cluster: Cluster, keep_for: float, interval: float) -> NoReturn:
    while True:
        for job in cluster.jobs():
            try:
                await _tidy(cluster, job, keep_for)
            except KubeError as error:
                log.warning("cannot clean up after Job %s: %s", job.metadata.name, error)
        await asyncio.sleep(interval)


async def _tidy(cluster: Cluster, job: batch.Job, keep_for: float) -> None:
    """A cancelled Job's finalizer keeps the garbage collector from its pod, so that goes here."""
    closed_at = job.metadata.annotations.get(CLOSED_AT, "")
    closed = closed_at.isdecimal() and not is_open(job)
    if closed and not job.metadata.deleting and time.time() >= int(closed_at) + keep_for:
        await cluster.delete(job)
    # Kubernetes would replace the pod of a Job that it has not yet seen to be over.
    elif job.metadata.deleting or (closed and job.ending()):
        for pod in cluster.pods_of(job):
            if not pod.metadata.deleting:
                await cluster.delete_pod(pod)
