"""A proxy in front of the real API server, which records requests and fails them on demand.

    async with Proxy(plane.kubeconfig, tmp_path) as proxy:
        ...  # point the code under test at proxy.kubeconfig
        lost = proxy.drop_reply("PATCH", "/jobs/")
        await lost.struck()
        assert len(proxy.writes("/jobs/")) == 1

A `path` is a regular expression that is searched for in the URL's path. A `method` is an HTTP
method, except that a watch is "WATCH" and not "GET". Left empty, either matches everything.

It runs on the test's event loop, so a test must not block that loop while a client is waiting.
"""

import asyncio
import base64
import contextlib
import json
import math
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any, Self

import aiohttp
from aiohttp import web
from yarl import URL

from muster.kube import certificates, kubeconfig
from muster.kube.credentials import Credentials, load_identity

LOOPBACK = "127.0.0.1"
_WRITES = ("POST", "PUT", "PATCH", "DELETE")
_FORWARDED = ("accept", "content-type", "retry-after", "user-agent", "warning")


@dataclass(eq=False)
class Seen:
    """A request that reached the proxy."""

    method: str
    path: str
    query: dict[str, str]
    body: bytes
    status: int | None = None  # what the real server answered, if it was asked

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    def matches(self, method: str, path: str) -> bool:
        return method in ("", self.method) and bool(re.search(path, self.path))


class _Kind(Enum):
    REFUSE = auto()
    DROP_REPLY = auto()
    HOLD_REQUEST = auto()
    HOLD_REPLY = auto()


@dataclass(eq=False)
class Fault:
    """In force until it has struck `times` requests, is lifted, or its `with` block ends."""

    kind: _Kind
    method: str
    path: str
    times: float = math.inf
    answer: Callable[[], web.Response] = web.Response
    hits: list[Seen] = field(default_factory=list)
    _hit: asyncio.Event = field(default_factory=asyncio.Event)
    _lifted: asyncio.Event = field(default_factory=asyncio.Event)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.lift()

    def lift(self) -> None:
        """Whatever it was holding goes on its way, unless the client has hung up."""
        self._lifted.set()

    async def struck(self, times: int = 1) -> None:
        while len(self.hits) < times:
            self._hit.clear()
            await self._hit.wait()

    def _is_spent(self) -> bool:
        return self._lifted.is_set() or len(self.hits) >= self.times

    def _strikes(self, seen: Seen) -> bool:
        if self._is_spent() or not seen.matches(self.method, self.path):
            return False
        if seen not in self.hits:
            self.hits.append(seen)
            self._hit.set()
        return True


class Proxy:
    """Only the holder of `self.kubeconfig` gets in, and acts as the user of `upstream`."""

    def __init__(self, upstream: Path, folder: Path) -> None:
        self.requests: list[Seen] = []
        self._access = kubeconfig.load([upstream])
        self._folder = folder
        self._faults: list[Fault] = []
        self._open: dict[Seen, asyncio.Transport] = {}
        self._silent: set[web.RequestHandler] = set()

    async def __aenter__(self) -> Self:
        root = certificates.authority("proxy")
        identity = certificates.issue(root, "proxy", hosts=[LOOPBACK])
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cadata=root.certificate)
        tls.verify_mode = ssl.CERT_REQUIRED
        load_identity(tls, identity.certificate, identity.key)
        self._credential = await Credentials(self._access).get()
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=self._credential.tls),
            timeout=aiohttp.ClientTimeout(),
        )
        self._server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        loop = asyncio.get_running_loop()
        self._listener = await loop.create_server(self._server, LOOPBACK, 0, ssl=tls)
        port = self._listener.sockets[0].getsockname()[1]
        self.url = f"https://{LOOPBACK}:{port}"
        self.kubeconfig = self._folder / f"proxy-{port}.kubeconfig"
        self._write_kubeconfig(root, certificates.issue(root, "client"))
        return self

    async def __aexit__(self, *error: object) -> None:
        self._listener.close()
        for connection in self._server.connections:
            if connection.transport:
                connection.transport.abort()
        await self._server.shutdown(1)
        await self._session.close()

    def seen(self, method: str = "", path: str = "") -> list[Seen]:
        return [seen for seen in self.requests if seen.matches(method, path)]

    def writes(self, path: str = "") -> list[Seen]:
        return [seen for seen in self.seen("", path) if seen.method in _WRITES]

    def refuse(
        self,
        status: int,
        method: str = "",
        path: str = "",
        *,
        times: float = 1,
        retry_after: int | str | None = None,
    ) -> Fault:
        """Answer with `status`, and forward nothing. `times=math.inf` makes an outage."""
        body = {"kind": "Status", "code": status, "message": f"the proxy answered {status}"}
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}

        def answer() -> web.Response:
            return web.json_response(body, status=status, headers=headers)

        return self._add(Fault(_Kind.REFUSE, method, path, times, answer))

    def drop_reply(self, method: str = "", path: str = "", *, times: float = 1) -> Fault:
        """Forward the request, and close the connection in place of passing on the reply."""
        return self._add(Fault(_Kind.DROP_REPLY, method, path, times))

    def hold_requests(self, method: str = "", path: str = "", *, times: float = math.inf) -> Fault:
        """Keep new requests from the server."""
        return self._add(Fault(_Kind.HOLD_REQUEST, method, path, times))

    def hold_replies(self, method: str = "", path: str = "", *, times: float = math.inf) -> Fault:
        """Keep back what the server says from now on, to requests old and new."""
        return self._add(Fault(_Kind.HOLD_REPLY, method, path, times))

    def hold_watches(self, path: str = "") -> Fault:
        """Make the client's cache lag: events come, in order, once the fault is lifted."""
        return self.hold_replies("WATCH", path)

    def cut_watches(self, path: str = "") -> int:
        """Break the watches that are open now, and say how many there were."""
        watches = [seen for seen in self._open if seen.matches("WATCH", path)]
        for seen in watches:
            self._open.pop(seen).abort()
        return len(watches)

    def go_silent(self) -> None:
        """The connections that are open now stay open, and carry nothing more. New ones work.

        Together with `hold_requests()`, this cuts a client off altogether.
        """
        self._silent.update(self._server.connections)

    def _add(self, fault: Fault) -> Fault:
        self._faults = [*(each for each in self._faults if not each._is_spent()), fault]
        return fault

    def _striking(self, kind: _Kind, seen: Seen) -> Fault | None:
        return next((f for f in self._faults if f.kind is kind and f._strikes(seen)), None)

    async def _pass(self, hold: _Kind, seen: Seen, request: web.BaseRequest) -> None:
        while fault := self._striking(hold, seen):
            await fault._lifted.wait()
        if request.protocol in self._silent:
            await asyncio.Future()  # cancelled when the client hangs up

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        transport = request.transport
        method = "WATCH" if request.query.get("watch") in ("true", "1") else request.method
        if method == "POST" and "dryRun" in request.query:
            method = "DRY_RUN"
        seen = Seen(method, request.path, dict(request.query), await request.content.read())
        self.requests.append(seen)
        self._open[seen] = transport
        try:
            await self._pass(_Kind.HOLD_REQUEST, seen, request)
            if fault := self._striking(_Kind.REFUSE, seen):
                return fault.answer()
            with contextlib.suppress(aiohttp.ClientError, ConnectionError):
                return await self._forward(request, seen)
            transport.abort()
            return web.Response()
        finally:
            self._open.pop(seen, None)

    async def _forward(self, request: web.BaseRequest, seen: Seen) -> web.StreamResponse:
        url = URL(self._access.server.server + request.raw_path, encoded=True)
        headers = [*self._credential.headers, *_end_to_end(request.headers)]
        sent = self._session.request(request.method, url, data=seen.body or None, headers=headers)
        async with sent as reply:
            seen.status = reply.status
            if self._striking(_Kind.DROP_REPLY, seen):
                raise ConnectionAbortedError
            await self._pass(_Kind.HOLD_REPLY, seen, request)
            response = web.StreamResponse(status=reply.status, headers=_end_to_end(reply.headers))
            await response.prepare(request)
            async for chunk in reply.content.iter_any():
                await self._pass(_Kind.HOLD_REPLY, seen, request)
                await response.write(chunk)
            await self._pass(_Kind.HOLD_REPLY, seen, request)
            return response

    def _write_kubeconfig(self, root: certificates.Identity, user: certificates.Identity) -> None:
        def data(pem: str) -> str:
            return base64.b64encode(pem.encode()).decode()

        cluster = {"server": self.url, "certificate-authority-data": data(root.certificate)}
        own = {"client-certificate-data": data(user.certificate), "client-key-data": data(user.key)}
        context = {"cluster": "proxy", "user": "proxy", "namespace": self._access.namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": context}],
            "clusters": [{"name": "proxy", "cluster": cluster}],
            "users": [{"name": "proxy", "user": own}],
        }
        self.kubeconfig.touch(0o600)
        self.kubeconfig.write_text(json.dumps(config))


def _end_to_end(headers: Any) -> list[tuple[str, str]]:
    return [(name, value) for name, value in headers.items() if name.lower() in _FORWARDED]
