"""A Lease that tells users' commands whether a controller is running. No decision depends on it.

The election's Lease cannot serve for this: its namespace is a setting, and a controller that runs
without an election takes none.
"""

import asyncio
import contextlib
import logging
import math
import time
from datetime import datetime
from typing import NoReturn

from msgspec import field

from muster.api.installation import names as installation
from muster.api.k8s.meta import Model
from muster.kube.client import Client
from muster.kube.errors import KubeError, NotFound
from muster.kube.resource import LEASES, Json, Key

log = logging.getLogger(__name__)

KEY = Key(installation.HEARTBEAT_NAMESPACE, installation.HEARTBEAT)
_LAST_WRITE_WITHIN = 1.0  # seconds, for the last write of a controller that is stopping


class _Write(Model):
    time: datetime | None = None


class _Meta(Model):
    managed_fields: tuple[_Write, ...] = ()


class _Spec(Model):
    holder_identity: str = ""
    lease_duration_seconds: int = 0


class _Lease(Model):
    metadata: _Meta
    spec: _Spec = field(default_factory=_Spec)


async def renew(client: Client, identity: str, election_seconds: int) -> NoReturn:
    """It lasts twice as long as the election's, so that it does not lapse in a failover."""
    held = {"holderIdentity": identity, "leaseDurationSeconds": 2 * election_seconds}
    failures = 0
    try:
        while True:
            now = time.strftime("%Y-%m-%dT%H:%M:%S.000000Z", time.gmtime())
            try:
                await _write(client, held | {"renewTime": now}, within=election_seconds)
                failures = 0
            except (KubeError, TimeoutError) as error:
                failures += 1
                if failures.bit_count() == 1:  # the 1st, 2nd, 4th, 8th and so on
                    log.warning(
                        "cannot renew the Lease %s, which users' commands read: %r", KEY, error
                    )
            await asyncio.sleep(election_seconds / 3)
    finally:
        with contextlib.suppress(KubeError, TimeoutError):
            await _write(client, {"holderIdentity": ""}, within=_LAST_WRITE_WITHIN)


async def has_lapsed(client: Client) -> bool:
    """Whether it is certain that no controller runs."""
    try:
        return await age(client) > 1
    except KubeError:
        return False


async def age(client: Client) -> float:
    """The time since the last renewal, as a share of the Lease's duration. Infinite with no holder.

    Both times are the API server's.
    """
    try:
        lease = await client.get(LEASES, KEY, _Lease)
    except NotFound:
        return math.inf
    if not lease.spec.holder_identity:
        return math.inf
    now = await client.server_time()
    written = [each.time.timestamp() for each in lease.metadata.managed_fields if each.time]
    return (now - max(written, default=now)) / max(lease.spec.lease_duration_seconds, 1)


async def _write(client: Client, spec: Json, within: float) -> None:
    body = installation.manifest(LEASES.api_version, "Lease", KEY.name, KEY.namespace, spec=spec)
    async with asyncio.timeout(within):
        await client.apply(LEASES, KEY, body)
