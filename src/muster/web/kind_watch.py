"""One kind of object, followed as far as the user may see it."""

import asyncio
from typing import Generic, NoReturn

import msgspec

from muster.api.k8s.meta import ObjectT, reader
from muster.controller.state.discovery import is_unmanaged
from muster.kube.backoff import backoff
from muster.kube.client import Client
from muster.kube.errors import Forbidden, KubeError, NotFound
from muster.kube.informer import Informer
from muster.kube.resource import resource_of
from muster.kube.watch import Watch
from muster.view.visibility import Sight

LOOK_AGAIN_AFTER = 30.0  # seconds; permissions and CRDs come and go, and no watch tells of it


class Feed(Generic[ObjectT]):
    def __init__(self, kind: type[ObjectT], *, confined: bool) -> None:
        self.cache = Informer(resource_of(kind), reader(kind))
        self.sight: Sight | None = None  # until the first list has come
        self.trouble = ""
        self._kind = kind
        self._scopes = [Sight.WHOLE]
        if kind.NAMESPACED:
            self._scopes = [Sight.NAMESPACE] if confined else [Sight.WHOLE, Sight.NAMESPACE]

    async def run(self, client: Client) -> None:
        following: asyncio.Task[NoReturn] | None = None
        followed, failures = None, 0
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    if (sight := await self._look(client)) is not followed:
                        if following:
                            following.cancel()
                        followed = None
                        watch = await self._begin(client, sight)
                        following = tasks.create_task(watch.follow()) if watch else None
                        self.sight = followed = sight
                    self.trouble, failures = "", 0
                except KubeError as error:
                    self.trouble, failures = str(error), failures + 1
                await asyncio.sleep(backoff(failures) if failures else LOOK_AGAIN_AFTER)

    async def _look(self, client: Client) -> Sight:
        if await is_unmanaged(client, self._kind):
            return Sight.LEFT_ALONE
        for scope in self._scopes:
            path = self.cache.resource.path(_namespace(client, scope))
            try:
                await client.read(path, msgspec.Raw, {"limit": "1"})
            except Forbidden:
                continue
            except NotFound:
                return Sight.ABSENT
            return scope
        return Sight.FORBIDDEN

    async def _begin(self, client: Client, sight: Sight) -> Watch[ObjectT] | None:
        if sight.blind:
            self.cache.begin_list()
            self.cache.replace([], self.cache.position)
            return None
        watch = Watch(client, self.cache, _namespace(client, sight))
        await watch.relist()
        return watch


def _namespace(client: Client, scope: Sight) -> str:
    return client.access.namespace if scope is Sight.NAMESPACE else ""
