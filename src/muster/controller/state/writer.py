"""Writes whose outcome goes straight into the caches.

After any of them, whether it succeeded, clashed or lost its reply, the cache shows the object as it
is. So the next decision is made from the present, and none is acted on twice.
"""

import asyncio
import contextlib
from collections.abc import Awaitable

import msgspec

from muster import keys
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.patch import Patch, with_finalizer
from muster.controller.state.informers import Informers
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
        write = self._client.create(
            self._informers.by_kind[model].resource, key.namespace, body, query
        )
        await self._record(model, key, _waited_out(write))

    async def patch(self, target: Object, patch: Patch) -> None:
        """One that changes nothing would be chosen again at once, and for ever. So it fails."""
        await self._patch(target, patch)
        if self._informers.by_kind[type(target)].get(*key_of(target)) is target:
            raise KubeError(f"the patch {patch.body} changed nothing")

    async def _patch(self, target: Object, patch: Patch) -> None:
        resource, key = self._informers.by_kind[type(target)].resource, key_of(target)
        await self._record(
            type(target), key, self._client.patch(resource, key, patch.body, patch.part)
        )

    async def dry_run(self, target: Object, patch: Patch) -> None:
        resource, key = self._informers.by_kind[type(target)].resource, key_of(target)
        try:
            await self._client.patch(resource, key, patch.body, patch.part, {"dryRun": "All"})
        except (Conflict, NotFound):
            await self.refresh(type(target), key)
            raise

    async def apply_status(self, target: Object, body: Json, manager: str) -> None:
        resource, key = self._informers.by_kind[type(target)].resource, key_of(target)
        await self._record(
            type(target), key, self._client.apply(resource, key, body, "status", manager)
        )

    async def remove_finalizer(self, target: Object, finalizer: str) -> None:
        await self._patch(target, with_finalizer(target, finalizer, present=False))
        meta = target.metadata
        if (
            meta.deleting
            and not meta.deletion_grace_period_seconds
            and meta.finalizers == (finalizer,)
        ):
            self._informers.by_kind[type(target)].tombstone(key_of(target), meta.uid)

    async def delete(self, target: Object, grace: int | None = None) -> None:
        informer, key = self._informers.by_kind[type(target)], key_of(target)
        await self._record(
            type(target),
            key,
            self._client.delete(informer.resource, key, uid=target.metadata.uid, grace=grace),
        )

    async def delete_if_exists(self, target: Object, grace: int | None = None) -> None:
        """Delete it, unless it is gone already or another has taken its name."""
        with contextlib.suppress(NotFound, Conflict):
            await self.delete(target, grace)

    async def recount_pods(self, namespace: str, job_uid: str) -> None:
        """Learn of any pod of this job that the watch has not brought yet."""
        selector = {"labelSelector": f"{keys.JOB_UID}={job_uid}"}
        for pod in await self._client.list(PODS, msgspec.Raw, namespace, selector):
            self._informers.pods.upsert(bytes(pod))

    async def _record(self, model: type[Object], key: Key, write: Awaitable[bytes]) -> None:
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
            # A server that is still starting says "not found" of whole resources, and means less.
            if before and error.name == key.name:
                informer.tombstone(key, before.metadata.uid)


async def _waited_out(create: Awaitable[bytes]) -> bytes:
    """No version guards a create, so a pod could land after its quota has been returned."""
    try:
        return await create
    except LostReply:
        await asyncio.sleep(LATEST_LANDING)
        raise


class _Kind(msgspec.Struct):
    kind: str = ""
