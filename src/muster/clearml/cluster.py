"""The bridge's side of the cluster: its Jobs, their pods, and the Secret that they use."""

import contextlib
from collections.abc import Callable, Collection

from muster.clearml.connection import Connection
from muster.clearml.decide import Close
from muster.clearml.runs import Run, read_run
from muster.formats import batch, crd
from muster.formats.clearml import job as clearml
from muster.formats.kueue.workload import Workload
from muster.formats.objects import Json
from muster.formats.patches import Patch, conditional, with_finalizer
from muster.formats.pod import Pod
from muster.kube.cache import Cache, key_of
from muster.kube.client import Client
from muster.kube.errors import NotFound
from muster.kube.resource import PODS, SECRETS, Key

CLOSED_AT = "muster/clearml-closed-at"
DISRUPTED = "muster/clearml-disrupted"  # on a closed Job whose task gets another


def is_open(job: batch.Job) -> bool:
    return clearml.FINALIZER in job.metadata.finalizers


class Cluster:
    def __init__(
        self,
        client: Client,
        jobs: Cache[batch.Job],
        pods_of: Callable[[str], Collection[Pod]],
        workload_of: Callable[[str], Workload | None],
    ) -> None:
        self._client = client
        self._jobs = jobs
        self._pods_of = pods_of
        self._workload_of = workload_of
        self._ours = jobs.index(lambda job: clearml.TASK in job.metadata.labels or None)

    def jobs(self) -> list[batch.Job]:
        return list(self._ours[True])

    def run_of(self, job: batch.Job) -> Run:
        uid = job.metadata.uid
        return read_run(job, self._pods_of(uid), self._workload_of(uid))

    def pods_of(self, job: batch.Job) -> list[Pod]:
        return list(self._pods_of(job.metadata.uid))

    async def create(self, namespace: str, job: Json) -> None:
        self._jobs.absorb(await self._client.create(self._jobs.resource, namespace, job))

    async def try_out(self, namespace: str, job: Json) -> None:
        query = {"dryRun": "All", "fieldValidation": "Strict"}
        await self._client.create(self._jobs.resource, namespace, job, query)

    async def store_secret(self, namespace: str, name: str, connection: Connection) -> None:
        data = dict(zip(clearml.KEYS, (connection.access_key, connection.secret_key), strict=True))
        body = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "labels": crd.MANAGED_BY},
            "stringData": data | {clearml.CONFIG_KEY: connection.config},
        }
        await self._client.apply(SECRETS, Key(namespace, name), body)

    async def halt(self, job: batch.Job) -> None:
        await self._patch(job, job.halt())

    async def rearm(self, job: batch.Job) -> None:
        await self._patch(
            job, conditional(job, {"metadata": {"annotations": {batch.ONCE: batch.UNSPENT}}})
        )

    async def close(self, job: batch.Job, close: Close, now: float) -> None:
        """One write, after which the Job can neither run nor hold up the task's next."""
        notes = {
            batch.VERDICT: batch.SUCCEEDED if close.succeeded else batch.FAILED,
            batch.VERDICT_TEXT: close.text[:1000],
            CLOSED_AT: f"{now if close.keep else 0:.0f}",
            DISRUPTED: "true" if close.disrupted else None,
        }
        release = with_finalizer(job, clearml.FINALIZER, present=False).body["metadata"]
        await self._patch(job, Patch({"metadata": release | {"annotations": notes}}))
        if job.metadata.deleting and len(job.metadata.finalizers) == 1:
            self._jobs.bury(key_of(job), job.metadata.uid)

    async def delete(self, job: batch.Job) -> None:
        with contextlib.suppress(NotFound):
            await self._client.delete(self._jobs.resource, key_of(job), uid=job.metadata.uid)

    async def delete_pod(self, pod: Pod) -> None:
        with contextlib.suppress(NotFound):
            await self._client.delete(PODS, key_of(pod), uid=pod.metadata.uid)

    async def _patch(self, job: batch.Job, patch: Patch) -> None:
        self._jobs.absorb(await self._client.patch(self._jobs.resource, key_of(job), patch.body))
