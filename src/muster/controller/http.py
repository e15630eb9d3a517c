"""Running an HTTP server for as long as a `with` block."""

import contextlib
import ssl
from collections.abc import AsyncIterator

from aiohttp import web

from muster.api.errors import BadField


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
