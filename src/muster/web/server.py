"""The dashboard's HTTP server. It answers only GET."""

import contextlib
import errno
import socket
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from muster.defaults import LINK_PORT
from muster.web import auth
from muster.web.cluster_cache import ClusterCache
from muster.web.keys import Keys
from muster.web.pages import Pages, json_reply

LOOPBACK = "127.0.0.1"
STATIC = Path(__file__).with_name("static")
# Not from `mimetypes`, which believes the machine's own table.
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def application(cache: ClusterCache, keys: Keys, link_port: int) -> web.Application:
    assets = {
        path.relative_to(STATIC).as_posix(): (path.read_bytes(), _TYPES[path.suffix])
        for path in STATIC.rglob("*")
        if path.suffix in _TYPES
    }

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
        return json_reply(keys.key)

    async def proof(request: web.Request) -> web.Response:
        return json_reply(
            {"start": keys.start, "proof": keys.proof(request.query.get("challenge", ""))}
        )

    async def asset(request: web.Request) -> web.Response:
        if (found := assets.get(request.match_info["name"] or "index.html")) is None:
            raise web.HTTPNotFound
        return web.Response(body=found[0], content_type=found[1], charset="utf-8")

    app, pages = web.Application(middlewares=[authorize]), Pages(cache, link_port)
    app.on_response_prepare.append(add_headers)
    app.add_routes(
        [
            web.get(auth.PROOF, proof),
            web.get("/{token}", add_slash),
            web.get("/{token}/api/key", key),
            web.get("/{token}/api/status", pages.status),
            web.get("/{token}/api/overview", pages.overview),
            web.get("/{token}/api/jobs", pages.jobs),
            web.get("/{token}/api/job", pages.job),
            web.get("/{token}/api/log", pages.log),
            web.get("/{token}/api/history", pages.history),
            web.get("/{token}/api/usage", pages.usage),
            web.get("/{token}/{name:.*}", asset),
        ]
    )
    return app


@contextlib.asynccontextmanager
async def serve(
    cache: ClusterCache, listener: socket.socket, keys: Keys, link_port: int = LINK_PORT
) -> AsyncIterator[str]:
    """Yields the dashboard's address. The caller must run `cache` meanwhile."""
    app = application(cache, keys, link_port)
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
