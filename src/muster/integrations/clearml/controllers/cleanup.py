"""Cleaning up tasks' Jobs, pods and Secrets. It goes on while ClearML is down or not configured."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Collection
from typing import NoReturn

from muster import keys
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml
from muster.integrations.clearml.controllers.cluster import ClusterClient
from muster.integrations.clearml.next_action import CloseJob
from muster.integrations.clearml.task_run import RunPhase, is_open, number_in, route_of
from muster.kube.errors import Conflict, Forbidden, KubeError, NotFound

log = logging.getLogger(__name__)

UNSERVED = "muster no longer serves its ClearML queue here; see ClearML for the task's status"


class Cleanup:
    def __init__(
        self,
        cluster: ClusterClient,
        keep_for: float,
        routes: Collection[tuple[str, str]] = (),
        secrets: Collection[str] = (),
    ) -> None:
        """`routes` are the queues that are served, with their namespaces. Each needs `secrets`."""
        self._cluster = cluster
        self._keep_for = keep_for
        self._routes = routes
        self._secrets = secrets
        self._deleted: set[tuple[str, str]] = set()  # Secrets, by namespace and name

    async def run(self, interval: float) -> NoReturn:
        while True:
            if not self._routes:
                await self._cluster.until_any_job()
            jobs = self._cluster.jobs()
            await self._delete_unused_secrets(
                jobs
            )  # first, while a Job still names their namespace
            for job in self._cluster.altered_jobs():
                await _log_errors(
                    job.metadata.name, self._cluster.set_finalizer(job, present=False)
                )
            for job in jobs:
                await _log_errors(job.metadata.name, self._clean_up(job))
            await asyncio.sleep(interval)

    async def _clean_up(self, job: batch.Job) -> None:
        """A cancelled Job's finalizer stops the garbage collector, so its pod is deleted here."""
        meta, closed, served = job.metadata, not is_open(job), route_of(job) in self._routes
        expired = time.time() >= number_in(job, keys.CLEARML_CLOSED_AT) + self._keep_for
        # A disrupted Job holds the count of disruptions until the task's next Job has it.
        needed = served and keys.CLEARML_DISRUPTED in meta.annotations
        if not (closed or served):
            await abandon(self._cluster, job)
        elif closed and keys.CLEARML_FINALIZER in meta.finalizers:
            await self._cluster.set_finalizer(job, present=False)
        elif closed and expired and not (meta.deleting or needed):
            await self._cluster.delete(job)
        # Kubernetes would replace the pod of a Job that it has not yet seen to be over.
        elif meta.deleting or (closed and job.ending()):
            for pod in self._cluster.pods_of(job):
                if not pod.metadata.deleting:
                    await self._cluster.delete_pod(pod)

    async def _delete_unused_secrets(self, jobs: Collection[batch.Job]) -> None:
        """A Secret is in use while a served queue or an open Job needs it."""
        served = {namespace for _, namespace in self._routes}
        namespaces, needed = set(served), {(n, name) for n in served for name in self._secrets}
        for job in jobs:
            namespaces.add(namespace := job.metadata.namespace)
            if is_open(job) and not job.metadata.deleting:
                needed.add((namespace, clearml.secret_of(job)))
        possible = {(n, name) for n in namespaces for name in clearml.SECRETS}
        for namespace, name in possible - needed - self._deleted:
            await _log_errors(name, self._delete_secret(namespace, name))

    async def _delete_secret(self, namespace: str, name: str) -> None:
        try:
            await self._cluster.delete_secret(namespace, name)
        except Forbidden as error:
            log.warning("delete the Secret %s/%s, which is of no use: %s", namespace, name, error)
        self._deleted.add((namespace, name))


async def abandon(cluster: ClusterClient, job: batch.Job) -> None:
    """Make the next write towards closing an open Job that the bridge no longer follows.

    ClearML is told nothing. A running agent reports by itself. Any other task is still in its
    ClearML queue, and must not start here, since whoever serves that queue now may start it too.
    """
    run = cluster.run_of(job)
    if keys.CLEARML_FINALIZER in job.metadata.finalizers:
        await cluster.set_finalizer(job, present=False)
    elif run.phase in (RunPhase.STOPPED, RunPhase.ENDED):
        await cluster.close(job, CloseJob(False, UNSERVED, keep=False), time.time())
    elif not (run.pod_running or run.halted):
        await cluster.halt(job)


async def _log_errors(name: str, work: Awaitable[None]) -> None:
    try:
        await work
    except (Conflict, NotFound):
        pass  # it has changed since it was read
    except KubeError as error:
        log.warning("cannot clean up %s: %s", name, error)
    except Exception:
        log.exception("cannot clean up %s", name)
