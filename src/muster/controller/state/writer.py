"""Writes whose outcome goes straight into the informers.

After any write, whether it succeeded, conflicted or lost its reply, the informer has the object as
it now is. So the next decision is made from the present state, and none is carried out twice.
"""

import asyncio
import contextlib
from collections.abc import Awaitable

import msgspec

from muster import keys
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.patch import Patch, with_finalizer
from muster.controller.state.informers import Informers
from muster.integrations.interface import GenericJob
from muster.kube.client import Client, Query
from muster.kube.errors import Conflict, KubeError, LostReply, NotFound
from muster.kube.informer import key_of
from muster.kube.resource import PODS, Key

LATEST_LANDING = 2.0  # seconds for which the server may go on with a write whose reply is lost


class Writer:
    def __init__(self, client: Client, informers: Informers) -> None:
        self._client = client
        self._informers = informers

    async def create(
        self, model: type[Object], key: Key, body: Json, query: Query | None = None
    ) -> None:
        resource = self._informers.of(model).resource
        write = self._client.create(resource, key.namespace, body, query)
        await self._track(model, key, _wait_if_lost(write))

    async def patch(self, target: Object, patch: Patch) -> None:
        """Raises if the patch changes nothing, since it would be chosen again at once, for ever."""
        await self._patch(target, patch)
        if self._informers.by_kind[type(target)].get(*key_of(target)) is target:
            raise KubeError(f"the patch {patch.body} changed nothing")

    async def _patch(self, target: Object, patch: Patch) -> None:
        resource, key = self._informers.by_kind[type(target)].resource, key_of(target)
        write = self._client.patch(resource, key, patch.body, patch.part)
        await self._track(type(target), key, write)

    async def dry_run(self, target: Object, patch: Patch) -> None:
        resource, key = self._informers.by_kind[type(target)].resource, key_of(target)
        try:
            await self._client.patch(resource, key, patch.body, patch.part, {"dryRun": "All"})
        except (Conflict, NotFound):
            await self.refresh(type(target), key)
            raise

    async def apply_status(self, target: Object, body: Json, manager: str) -> None:
        resource, key = self._informers.by_kind[type(target)].resource, key_of(target)
        write = self._client.apply(resource, key, body, "status", manager)
        await self._track(type(target), key, write)

    async def remove_finalizer(self, target: Object, finalizer: str) -> None:
        await self._patch(target, with_finalizer(target, finalizer, present=False))
        meta = target.metadata
        awaits_finalizers = meta.deleting and not meta.deletion_grace_period_seconds
        if awaits_finalizers and meta.finalizers == (finalizer,):  # so the patch has deleted it
            self._informers.by_kind[type(target)].tombstone(key_of(target), meta.uid)

    async def delete(self, target: Object, grace: int | None = None) -> None:
        informer, key = self._informers.by_kind[type(target)], key_of(target)
        write = self._client.delete(informer.resource, key, uid=target.metadata.uid, grace=grace)
        await self._track(type(target), key, write)

    async def delete_if_exists(self, target: Object, grace: int | None = None) -> None:
        """Delete it, unless it is gone already or another has taken its name."""
        with contextlib.suppress(NotFound, Conflict):
            await self.delete(target, grace)

    async def delete_pod_of(self, job: GenericJob | None, pod: Object) -> None:
        """The finalizer goes first, so that the deletion can never count as a failure."""
        if job and job.TRACKING_FINALIZER in pod.metadata.finalizers:
            await self.remove_finalizer(pod, job.TRACKING_FINALIZER)
        await self.delete_if_exists(pod)

    async def recount_pods(self, namespace: str, job_uid: str) -> None:
        """Learn of any pod of this job that the watch has not brought yet."""
        selector = {"labelSelector": f"{keys.JOB_UID}={job_uid}"}
        for pod in await self._client.list(PODS, msgspec.Raw, namespace, selector):
            self._informers.pods.upsert(bytes(pod))

    async def _track(self, model: type[Object], key: Key, write: Awaitable[bytes]) -> None:
        informer = self._informers.by_kind[model]
        before = informer.get(*key)
        try:
            reply = await write
        except (Conflict, LostReply, NotFound):
            await self.refresh(model, key)
            raise
        if before and msgspec.json.decode(reply, type=_Kind).kind == "Status":
            informer.tombstone(key, before.metadata.uid)
        else:
            informer.upsert(reply)

    async def refresh(self, model: type[Object], key: Key) -> None:
        informer = self._informers.by_kind[model]
        before = informer.get(*key)
        try:
            informer.upsert(bytes(await self._client.get(informer.resource, key, msgspec.Raw)))
        except NotFound as error:
            # A server that is still starting says "not found" of the whole resource, with no name.
            if before and error.name == key.name:
                informer.tombstone(key, before.metadata.uid)


async def _wait_if_lost(create: Awaitable[bytes]) -> bytes:
    """Wait until a lost create has landed, or a pod could appear after its quota was freed.

    Other writes need no wait, since they name the version or the UID that they apply to.
    """
    try:
        return await create
    except LostReply:
        await asyncio.sleep(LATEST_LANDING)
        raise


class _Kind(msgspec.Struct):
    kind: str = ""
