"""`ui`."""

import asyncio
import contextlib
import os
import re
import secrets
import signal
import socket
import sys
from typing import NoReturn

import msgspec

from muster.cli.connection import choose, connect
from muster.cli.errors import Refusal
from muster.cli.syntax.target import Target
from muster.cli.tasks import background
from muster.cli.terminal import say
from muster.kube.client import Client
from muster.kube.kubeconfig import Access
from muster.web import browser, server
from muster.web.mirror import Mirror

TOKEN = "MUSTER_UI_TOKEN"


async def ui(target: Target, port: int, *, open_browser: bool) -> int:
    token = _token()
    with _listen(port) as listener:
        async with connect(target) as client:
            await client.read("/api", msgspec.Raw)  # a wrong cluster is best told in the terminal
        serving = asyncio.create_task(_serve(target, client.access, listener, token))
        for signum in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signum, serving.cancel)
        address = server.address(listener, token)
        say("whoever has this address sees what you may see; Ctrl-C stops the dashboard")
        print(address, flush=True)
        wanted = open_browser and _has_screen()
        opening = browser.opened(address) if wanted else contextlib.nullcontext()
        with opening, contextlib.suppress(asyncio.CancelledError):
            await serving
    return 0


async def _serve(target: Target, access: Access, listener: socket.socket, token: str) -> NoReturn:
    while True:
        async with Client(access) as client:
            mirror = Mirror(client, confined=bool(target.namespace))
            async with server.serve(mirror, listener.dup(), token), background() as spawn:
                spawn(mirror.run())
                access = await _renewed(target, mirror)


async def _renewed(target: Target, mirror: Mirror) -> Access:
    """A new login changes the kubeconfig, and so does every start of the local cluster.

    A change of context is not followed: the dashboard would turn to another cluster unasked.
    """
    old = mirror.client.access
    while True:
        await asyncio.sleep(1)
        with contextlib.suppress(Refusal):
            if mirror.outage and (new := choose(target)) != old and new.origin == old.origin:
                return new


def _token() -> str:
    token = os.environ.get(TOKEN) or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{22,200}", token):
        raise Refusal(
            f"${TOKEN} must be 22 to 200 letters, digits, hyphens and underscores;"
            " `openssl rand -hex 16` makes one"
        )
    return token


def _listen(port: int) -> socket.socket:
    try:
        return server.listen(port)
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise Refusal(
            f"cannot listen on port {port}: {cause}; choose another with --port"
        ) from None


def _has_screen() -> bool:
    """Without one, Python would start a text browser, which cannot show the dashboard."""
    signs = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform != "linux" or any(map(os.environ.get, signs))
