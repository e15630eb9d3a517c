"""ConfigMaps to practise on, and ways to wait for what becomes of them."""

import asyncio
import contextlib

import msgspec

from muster.kube.informer import Envelope, Informer
from muster.kube.resource import CONFIG_MAPS, Key


class Data(msgspec.Struct):
    n: int = 0


class Map(Envelope):
    """It cannot be read unless its `n` is a number."""

    data: Data = msgspec.field(default_factory=Data)


read_map = msgspec.json.Decoder(Map, strict=False).decode


def manifest(name, n=0, **metadata):
    return {"metadata": {"name": name, **metadata}, "data": {"n": str(n)}}


class Maps:
    """The ConfigMaps of one namespace."""

    def __init__(self, client, namespace):
        self.client = client
        self.namespace = namespace

    def key(self, name):
        return Key(self.namespace, name)

    async def create(self, name, n=0, **metadata):
        return await self.client.create(CONFIG_MAPS, self.namespace, manifest(name, n, **metadata))

    async def set(self, name, n):
        return await self.client.patch(CONFIG_MAPS, self.key(name), manifest(name, n))

    async def delete(self, name):
        return await self.client.delete(CONFIG_MAPS, self.key(name))

    async def contents(self):
        listed = await self.client.list(CONFIG_MAPS, msgspec.Raw, self.namespace)
        return contents(read_map(item) for item in listed)


def contents(maps):
    return {stored.metadata.name: stored.data.n for stored in maps}


class Recording(Informer):
    """An informer of ConfigMaps that keeps every change as (name, old n, new n)."""

    def __init__(self, read=read_map):
        super().__init__(CONFIG_MAPS, read)
        self.changes = []
        self.listen(self._record)

    def contents(self):
        return contents(self.values())

    def _record(self, old, new):
        self.changes.append(((old or new).metadata.name, old and old.data.n, new and new.data.n))


@contextlib.asynccontextmanager
async def running(coroutine):
    """Run it in the background. If it has failed, so does the test."""
    task = asyncio.create_task(coroutine)
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task
