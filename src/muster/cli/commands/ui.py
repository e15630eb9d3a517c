"""`muster ui`."""

import asyncio
import contextlib
import errno
import os
import re
import secrets
import signal
import socket
import sys
from collections.abc import Callable
from typing import NoReturn

import msgspec

from muster.cli.connection import choose, connect
from muster.cli.errors import CommandError
from muster.cli.options import Target
from muster.cli.tasks import background
from muster.cli.terminal import say, warn
from muster.defaults import LINK_PORT
from muster.kube.client import Client
from muster.kube.kubeconfig import Access
from muster.local import cluster
from muster.local.layout import write_private
from muster.web import browser, links, server
from muster.web.cluster_cache import ClusterCache
from muster.web.keys import Keys

TOKEN = "MUSTER_UI_TOKEN"


async def ui(
    target: Target, port: int, *, open_browser: bool, job: str = "", link_port: int = LINK_PORT
) -> int:
    token = _token()
    with contextlib.ExitStack() as stack:
        listener = _listen(port, stack)
        async with connect(target) as client:
            await client.read("/api", msgspec.Raw)  # fail in the terminal, and not in the browser
        page = links.page_of(job, client.access.namespace) if job else ""
        if page is None:
            raise CommandError(f"{job!r} is not a job's name, nor a link that a job's page gave")
        keys = _persistent_keys(token, listener, stack) if token and port else Keys()
        if token and not port:
            warn(f"${TOKEN} has no effect without --port")
        serving = asyncio.create_task(_serve(target, client.access, listener, keys, link_port))
        for signum in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signum, serving.cancel)
        address = server.address(listener, keys)
        say("whoever has this address sees what you may see; Ctrl-C stops the dashboard")
        print(address + page, flush=True)
        async with contextlib.AsyncExitStack() as browsing:
            if open_browser and _has_screen():
                show = browsing.enter_context(browser.opener(address))
                await _take_links(link_port, show, browsing)
                show(page)
            with contextlib.suppress(asyncio.CancelledError):
                await serving
    return 0


async def _take_links(
    port: int, show: Callable[[str], None], stack: contextlib.AsyncExitStack
) -> None:
    try:
        listener = server.listen(port)
    except OSError:
        say(f"links to jobs will not open here: port {port} is taken, perhaps by another muster ui")
    else:
        await stack.enter_async_context(links.serve(listener, show))


async def _serve(
    target: Target, access: Access, listener: socket.socket, keys: Keys, link_port: int
) -> NoReturn:
    while True:
        async with Client(access) as client:
            cache = ClusterCache(client, one_namespace=bool(target.namespace))
            async with server.serve(cache, listener.dup(), keys, link_port), background() as spawn:
                spawn(cache.run())
                access = await _await_new_access(target, cache)


async def _await_new_access(target: Target, cache: ClusterCache) -> Access:
    """Wait until the cluster is unreachable and the kubeconfig has changed.

    A new login changes the kubeconfig, and so does every start of the local cluster. A change of
    context is not followed, since the dashboard would show another cluster without being asked.
    """
    old = cache.client.access
    while True:
        await asyncio.sleep(1)
        with contextlib.suppress(CommandError):
            if cache.outage and (new := choose(target)) != old and new.origin == old.origin:
                return new


def _token() -> str:
    token = os.environ.get(TOKEN, "")
    if token and not re.fullmatch(r"[A-Za-z0-9_-]{22,200}", token):
        raise CommandError(
            f"${TOKEN} must be 22 to 200 letters, digits, hyphens and underscores;"
            " `openssl rand -hex 16` makes one"
        )
    return token


def _persistent_keys(token: str, listener: socket.socket, stack: contextlib.ExitStack) -> Keys:
    """Keys that survive a restart. Also writes a file to bookmark, until `stack` closes."""
    home, port = cluster.home(), listener.getsockname()[1]
    secret, page = home / "dashboard.key", home / f"dashboard-{port}.html"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not secret.exists():
            write_private(secret, secrets.token_hex())
        keys = Keys.lasting(secret.read_bytes().hex(), token, port)
        stack.enter_context(browser.bookmark(page, server.address(listener, keys)))
    except OSError as error:
        raise CommandError(
            f"with ${TOKEN} set, the dashboard keeps its key in {home}: {error.strerror};"
            " set $MUSTER_HOME to a folder that you can write"
        ) from None
    say(f"the address is new at each start, so bookmark {page.as_uri()}")
    return keys


def _listen(port: int, stack: contextlib.ExitStack, tries: int = 3) -> socket.socket:
    try:
        with contextlib.ExitStack() as both:
            listener = both.enter_context(server.listen(port))
            both.enter_context(server.reserved_for_ipv6(listener.getsockname()[1]))
            stack.push(both.pop_all())
        return listener
    except OSError as error:
        if port == 0 and error.errno == errno.EADDRINUSE and tries > 1:  # taken for IPv6 only
            return _listen(port, stack, tries - 1)
        cause = os.strerror(error.errno or 0).lower()
        raise CommandError(
            f"cannot listen on port {port}: {cause}; choose another with --port"
        ) from None


def _has_screen() -> bool:
    """With no display, Python would start a text browser, which cannot show the dashboard."""
    signs = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform != "linux" or any(map(os.environ.get, signs))
