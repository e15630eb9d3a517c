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
from muster.view.visibility import Visibility

RECHECK_EVERY = 30.0  # seconds; permissions and CRDs come and go, and no watch tells of it


class KindWatch(Generic[ObjectT]):
    def __init__(self, kind: type[ObjectT], *, confined: bool) -> None:
        self.informer = Informer(resource_of(kind), reader(kind))
        self.visibility: Visibility | None = None  # until the first list has come
        self.error = ""
        self._kind = kind
        self._scopes = [Visibility.CLUSTER]
        if kind.NAMESPACED:
            self._scopes = (
                [Visibility.NAMESPACE] if confined else [Visibility.CLUSTER, Visibility.NAMESPACE]
            )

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
                        self.visibility = followed = sight
                    self.error, failures = "", 0
                except KubeError as error:
                    self.error, failures = str(error), failures + 1
                await asyncio.sleep(backoff(failures) if failures else RECHECK_EVERY)

    async def _look(self, client: Client) -> Visibility:
        if await is_unmanaged(client, self._kind):
            return Visibility.UNMANAGED
        for scope in self._scopes:
            path = self.informer.resource.path(_namespace(client, scope))
            try:
                await client.read(path, msgspec.Raw, {"limit": "1"})
            except Forbidden:
                continue
            except NotFound:
                return Visibility.ABSENT
            return scope
        return Visibility.FORBIDDEN

    async def _begin(self, client: Client, sight: Visibility) -> Watch[ObjectT] | None:
        if sight.is_hidden:
            self.informer.begin_list()
            self.informer.replace([], self.informer.position)
            return None
        watch = Watch(client, self.informer, _namespace(client, sight))
        await watch.relist()
        return watch


def _namespace(client: Client, scope: Visibility) -> str:
    return client.access.namespace if scope is Visibility.NAMESPACE else ""
