"""Watching one kind of object, in the widest scope that the user may list."""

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
    def __init__(self, kind: type[ObjectT], *, one_namespace: bool) -> None:
        self.informer = Informer(resource_of(kind), reader(kind))
        self.visibility: Visibility | None = None  # until the first list has come
        self._error = ""
        self._watch: Watch[ObjectT] | None = None
        self._kind = kind
        self._scopes = [] if kind.NAMESPACED and one_namespace else [Visibility.CLUSTER]
        if kind.NAMESPACED:
            self._scopes.append(Visibility.NAMESPACE)

    @property
    def error(self) -> str:
        """Why the informer may be out of date. Empty if it is current."""
        return self._error or (self._watch.error if self._watch else "")

    async def ping(self, client: Client, scope: Visibility) -> None:
        """The smallest list. The API server cannot answer it without hearing from etcd."""
        path = self.informer.resource.path(_namespace(client, scope))
        await client.read(path, msgspec.Raw, {"limit": "1"})

    async def run(self, client: Client) -> None:
        following: asyncio.Task[NoReturn] | None = None
        followed, failures = None, 0
        async with asyncio.TaskGroup() as tasks:
            while True:
                try:
                    if (visibility := await self._probe(client)) is not followed:
                        if following:
                            following.cancel()
                        followed = None
                        watch = self._watch = await self._start_watch(client, visibility)
                        following = tasks.create_task(watch.follow()) if watch else None
                        self.visibility = followed = visibility
                    self._error, failures = "", 0
                except KubeError as error:
                    self._error, failures = str(error), failures + 1
                await asyncio.sleep(backoff(failures) if failures else RECHECK_EVERY)

    async def _probe(self, client: Client) -> Visibility:
        if await is_unmanaged(client, self._kind):
            return Visibility.UNMANAGED
        for scope in self._scopes:
            try:
                await self.ping(client, scope)
            except Forbidden:
                continue
            except NotFound:
                return Visibility.ABSENT
            return scope
        return Visibility.FORBIDDEN

    async def _start_watch(self, client: Client, visibility: Visibility) -> Watch[ObjectT] | None:
        if visibility.is_hidden:
            self.informer.begin_list()
            self.informer.replace([], self.informer.position)
            return None
        watch = Watch(client, self.informer, _namespace(client, visibility))
        await watch.relist(cached=self.visibility is None)
        return watch


def _namespace(client: Client, scope: Visibility) -> str:
    return client.access.namespace if scope is Visibility.NAMESPACE else ""
