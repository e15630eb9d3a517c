"""The dashboard's HTTP server. It answers only GET."""

import contextlib
import errno
import socket
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from muster.view.search import Search, find
from muster.web import auth
from muster.web.cluster_cache import ClusterCache, ConnectionStatus
from muster.web.keys import Keys
from muster.web.logs import Log, LogQuery, read_log
from muster.web.view_cache import ViewCache

LOOPBACK = "127.0.0.1"
STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`, which believes the machine's own table.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_T = TypeVar("_T")


class Status(msgspec.Struct, frozen=True):
    contact: ConnectionStatus
    queues: list[str]


class Pages:
    def __init__(self, cache: ClusterCache) -> None:
        self._cache = cache
        self._views = ViewCache(cache)
        self._assets = {
            path.relative_to(STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
            for path in STATIC.rglob("*")
            if path.suffix in _TYPES
        }

    async def status(self, request: web.Request) -> web.Response:
        return _json(Status(self._cache.connection_status(), self._views.queue_names()))

    async def overview(self, request: web.Request) -> web.Response:
        return _json(self._views.overview(time.time()))

    async def jobs(self, request: web.Request) -> web.Response:
        return _json(find(self._views.summaries().values(), _query(request, Search)))

    async def job(self, request: web.Request) -> web.Response:
        """Null for an unknown UID. That is no error, since every job is deleted in the end."""
        return _json(self._views.job_detail(request.match_info["uid"], time.time()))

    async def log(self, request: web.Request) -> web.Response:
        wanted = _query(request, LogQuery)
        for pod in self._views.pods(request.match_info["uid"]):
            if pod.metadata.uid == wanted.pod:
                return _json(await read_log(self._cache.client, pod, wanted))
        return _json(Log([], problem="the pod is gone"))

    async def asset(self, request: web.Request) -> web.Response:
        if (found := self._assets.get(request.match_info["name"] or "index.html")) is None:
            raise web.HTTPNotFound
        return web.Response(body=found[0], content_type=found[1], charset="utf-8")


def application(cache: ClusterCache, keys: Keys) -> web.Application:
    @web.middleware
    async def authorize(request: web.Request, handler: Handler) -> web.StreamResponse:
        if reason := auth.denial_reason(request.path, request.headers, keys.token):
            raise web.HTTPForbidden(text=reason)
        return await handler(request)

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(auth.HEADERS)

    async def add_slash(request: web.Request) -> web.Response:
        raise web.HTTPFound(f"/{keys.token}/")

    async def key(request: web.Request) -> web.Response:
        return _json(keys.key)

    async def proof(request: web.Request) -> web.Response:
        return _json({"start": keys.start, "proof": keys.proof(request.query.get("challenge", ""))})

    app, pages = web.Application(middlewares=[authorize]), Pages(cache)
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get(auth.PROOF, proof),
            web.get("/{token}", add_slash),
            web.get("/{token}/api/key", key),
            web.get("/{token}/api/status", pages.status),
            web.get("/{token}/api/overview", pages.overview),
            web.get("/{token}/api/jobs", pages.jobs),
            web.get("/{token}/api/jobs/{uid}", pages.job),
            web.get("/{token}/api/jobs/{uid}/log", pages.log),
            web.get("/{token}/{name:.*}", pages.asset),
        ]
    )
    return app


@contextlib.asynccontextmanager
async def serve(cache: ClusterCache, listener: socket.socket, keys: Keys) -> AsyncIterator[str]:
    """Yields the dashboard's address. The caller must run `cache` meanwhile."""
    app = application(cache, keys)
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield address(listener, keys)
    finally:
        await runner.cleanup()


def listen(port: int) -> socket.socket:
    """On any free port, for 0."""
    return socket.create_server((LOOPBACK, port))


@contextlib.contextmanager
def reserved_for_ipv6(port: int) -> Iterator[None]:
    """A browser tries `localhost` at ::1 first, and would give the token to whoever is there."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(socket.socket(socket.AF_INET6)).bind(("::1", port))
        except OSError as error:
            if error.errno not in (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL):  # it has no IPv6
                raise
        yield


def address(listener: socket.socket, keys: Keys) -> str:
    return f"http://{keys.host}:{listener.getsockname()[1]}/{keys.token}/"


def _query(request: web.Request, into: type[_T]) -> _T:
    try:
        return msgspec.convert(dict(request.query), into, strict=False)
    except msgspec.ValidationError as error:
        raise web.HTTPBadRequest(text=str(error)) from None


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")
