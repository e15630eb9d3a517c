"""The API server's verbs.

Reads decode into the type that the caller names. Writes return the server's reply undecoded, ready
for `Informer.upsert`. A write is never repeated here once it may have been applied: the caller gets
`LostReply`, and reads the present to learn what happened.

Values that are nested too deeply, and bytes that are not UTF-8, are removed from replies here.
"""

import copy
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from functools import partial
from types import TracebackType
from typing import Generic, Literal, Self, TypeVar

import aiohttp
import msgspec

from muster import nesting
from muster.kube.errors import Invalid, KubeError
from muster.kube.fairqueue import FairSemaphore
from muster.kube.kubeconfig import Access
from muster.kube.resource import Json, Key, Resource, namespace_in
from muster.kube.transport import Request, Transport

PAGE_SIZE = 500
# API Priority and Fairness limits our concurrent requests, and a write counts for as long as a
# webhook delays it. The server does not share that limit fairly among namespaces, so we do.
WRITES_AT_ONCE = 64
FIELD_MANAGER = "muster"
ONLY_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"  # for `accept`
Query = Mapping[str, str]
_T = TypeVar("_T")


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = "0"
    next_page: str = msgspec.field(default="", name="continue")
    remaining_item_count: int = 0


class Page(msgspec.Struct, Generic[_T]):
    metadata: _ListMeta
    items: list[_T] | None = None


class Client:
    """Use as `async with Client(kubeconfig.find()) as client`."""

    def __init__(self, access: Access, *, timeout: float = 20.0) -> None:
        self.access = access
        self._timeout = timeout
        self._transport = Transport(access)
        self._writers = FairSemaphore(WRITES_AT_ONCE)
        self._seconds_left: Callable[[], float] = lambda: math.inf

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        await self._transport.close()

    def fenced(self, seconds_left: Callable[[], float]) -> "Client":
        """A copy of this client whose writes must end within `seconds_left()`.

        At zero, a write raises `NotLeader` and is not sent.
        """
        fenced = copy.copy(self)
        fenced._seconds_left = lambda: min(self._seconds_left(), seconds_left())
        return fenced

    def may_write(self) -> bool:
        """Whether its fence is still open. Any thread may ask."""
        return self._seconds_left() > 0

    async def read(
        self,
        path: str,
        into: type[_T],
        query: Query | None = None,
        *,
        intact: bool = False,
        accept: str = "*/*",
    ) -> _T:
        """`intact` skips cleaning the reply, for objects that go to an `Informer`."""
        request = Request("GET", path, query or {}, accept=accept)
        reply = await self._transport.exchange(request, self._timeout)
        try:
            decode: Callable[[bytes], _T] = partial(msgspec.json.decode, type=into)
            return nesting.decode(decode, reply) if intact else decode(_decodable(reply))
        except msgspec.DecodeError as error:
            raise KubeError(f"{self.access.server.server}{path}: strange reply: {error}") from None

    async def get(self, resource: Resource, key: Key, into: type[_T]) -> _T:
        return await self.read(_path(resource, key), into)

    async def server_time(self) -> float:
        """The API server's time, to the second. This machine's clock may be far from it."""
        return await self._transport.date(Request("GET", "/version"), self._timeout)

    async def pages(
        self,
        resource: Resource,
        into: type[_T],
        namespace: str = "",
        query: Query | None = None,
        *,
        intact: bool = False,
        accept: str = "*/*",
    ) -> AsyncIterator[Page[_T]]:
        """One consistent snapshot, by default no older than this call, a page at a time."""
        path, query = resource.path(namespace), {"limit": str(PAGE_SIZE), **(query or {})}
        while True:
            page = await self.read(path, Page[into], query, intact=intact, accept=accept)  # type: ignore[valid-type]
            yield page
            if not page.metadata.next_page:
                return
            # The continue token includes the version, and the server rejects a second one.
            query = {k: v for k, v in query.items() if not k.startswith("resourceVersion")}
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

    def chunks(
        self, path: str, query: Query, on_open: Callable[[], None] = lambda: None
    ) -> AsyncGenerator[bytes, None]:
        """Like `lines`, but half a line, such as a progress bar, is not held back."""
        return self._transport.chunks(Request("GET", path, query, on_open=on_open), None)

    async def websocket(
        self, path: str, query: Sequence[tuple[str, str]], protocol: str
    ) -> aiohttp.ClientWebSocketResponse:
        """Use as `async with await client.websocket(...) as socket`."""
        return await self._transport.websocket(path, query, protocol, self._timeout)

    async def create(
        self, resource: Resource, namespace: str, body: object, query: Query | None = None
    ) -> bytes:
        return await self.write("POST", resource.path(namespace), body, query)

    async def replace(self, resource: Resource, key: Key, body: object) -> bytes:
        return await self.write("PUT", _path(resource, key), body)

    async def patch(
        self, resource: Resource, key: Key, body: object, part: str = "", query: Query | None = None
    ) -> bytes:
        """A JSON merge patch. A `metadata.resourceVersion` in it makes it conditional."""
        path = _path(resource, key, part)
        return await self.write("PATCH", path, body, query, "application/merge-patch+json")

    async def apply(
        self,
        resource: Resource,
        key: Key,
        body: object,
        part: str = "",
        manager: str = FIELD_MANAGER,
    ) -> bytes:
        """Server-side apply, taking over any field that another manager holds."""
        query = {"fieldManager": manager, "force": "true"}
        path = _path(resource, key, part)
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
        """With `uid`, a newer object of the same name is kept, and `Conflict` is raised."""
        options: Json = {"propagationPolicy": cascade, "gracePeriodSeconds": grace}
        if uid:
            options["preconditions"] = {"uid": uid}
        return await self.write("DELETE", _path(resource, key), options)

    async def write(
        self,
        method: str,
        path: str,
        body: object,
        query: Query | None = None,
        content_type: str = "application/json",
    ) -> bytes:
        data = msgspec.json.encode(body)
        # By default the server parses each body twice, for warnings in a header that nobody reads.
        query = {"fieldValidation": "Ignore", "fieldManager": FIELD_MANAGER, **(query or {})}
        request = Request(method, path, query, data, content_type, self._seconds_left)
        async with self._writers.hold(namespace_in(path)):
            return _decodable(await self._transport.exchange(request, self._timeout))


def _decodable(reply: bytes) -> bytes:
    """In `managedFields` the API server stores any bytes, and gives them back as they came."""
    return nesting.truncate(reply if reply.isascii() else reply.decode(errors="replace").encode())


def _path(resource: Resource, key: Key, part: str = "") -> str:
    """Rejects "", "." and "..", which in a URL mean the whole collection or its namespace."""
    if key.name in ("", ".", "..") or key.namespace in (".", ".."):
        raise Invalid(400, "BadRequest", f"{str(key)!r} cannot be the name of one of {resource}")
    return resource.path(*key, part)
