"""The certificate of a replica that serves the webhook behind a Service.

Each replica issues its own, and adds its authority to the CA bundle that the API server trusts. So
no key is stored or shared, the replicas need not agree, and a wiped bundle is soon filled again.
"""

import asyncio
import base64
import logging
import re
import ssl
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import NamedTuple, NoReturn

from muster.api.installation import names as installation
from muster.kube import certificates
from muster.kube.client import Client
from muster.kube.credentials import load_identity
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.resource import Json, Key, Resource

log = logging.getLogger(__name__)

CONFIGURATIONS = Resource("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations")
INSTALLED = Key("", installation.WEBHOOK)
LIFETIME = timedelta(days=30)
SYNC_EVERY = 2.0
MOST_AUTHORITIES = 32
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----\n[^-]+-----END CERTIFICATE-----\n")


class _Certificate(NamedTuple):
    authority: str
    identity: certificates.Identity
    due: float  # for renewal


def with_ours(bundle: Sequence[str], ours: Sequence[str]) -> list[str]:
    """The bundle with our authorities in it. When it is full, the oldest drop out.

    A live replica moves its own to the end long before they would drop out.
    """
    if set(ours) <= set(bundle[-MOST_AUTHORITIES // 2 :]):
        return list(bundle)
    return [*(each for each in bundle if each not in ours), *ours][-MOST_AUTHORITIES:]


def authorities_in(config: Json) -> list[str]:
    """Those in the `caBundle` of a webhook's client config, or of an APIService's spec."""
    return _PEM.findall(base64.b64decode(config.get("caBundle", "")).decode("latin-1"))


class CertRotator:
    WHOSE = "the webhook's"

    def __init__(self, client: Client, service: Key, lifetime: timedelta = LIFETIME) -> None:
        self.tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.established = False  # the API server may be sent to this replica
        self._client = client
        self._host = f"{service.name}.{service.namespace}.svc"
        self._lifetime = lifetime
        self._next: _Certificate | None = None
        self._serve(self._issue())

    @property
    def authorities(self) -> list[str]:
        return [each.authority for each in (self._serving, self._next) if each]

    def serve_with(self, tls: ssl.SSLContext) -> None:
        self.tls = tls
        self._serve(self._serving)

    async def run(self) -> NoReturn:
        while True:
            try:
                await self.sync()
            except Conflict:
                continue  # another replica has just added its own
            except (KubeError, OSError) as error:
                log.warning("cannot publish %s certificate: %s", self.WHOSE, error)
            await asyncio.sleep(SYNC_EVERY)

    async def sync(self) -> None:
        """A new certificate is served one sync after it is published, once it is trusted."""
        if self._next is None and time.time() >= self._serving.due:
            self._next = self._issue()
        if not await self._publish(self.authorities) and self._next:
            self._serve(self._next)
            self._next = None
            log.info("renewed %s certificate", self.WHOSE)
        self.established = True

    async def _publish(self, ours: Sequence[str]) -> bool:
        """Add our authorities to the bundle. Returns whether that took a write."""
        try:
            stored = await self._client.get(CONFIGURATIONS, INSTALLED, Json)
        except NotFound:
            return False  # somebody has removed it, and it is not for us to put it back
        changes = []
        for hook in stored.get("webhooks", ()):
            bundle = authorities_in(hook["clientConfig"])
            if (wanted := with_ours(bundle, ours)) != bundle:
                config = {"caBundle": "".join(wanted).encode("latin-1")}
                changes.append({"name": hook["name"], "clientConfig": config})
        if changes:
            version = {"resourceVersion": stored["metadata"]["resourceVersion"]}
            await self._client.write(
                "PATCH",
                CONFIGURATIONS.path(*INSTALLED),
                {"metadata": version, "webhooks": changes},
                {"fieldManager": "muster-webhook"},
                "application/strategic-merge-patch+json",
            )
        return bool(changes)

    def _issue(self) -> _Certificate:
        authority = certificates.authority(self._host[:64], lifetime=self._lifetime)
        identity = certificates.issue(
            authority, "muster-webhook", hosts=[self._host], lifetime=self._lifetime
        )
        due = time.time() + self._lifetime.total_seconds() / 3
        return _Certificate(authority.certificate, identity, due)

    def _serve(self, certificate: _Certificate) -> None:
        load_identity(self.tls, certificate.identity.certificate, certificate.identity.key)
        self._serving = certificate
