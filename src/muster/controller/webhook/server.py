"""Serving and registering the webhook."""

import asyncio
import contextlib
import logging
import ssl
import time
from collections.abc import AsyncIterator

import msgspec

from muster.api.installation import names as installation
from muster.api.k8s.meta import Json
from muster.controller.http import listening, own_address
from muster.controller.webhook import handlers
from muster.controller.webhook.certs import CONFIGURATIONS, CertRotator
from muster.integrations import webhooks
from muster.integrations.batch import job as batch
from muster.integrations.batch.webhook import probe
from muster.kube import certificates
from muster.kube.backoff import LONGEST
from muster.kube.client import Client
from muster.kube.credentials import load_identity
from muster.kube.errors import ApiError, Forbidden, KubeError, NotFound
from muster.kube.resource import Key, resource_of

log = logging.getLogger(__name__)

CONFIGURATION = Key("", webhooks.CONFIGURATION)
TAKES_EFFECT_WITHIN = 10.0
_ADVICE = "Submit Jobs with `suspend: true`; one without it starts pods before it is stopped."


class Webhook:
    def __init__(self, url: str, authority: str) -> None:
        self._url = url
        self._authority = authority

    async def register(self, client: Client) -> None:
        """Returns once the API server calls it, or it is clear that it never will."""
        body = webhooks.configuration(self._url, self._authority)
        while True:
            try:
                await client.apply(CONFIGURATIONS, CONFIGURATION, body)
                if failure := await _probe(client, body["webhooks"]):
                    # Left registered, it would make the API server refuse those Jobs.
                    await unregister(client)
                    log.warning(
                        "the API server cannot call the webhook at %s (%s). Name an address that"
                        " it can reach with --webhook. %s",
                        *(self._url, failure, _ADVICE),
                    )
                return
            except Forbidden as error:
                log.warning(
                    "cannot register the webhook: %s. The ClusterRole %s allows it. %s",
                    *(error, installation.REGISTRAR, _ADVICE),
                )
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
    name = await own_address(client, host)
    authority = certificates.authority("muster-webhook")
    identity = certificates.issue(authority, "muster-webhook", hosts=[name])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    load_identity(tls, identity.certificate, identity.key)
    async with listening(handlers.app(client), host if address else name, port, tls) as port:
        origin = f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
        yield Webhook(f"https://{origin}{webhooks.PATH}", authority.certificate)


@contextlib.asynccontextmanager
async def serving_behind(
    service: Key, client: Client, address: tuple[str, int]
) -> AsyncIterator[CertRotator]:
    """As one of an installation's replicas, whether it leads or not."""
    rotator = CertRotator(client, service)
    async with listening(handlers.app(client), *address, rotator.tls):
        rotating = asyncio.create_task(rotator.run())
        try:
            yield rotator
        finally:
            rotating.cancel()


async def _probe(client: Client, hooks: list[Json]) -> str:
    """Dry-run a Job. Returns why the API server does not call the webhook, or "" if it does.

    A failed call to any webhook is an HTTP 500. Only its message says which webhook it was.
    """
    jobs, deadline = resource_of(batch.Job), time.monotonic() + TAKES_EFFECT_WITHIN
    while True:
        try:
            reply = await client.create(jobs, "default", probe(), {"dryRun": "All"})
        except ApiError as error:
            if not (error.code == 500 and any(each["name"] in str(error) for each in hooks)):
                return ""  # something else refused the probe, so the webhook may well work
            failure = str(error)
        else:
            if msgspec.json.decode(reply, type=batch.Job).spec.suspend:
                return ""
            failure = "it does not try"
        if time.monotonic() > deadline:
            return failure
        await asyncio.sleep(0.05)
