"""Serving and registering the webhook that holds a Job which was submitted without `suspend`."""

import asyncio
import contextlib
import logging
import socket
import ssl
import time
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import msgspec
from aiohttp import web

from muster import nesting
from muster.controller.listener import listening
from muster.controller.trust import CONFIGURATIONS, Trust
from muster.formats import batch, review
from muster.formats.kueue import names
from muster.formats.kueue.queues import LocalQueue
from muster.formats.volcano import job_update
from muster.kube import certificates
from muster.kube.backoff import LONGEST
from muster.kube.client import Client
from muster.kube.credentials import load_identity
from muster.kube.errors import ApiError, Forbidden, KubeError, NotFound
from muster.kube.resource import Key, resource_of

log = logging.getLogger(__name__)

CONFIGURATION = Key("", review.CONFIGURATION)
TAKES_EFFECT_WITHIN = 10.0
WITHOUT = "Submit Jobs with `suspend: true`; one without it starts pods before it is stopped."


class Webhook:
    def __init__(self, url: str, authority: str) -> None:
        self._url = url
        self._authority = authority

    async def register(self, client: Client) -> None:
        """Returns once the API server calls it, or it is clear that it never will."""
        body = review.configuration(self._url, self._authority)
        while True:
            try:
                await client.apply(CONFIGURATIONS, CONFIGURATION, body)
                if failure := await _probe(client):
                    # Left registered, it would make the API server refuse those Jobs.
                    await unregister(client)
                    log.warning(
                        "the API server cannot call the webhook at %s (%s). Name an address that"
                        " it can reach with --webhook. %s",
                        *(self._url, failure, WITHOUT),
                    )
                return
            except Forbidden as error:
                log.warning("cannot register the webhook: %s. %s", error, WITHOUT)
                return
            except KubeError as error:
                log.warning("cannot register the webhook yet: %s", error)
                await asyncio.sleep(LONGEST)


async def unregister(client: Client) -> None:
    with contextlib.suppress(NotFound, Forbidden):
        await client.delete(CONFIGURATIONS, CONFIGURATION)


@contextlib.asynccontextmanager
async def serving(client: Client, address: tuple[str, int] | None) -> AsyncIterator[Webhook]:
    """By default on a free port of the address from which this machine reaches the API server."""
    host, port = address or ("", 0)
    name = await _own_address(client) if host in ("", "0.0.0.0", "::") else host
    authority = certificates.authority("muster-webhook")
    identity = certificates.issue(authority, "muster-webhook", hosts=[name])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    load_identity(tls, identity.certificate, identity.key)
    async with listening(_app(client), host if address else name, port, tls) as port:
        origin = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        yield Webhook(f"https://{origin}{review.PATH}", authority.certificate)


@contextlib.asynccontextmanager
async def serving_behind(
    service: Key, client: Client, address: tuple[str, int]
) -> AsyncIterator[Trust]:
    """As one of an installation's replicas, whether it leads or not."""
    trust = Trust(client, service)
    async with listening(_app(client), *address, trust.tls):
        keeping = asyncio.create_task(trust.keep())
        try:
            yield trust
        finally:
            keeping.cancel()


def _app(client: Client) -> web.Application:
    async def handle(http: web.Request) -> web.Response:
        try:
            body = nesting.truncate(await http.read())
            request = msgspec.json.decode(body, type=review.Review).request
        except msgspec.DecodeError as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview of a Job: {error}") from None
        default = review.may_default(request.object) and await _has_default(client, request)
        answer = review.answer(request, use_default_queue=default)
        return web.Response(body=msgspec.json.encode(answer), content_type="application/json")

    app = web.Application(client_max_size=8 * 2**20)
    app.router.add_post(review.PATH, handle)
    app.router.add_post(review.PATH + job_update.PATH, _undo_respelling)
    return app


async def _undo_respelling(http: web.Request) -> web.Response:
    def answer(body: bytes) -> bytes:
        request = msgspec.json.decode(nesting.truncate(body), type=job_update.Review).request
        return msgspec.json.encode(job_update.answer(request))

    try:
        # A large job takes a while, which the Lease on this loop must not wait for.
        reply = await asyncio.to_thread(answer, await http.read())
    except msgspec.DecodeError as error:
        raise web.HTTPBadRequest(text=f"not an AdmissionReview of an update: {error}") from None
    return web.Response(body=reply, content_type="application/json")


async def _has_default(client: Client, request: review.Request) -> bool:
    """Read afresh: the queue may have come in the same `kubectl apply` as the Job."""
    key = Key(request.namespace, names.DEFAULT_QUEUE)
    try:
        await client.get(resource_of(LocalQueue), key, msgspec.Raw)
    except NotFound:
        return False
    except KubeError as error:
        raise web.HTTPServiceUnavailable(text=str(error)) from None
    return True


async def _probe(client: Client) -> str:
    """Why the webhook is not being called, if it is not."""
    jobs, deadline = resource_of(batch.Job), time.monotonic() + TAKES_EFFECT_WITHIN
    while True:
        try:
            reply = await client.create(jobs, "default", review.probe(), {"dryRun": "All"})
        except ApiError as error:
            if "muster" not in str(error).partition("failed calling webhook")[2]:
                return ""  # something else refused the probe, which says nothing against us
            failure = str(error)
        else:
            if msgspec.json.decode(reply, type=batch.Job).spec.suspend:
                return ""
            failure = "it does not try"
        if time.monotonic() > deadline:
            return failure
        await asyncio.sleep(0.05)


async def _own_address(client: Client) -> str:
    server = urlsplit(client.access.server.server)
    try:
        family, kind, _, _, peer = (
            await asyncio.get_running_loop().getaddrinfo(
                server.hostname, 443, type=socket.SOCK_DGRAM
            )
        )[0]
        with socket.socket(family, kind) as route:
            route.connect(peer)  # this sends nothing
            return str(route.getsockname()[0])
    except OSError:
        return "127.0.0.1"  # the server is behind a proxy; the probe will tell
