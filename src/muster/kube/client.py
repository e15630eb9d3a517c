"""The API server's verbs.

Reads decode into the type that the caller names. Writes return the server's reply undecoded, ready
for `Cache.absorb`. A write is never repeated here once it may have been applied: the caller gets
`LostReply`, and reads the present to learn what happened.
"""

import copy
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping
from types import TracebackType
from typing import Generic, Literal, Self, TypeVar

import msgspec

from muster.kube.errors import Deposed, KubeError
from muster.kube.kubeconfig import Access
from muster.kube.resource import Json, Key, Resource
from muster.kube.transport import Request, Transport

PAGE_SIZE = 500
Query = Mapping[str, str]
_T = TypeVar("_T")


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = "0"
    next_page: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct, Generic[_T]):
    metadata: _ListMeta
    items: list[_T] | None = None


class Client:
    """Use as `async with Client(kubeconfig.find()) as client`."""

    def __init__(self, access: Access, *, timeout: float = 20.0) -> None:
        self.access = access
        self._timeout = timeout
        self._transport = Transport(access)
        self._time_to_write: Callable[[], float] = lambda: timeout

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        await self._transport.close()

    def fenced(self, seconds_left: Callable[[], float]) -> "Client":
        """A client whose every write must be over within `seconds_left()`, or is not sent."""
        fenced = copy.copy(self)
        fenced._time_to_write = lambda: min(self._timeout, seconds_left())
        return fenced

    async def read(self, path: str, into: type[_T], query: Query | None = None) -> _T:
        await self._transport.log_in()
        reply = await self._transport.exchange(Request("GET", path, query or {}), self._timeout)
        try:
            return msgspec.json.decode(reply, type=into)
        except msgspec.DecodeError as error:
            raise KubeError(f"{self.access.server.server}{path}: strange reply: {error}") from None

    async def get(self, resource: Resource, key: Key, into: type[_T]) -> _T:
        return await self.read(resource.path(*key), into)

    async def pages(
        self, resource: Resource, into: type[_T], namespace: str = "", query: Query | None = None
    ) -> AsyncIterator[Page[_T]]:
        """One consistent snapshot, no older than this call, a page at a time."""
        query = {"limit": str(PAGE_SIZE), **(query or {})}
        while True:
            page = await self.read(resource.path(namespace), Page[into], query)  # type: ignore[valid-type]
            yield page
            if not page.metadata.next_page:
                return
            query["continue"] = page.metadata.next_page

    async def list(
        self, resource: Resource, into: type[_T], namespace: str = "", query: Query | None = None
    ) -> list[_T]:
        pages = self.pages(resource, into, namespace, query)
        return [item async for page in pages for item in page.items or ()]

    def lines(
        self, path: str, query: Query, silence: float | None = None
    ) -> AsyncGenerator[bytes, None]:
        """A streamed reply, such as a watch or a log. Close it with `contextlib.aclosing`."""
        return self._transport.lines(Request("GET", path, query), silence)

    async def create(
        self, resource: Resource, namespace: str, body: object, query: Query | None = None
    ) -> bytes:
        return await self.write("POST", resource.path(namespace), body, query)

    async def replace(self, resource: Resource, key: Key, body: object, part: str = "") -> bytes:
        return await self.write("PUT", resource.path(*key, part), body)

    async def patch(self, resource: Resource, key: Key, body: object, part: str = "") -> bytes:
        """A JSON merge patch. A `metadata.resourceVersion` in it makes it conditional."""
        path = resource.path(*key, part)
        return await self.write("PATCH", path, body, content_type="application/merge-patch+json")

    async def apply(
        self, resource: Resource, key: Key, body: object, part: str = "", manager: str = "muster"
    ) -> bytes:
        """Server-side apply, taking over any field that another manager holds."""
        query = {"fieldManager": manager, "force": "true"}
        path = resource.path(*key, part)
        return await self.write("PATCH", path, body, query, "application/apply-patch+yaml")

    async def delete(
        self,
        resource: Resource,
        key: Key,
        *,
        uid: str | None = None,
        grace: int | None = None,
        cascade: Literal["Background", "Foreground", "Orphan"] = "Background",
    ) -> bytes:
        """With `uid`, a successor under the same name is left alone, and `Conflict` raised."""
        options: Json = {"propagationPolicy": cascade, "gracePeriodSeconds": grace}
        if uid:
            options["preconditions"] = {"uid": uid}
        return await self.write("DELETE", resource.path(*key), options)

    async def write(
        self,
        method: str,
        path: str,
        body: object,
        query: Query | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        await self._transport.log_in()
        timeout = self._time_to_write()
        if timeout <= 0:
            raise Deposed(f"not sending {method} {path}: the Lease has run out")
        # The server is told the deadline too, so that it does not apply what we have given up on.
        query = {**(query or {}), "timeout": f"{timeout:.3f}s"}
        request = Request(method, path, query, msgspec.json.encode(body), content_type)
        return await self._transport.exchange(request, timeout)
