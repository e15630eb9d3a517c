"""Finding a running controller of muster's by its Leases: the election's, and the heartbeat."""

import asyncio
import re
import time
from collections.abc import Callable

from muster import defaults
from muster.api.installation import names as installation
from muster.api.k8s.lease import Lease
from muster.api.k8s.meta import title
from muster.install.apply import POLL_EVERY
from muster.kube.client import Client
from muster.kube.resource import LEASES


def is_installed(lease: Lease) -> bool:
    """Whether its holder is a pod of an installation."""
    return bool(re.fullmatch(installation.POD_IDENTITY, lease.spec.holder_identity))


def is_election_outside(lease: Lease, namespace: str) -> bool:
    """Its holder would not contend with controllers that hold their election in `namespace`."""
    return lease.metadata.name == installation.LEASE and lease.metadata.namespace != namespace


def describe(lease: Lease) -> str:
    host = lease.spec.holder_identity.partition("_")[0]
    return f"a controller on {host} holds the {title(lease)}"


async def find(client: Client, matters: Callable[[Lease], bool], within: float) -> Lease | None:
    """A killed controller's Lease stays held a while, so this waits to see it renew or expire."""
    deadline, first_seen = time.monotonic() + within, dict[str, object]()
    while True:
        leases = await _trusted(client)
        held = next((each for each in leases if each.is_held(time.time()) and matters(each)), None)
        if held is None or time.monotonic() >= deadline:
            return held
        if first_seen.setdefault(held.metadata.uid, held.spec) != held.spec:
            return held
        await asyncio.sleep(POLL_EVERY)


async def _trusted(client: Client) -> list[Lease]:
    """A tenant can create a Lease of any name in its own namespace, but not the heartbeat.

    So an election's Lease in an unusual namespace counts only if its holder also has the heartbeat.
    """

    async def named(namespace: str, name: str) -> list[Lease]:
        query = {"fieldSelector": f"metadata.name={name}"}
        return await client.list(LEASES, Lease, namespace, query)

    heartbeats = await named(installation.HEARTBEAT_NAMESPACE, installation.HEARTBEAT)
    working = {each.spec.holder_identity for each in heartbeats}
    usual = defaults.LEASE_NAMESPACE
    elections = [
        each
        for each in await named("", installation.LEASE)
        if each.metadata.namespace == usual or each.spec.holder_identity in working
    ]
    return elections + heartbeats
