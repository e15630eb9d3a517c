"""Links that people send each other, such as `http://127.0.0.1:8471/jobs/lab/train`.

The dashboard's own address is secret, and differs for each user and each start. So a link leads
to a fixed port on the machine of whoever clicks it. Their `muster ui` answers there by opening the
job in their browser, as it opened the dashboard. The reply holds no secret.
"""

import contextlib
import math
import os
import re
import socket
import sys
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from muster.web import auth

LEAST_PAUSE = 1.0  # seconds between two tabs
SOCKETS = Path("/proc/net/tcp")
_ESTABLISHED = "01"
_PAGE = re.compile(r"/jobs/[-\w./]{1,600}(\?[-\w.=&]{0,1000})?\Z", re.ASCII)


def page_of(reference: str, namespace: str) -> str | None:
    """The fragment that shows a job, from a link or from `[KIND/]NAME`. None if it is neither."""
    is_link = reference.startswith("http://")
    found = _PAGE.search(reference if is_link else f"/jobs/{quote(namespace)}/{reference}")
    return f"#{found[0]}" if found else None


@contextlib.asynccontextmanager
async def serve(listener: socket.socket, show: Callable[[str], None]) -> AsyncIterator[None]:
    """Calls `show` with the fragment of each link that is clicked."""
    shown_at, own = -math.inf, listener.getsockname()

    async def follow(request: web.BaseRequest) -> web.Response:
        nonlocal shown_at
        # A browser sends this only for a visit that its user began, and no page can set it.
        is_click = request.method == "GET" and request.headers.get("Sec-Fetch-User") == "?1"
        if not (is_click and auth.is_loopback(request.headers.get("Host", ""))):
            return _reply(403, "Click the link, or give it to `muster ui`.")
        peer = request.get_extra_info("peername")
        if not (peer and is_from_this_user(peer, own)):
            return _reply(
                403, "Another user's dashboard has this port. Give the link to `muster ui`."
            )
        if not _PAGE.match(request.raw_path):
            return _reply(404, "This is not a link to a job.")
        if time.monotonic() < shown_at + LEAST_PAUSE:
            return _reply(429, "A link has just been opened. Load this page again.")
        shown_at = time.monotonic()
        show(f"#{request.raw_path}")
        return _reply(200, "Your dashboard opens the job in another tab. You can close this one.")

    runner = web.ServerRunner(web.Server(follow, access_log=None), shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()


def is_from_this_user(peer: tuple[str, int], own: tuple[str, int]) -> bool:
    """Or from root, as through WSL's relay. Only Linux tells, so elsewhere anybody passes."""
    if not SOCKETS.exists():
        return True
    ends = [
        f"{int.from_bytes(socket.inet_aton(host), sys.byteorder):08X}:{port:04X}"
        for host, port in (peer, own)
    ]
    rows = map(str.split, SOCKETS.read_text().splitlines())
    # A socket that has been closed is listed as root's.
    return any(
        row[1:4] == [*ends, _ESTABLISHED] and int(row[7]) in (0, os.getuid()) for row in rows
    )


def _reply(status: int, text: str) -> web.Response:
    return web.Response(status=status, text=text, headers=auth.HEADERS)
