"""The bridge's reads and writes in Kubernetes: its Jobs, and their pods, Secret and Services."""

import asyncio
import contextlib
from collections.abc import Callable, Collection

from muster import keys
from muster.api.k8s.crd import MANAGED_BY, is_managed_by_muster
from muster.api.k8s.meta import Json, Meta, Object
from muster.api.k8s.patch import Patch, conditional, with_finalizer
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.core.model.queues import QueueConfig
from muster.integrations.batch import job as batch
from muster.integrations.clearml import job as clearml
from muster.integrations.clearml.next_action import CloseJob
from muster.integrations.clearml.task_run import TaskRun, is_genuine, read_run
from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.informer import Informer, key_of, version_of
from muster.kube.resource import PODS, SECRETS, SERVICES, Key


def _origin(job: batch.Job) -> str | None:
    if keys.CLEARML_TASK in job.metadata.labels and is_genuine(job):
        return "genuine"
    return "altered" if keys.CLEARML_FINALIZER in job.metadata.finalizers else None


class ClusterClient:
    def __init__(
        self,
        client: Client,
        jobs: Informer[batch.Job],
        pods_of: Callable[[str], Collection[Pod]],
        workload_of: Callable[[str], Workload | None],
        queue_config: Callable[[], QueueConfig] = QueueConfig,
    ) -> None:
        self.queue_config = queue_config
        self._client = client
        self._jobs = jobs
        self._pods_of = pods_of
        self._workload_of = workload_of
        self._by_origin = jobs.index(_origin)
        self._changed = asyncio.Event()
        jobs.listen(self._on_job)

    def jobs(self) -> list[batch.Job]:
        return list(self._by_origin["genuine"])

    def altered_jobs(self) -> list[batch.Job]:
        """Jobs that have the bridge's finalizer, but are copies or have been edited."""
        return list(self._by_origin["altered"])

    async def until_any_job(self) -> None:
        while not (self._by_origin["genuine"] or self._by_origin["altered"]):
            self._changed.clear()
            await self._changed.wait()

    def is_current(self, job: batch.Job) -> bool:
        known = self._jobs.get(*key_of(job))
        return known is not None and version_of(known) == version_of(job)

    def run_of(self, job: batch.Job) -> TaskRun:
        uid = job.metadata.uid
        return read_run(job, self._pods_of(uid), self._workload_of(uid))

    def pods_of(self, job: batch.Job) -> list[Pod]:
        return list(self._pods_of(job.metadata.uid))

    async def create(self, namespace: str, job: Json) -> None:
        self._jobs.upsert(await self._client.create(self._jobs.resource, namespace, job))

    async def dry_run(self, namespace: str, job: Json) -> None:
        query = {"dryRun": "All", "fieldValidation": "Strict"}
        await self._client.create(self._jobs.resource, namespace, job, query)

    async def store_secret(self, namespace: str, contents: dict[str, str]) -> None:
        body = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": clearml.SECRET, "labels": MANAGED_BY},
            # In base64. A key that was applied as `stringData` would stay once it is left out.
            "data": {name: text.encode() for name, text in contents.items()},
        }
        await self._client.apply(SECRETS, Key(namespace, clearml.SECRET), body)

    async def delete_secret(self, namespace: str, name: str) -> None:
        """A Secret of this name that muster did not create is left alone."""
        with contextlib.suppress(NotFound):
            meta = (await self._client.get(SECRETS, Key(namespace, name), Object)).metadata
            if is_managed_by_muster(meta.labels):
                await self._client.delete(SECRETS, Key(namespace, name), uid=meta.uid)

    async def ensure_service(self, job: batch.Job, body: Json) -> None:
        """It is read first, because a second create is refused for its port, not for its name."""
        if await self._service_of(job) is None:
            await self._client.create(SERVICES, job.metadata.namespace, body)

    async def delete_service(self, job: batch.Job) -> None:
        if service := await self._service_of(job):
            with contextlib.suppress(NotFound):
                await self._client.delete(SERVICES, key_of(job), uid=service.uid)

    async def _service_of(self, job: batch.Job) -> Meta | None:
        try:
            meta = (await self._client.get(SERVICES, key_of(job), Object)).metadata
        except NotFound:
            return None
        return meta if meta.controller and meta.controller.uid == job.metadata.uid else None

    async def set_finalizer(self, job: batch.Job, *, present: bool) -> None:
        await self._patch(job, with_finalizer(job, keys.CLEARML_FINALIZER, present=present))
        self._tombstone_if_gone(job)

    async def forget_disruption(self, job: batch.Job) -> None:
        annotations = {keys.CLEARML_DISRUPTED: None}
        await self._patch(job, conditional(job, {"metadata": {"annotations": annotations}}))

    async def halt(self, job: batch.Job) -> None:
        await self._patch(job, job.halt())

    async def allow_restart(self, job: batch.Job) -> None:
        annotations = {keys.ONCE: batch.UNSPENT}
        await self._patch(job, conditional(job, {"metadata": {"annotations": annotations}}))

    async def close(self, job: batch.Job, close: CloseJob, now: float) -> None:
        """After this one write the Job cannot run, and the task may get another Job."""
        annotations = {
            keys.VERDICT: batch.SUCCEEDED if close.succeeded else batch.FAILED,
            keys.VERDICT_TEXT: close.text[:1000],
            keys.CLEARML_CLOSED_AT: f"{now if close.keep else 0:.0f}",
            keys.CLEARML_DISRUPTED: "true" if close.disrupted else None,
        }
        release = with_finalizer(job, keys.CLEARML_FINALIZER, present=False).body["metadata"]
        await self._patch(job, Patch({"metadata": release | {"annotations": annotations}}))
        self._tombstone_if_gone(job)

    async def delete(self, job: batch.Job) -> None:
        with contextlib.suppress(NotFound):
            await self._client.delete(self._jobs.resource, key_of(job), uid=job.metadata.uid)

    async def delete_pod(self, pod: Pod) -> None:
        with contextlib.suppress(NotFound):
            await self._client.delete(PODS, key_of(pod), uid=pod.metadata.uid)

    def _on_job(self, old: batch.Job | None, new: batch.Job | None) -> None:
        if new and _origin(new):
            self._changed.set()

    def _tombstone_if_gone(self, job: batch.Job) -> None:
        if job.metadata.deleting and job.metadata.finalizers == (keys.CLEARML_FINALIZER,):
            self._jobs.tombstone(key_of(job), job.metadata.uid)

    async def _patch(self, job: batch.Job, patch: Patch) -> None:
        self._jobs.upsert(await self._client.patch(self._jobs.resource, key_of(job), patch.body))
