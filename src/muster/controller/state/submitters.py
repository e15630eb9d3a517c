"""Since when the API server has kept the name of a job's submitter from being forged."""

import asyncio
import contextlib
import math
from collections.abc import Callable

from muster import keys
from muster.api.installation.policies import API_VERSION
from muster.api.k8s.meta import Object, seconds
from muster.integrations import submitters
from muster.kube.client import Client
from muster.kube.errors import Forbidden, NotFound
from muster.kube.resource import Key, Resource

BINDINGS = Resource(API_VERSION, "validatingadmissionpolicybindings")
REREAD_AFTER = 10.0  # seconds
REREAD_MISSING_AFTER = 1.0  # shorter, since a job gets its submitter only once


class Submitters:
    def __init__(self, client: Client, clock: Callable[[], float]) -> None:
        self._client = client
        self._clock = clock
        self._guarded_since: float | None = None
        self._stale_at = -math.inf
        self._reading = asyncio.Lock()

    async def of(self, job: Object) -> str:
        """Empty if nothing vouches for the job's annotation."""
        if keys.SUBMITTED_BY not in job.metadata.annotations:
            return ""
        async with self._reading:
            if self._clock() >= self._stale_at:
                since = self._guarded_since = await self._read()
                self._stale_at = self._clock() + (REREAD_AFTER if since else REREAD_MISSING_AFTER)
        return submitters.trusted_submitter(job, self._guarded_since)

    async def _read(self) -> float | None:
        created = []
        for name in submitters.POLICIES:
            with contextlib.suppress(NotFound, Forbidden):
                binding = await self._client.get(BINDINGS, Key("", name), Object)
                created.append(seconds(binding.metadata.creation_timestamp))
        return min(created, default=None)
