"""Running an HTTP server for as long as a `with` block."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from aiohttp import web

from muster.api.errors import BadField
from muster.kube.client import Client


@contextlib.asynccontextmanager
async def listening(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None = None
) -> AsyncIterator[int]:
    """Yields the port. A `port` of 0 picks a free one, and an empty `host` is every interface."""
    if not (host or port):
        host = "0.0.0.0"  # IPv4 and IPv6 would each get a free port of their own
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port, ssl_context=tls).start()
        except OSError as error:
            raise BadField(f"cannot listen on {host}:{port}: {error}; choose another") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def own_address(client: Client, host: str = "") -> str:
    """Where the API server can reach a server that listens on `host`."""
    if host not in ("", "0.0.0.0", "::"):
        return host
    server = urlsplit(client.access.server.server)
    resolve = asyncio.get_running_loop().getaddrinfo
    try:
        family, kind, _, _, peer = (await resolve(server.hostname, 443, type=socket.SOCK_DGRAM))[0]
        with socket.socket(family, kind) as route:
            route.connect(peer)  # this sends nothing
            return str(route.getsockname()[0])
    except OSError:
        return "127.0.0.1"  # the server is behind a proxy; the caller will find out
