"""Creating and deleting a job's dependents: the Services, Secrets and such that its pods need."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from functools import partial

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from muster import keys
from muster.api.k8s.meta import Meta, Object
from muster.integrations.managed.job import Dependent, ManagedJob
from muster.integrations.managed.pods import owner_reference
from muster.kube.client import Client
from muster.kube.errors import Conflict, Forbidden, Invalid, NotFound
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import Key, Resource


class NameConflict(Exception):
    """Somebody else's object has a name that the job needs."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"{kind} {name} is in the way; delete it, or give the job another name")


def is_leftover(meta: Meta, job: Object) -> bool:
    """Whether it belongs to an earlier job of the same name, and awaits the garbage collector."""
    owner = meta.controller
    if owner is None or owner.uid == job.metadata.uid:
        return False
    is_same_kind = owner.api_version in job.api_versions() and owner.kind == job.KIND
    return is_same_kind and owner.name == job.metadata.name


class Dependents:
    """These kinds have no informers, since muster is not allowed to list Secrets."""

    def __init__(self, client: Client, emit: Callable[[ManagedJob, str, str], None]) -> None:
        self._client = client
        self._emit = emit

    async def ensure(self, job: ManagedJob, running: Sequence[int]) -> None:
        dependents = await asyncio.to_thread(job.dependents, _ssh_keys) + job.discovery(running)
        await for_each_parallel(dependents, partial(self._ensure_or_skip, job))

    async def update(self, job: ManagedJob, dependent: Dependent) -> None:
        """For a dependent that is known to have existed, and so needs no attempt to create it."""
        resource, key = _address(job, dependent)
        with contextlib.suppress(NotFound):
            meta = (await self._client.get(resource, key, Object)).metadata
            if meta.controller and meta.controller.uid == job.metadata.uid:
                patch = dependent.body | {"metadata": {"uid": meta.uid}}
                await self._client.patch(resource, key, patch)
                return
        await self._ensure(job, dependent)

    async def remove(self, job: ManagedJob) -> None:
        dependents = job.dependents(lambda: ("", ""))  # only their names are needed, so no keys
        dependents += job.discovery(())
        removed = (each for each in dependents if not each.outlasts)
        await for_each_parallel(removed, partial(self._remove, job))

    async def _remove(self, job: ManagedJob, dependent: Dependent) -> None:
        resource, key = _address(job, dependent)
        with contextlib.suppress(NotFound, Conflict):
            meta = (await self._client.get(resource, key, Object)).metadata
            if meta.controller and meta.controller.uid == job.metadata.uid:
                await self._client.delete(resource, key, uid=meta.uid)

    async def _ensure_or_skip(self, job: ManagedJob, dependent: Dependent) -> None:
        try:
            await (self._remove if dependent.unwanted else self._ensure)(job, dependent)
        except (Forbidden, Invalid, NameConflict) as refusal:
            if not dependent.optional:
                raise
            text = f"it runs without its {dependent.body['kind']}: {refusal}"
            self._emit(job, "FixtureRefused", text)

    async def _ensure(self, job: ManagedJob, dependent: Dependent) -> None:
        resource, key = _address(job, dependent)
        owners = [owner_reference(job)] if dependent.owned else []
        metadata = dependent.body["metadata"] | {"ownerReferences": owners}
        if dependent.generation:
            metadata["annotations"] = {keys.EDITION: str(dependent.generation)}
        body = dependent.body | {"metadata": metadata}
        try:
            await self._client.create(resource, key.namespace, body)
        except (Conflict, Forbidden) as refusal:
            # A full ResourceQuota refuses a create even of the very object that fills it.
            try:
                meta = (await self._client.get(resource, key, Object)).metadata
            except NotFound:
                raise refusal from None
            ours = meta.controller and meta.controller.uid == job.metadata.uid
            outdated = meta.annotations.get(keys.EDITION, "0") != str(dependent.generation)
            if is_leftover(meta, job) or (ours and outdated):
                with contextlib.suppress(NotFound):
                    await self._client.delete(resource, key, uid=meta.uid)
                await self._client.create(resource, key.namespace, body)
            elif dependent.may_exist and meta.controller is None:
                return
            elif not ours:
                raise NameConflict(dependent.body["kind"], key.name) from None
            elif not dependent.once:
                patch = body | {"metadata": metadata | {"uid": meta.uid}}
                await self._client.patch(resource, key, patch)


def _address(job: ManagedJob, dependent: Dependent) -> tuple[Resource, Key]:
    key = Key(job.metadata.namespace, dependent.body["metadata"]["name"])
    return Resource(dependent.body["apiVersion"], dependent.plural), key


def _ssh_keys() -> tuple[str, str]:
    key = rsa.generate_private_key(65537, 2048)
    private = key.private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    public = key.public_key().public_bytes(
        serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH
    )
    return private.decode(), f"{public.decode()}\n"
