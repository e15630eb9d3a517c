"""Making and removing the Services, Secrets and the like that a job's pods need."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import msgspec
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from muster.formats.made import Fixture, MadeJob
from muster.formats.members import owner_reference
from muster.formats.objects import Meta, Object
from muster.kube.client import Client
from muster.kube.errors import Conflict, NotFound
from muster.kube.resource import Key, Resource

AT_ONCE = 32
_T = TypeVar("_T")


class InTheWay(Exception):
    """Somebody else's object has a name that the job needs."""

    def __init__(self, kind: str, name: str) -> None:
        super().__init__(f"{kind} {name} is in the way; delete it, or give the job another name")


class _Existing(msgspec.Struct):
    metadata: Meta


async def each(items: Iterable[_T], write: Callable[[_T], Awaitable[None]]) -> None:
    """Several at once. After a failure no more are begun, and those under way are seen through."""
    pending, failures = iter(items), list[Exception]()

    async def work() -> None:
        for item in pending:
            try:
                await write(item)
            except Exception as error:
                failures.append(error)
            if failures:
                return

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))
    if failures:
        raise failures[0]


def is_leftover(meta: Meta, job: Object) -> bool:
    """It belongs to an earlier job of the same name, and is the garbage collector's to remove."""
    owner = meta.controller
    namesake = owner and (owner.api_version, owner.kind, owner.name) == (
        job.API_VERSION,
        job.KIND,
        job.metadata.name,
    )
    return bool(owner and namesake and owner.uid != job.metadata.uid)


class Fixtures:
    """None of these is watched: Secrets in particular are not ours to read."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def furnish(self, job: MadeJob) -> None:
        fixtures = job.fixtures(lambda: ("", ""))
        if any(fixture.once for fixture in fixtures):
            keys = await asyncio.to_thread(_ssh_keys)
            fixtures = job.fixtures(lambda: keys)
        await each(fixtures, lambda fixture: self._ensure(job, fixture))

    async def remove(self, job: MadeJob) -> None:
        async def remove(fixture: Fixture) -> None:
            resource, key = _address(job, fixture)
            with contextlib.suppress(NotFound, Conflict):
                meta = (await self._client.get(resource, key, _Existing)).metadata
                if meta.controller and meta.controller.uid == job.metadata.uid:
                    await self._client.delete(resource, key, uid=meta.uid)

        await each((f for f in job.fixtures(lambda: ("", "")) if not f.outlasts), remove)

    async def _ensure(self, job: MadeJob, fixture: Fixture) -> None:
        resource, key = _address(job, fixture)
        metadata = fixture.body["metadata"] | {"ownerReferences": [owner_reference(job)]}
        body = fixture.body | {"metadata": metadata}
        try:
            await self._client.create(resource, key.namespace, body)
        except Conflict:
            meta = (await self._client.get(resource, key, _Existing)).metadata
            if is_leftover(meta, job):
                with contextlib.suppress(NotFound):
                    await self._client.delete(resource, key, uid=meta.uid)
                await self._client.create(resource, key.namespace, body)
            elif not meta.controller or meta.controller.uid != job.metadata.uid:
                raise InTheWay(fixture.body["kind"], key.name) from None
            elif not fixture.once:
                await self._client.patch(
                    resource, key, body | {"metadata": metadata | {"uid": meta.uid}}
                )


def _address(job: MadeJob, fixture: Fixture) -> tuple[Resource, Key]:
    key = Key(job.metadata.namespace, fixture.body["metadata"]["name"])
    return Resource(fixture.body["apiVersion"], fixture.plural), key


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
