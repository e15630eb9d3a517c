"""Leader election on a Lease.

No two machines' clocks are compared. A standby takes over once it has seen the Lease unchanged for
its whole duration, by its own clock. The leader counts from just before it sent its last successful
renewal and stops writing a margin short of that duration, so it has stopped before another starts.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any, NoReturn

import msgspec

from muster.kube.cache import Cache
from muster.kube.client import Client
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.resource import LEASES, Key
from muster.kube.watch import Watch

log = logging.getLogger(__name__)


class _Meta(msgspec.Struct, rename="camel", omit_defaults=True):
    namespace: str
    name: str
    uid: str = ""
    resource_version: str = ""


class _Spec(msgspec.Struct, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str = ""
    renew_time: str = ""
    lease_transitions: int = 0


class _Lease(msgspec.Struct):
    metadata: _Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Election:
    def __init__(self, client: Client, key: Key, identity: str, duration: int = 12) -> None:
        self._client = client
        self._key = key
        self._identity = identity
        self._duration = duration
        self._pause = duration / 6
        self._leads_until = -math.inf
        self._cache = Cache(LEASES, msgspec.json.Decoder(_Lease).decode)
        self._cache.listen(self._on_change)
        self._changed = asyncio.Event()
        self._changed_at = -math.inf

    def seconds_left(self) -> float:
        return self._leads_until - time.monotonic()

    async def run(self, lead: Callable[[Client], Coroutine[Any, Any, NoReturn]]) -> NoReturn:
        """Run `lead` whenever this process is the leader, and cancel it when it no longer is.

        The client that it is given refuses to write outside the term, even if the process was
        frozen and has not yet noticed.
        """
        only_ours = {"fieldSelector": f"metadata.name={self._key.name}"}
        watch = Watch(self._client, self._cache, self._key.namespace, only_ours)
        await watch.relist()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.follow())
            try:
                while True:
                    await self._acquire()
                    log.info("leading, as %s", self._identity)
                    await self._serve(lead)
                    log.warning("lost the Lease %s; standing by", self._key)
            finally:
                await self._resign()

    async def _serve(self, lead: Callable[[Client], Coroutine[Any, Any, NoReturn]]) -> None:
        async with asyncio.TaskGroup() as term:
            leading = term.create_task(lead(self._client.fenced(self.seconds_left)))
            while self.seconds_left() > 0:
                await asyncio.sleep(min(self._pause, self.seconds_left()))
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(self._pause, self.seconds_left())):
                        await self._claim()
            leading.cancel()

    async def _acquire(self) -> None:
        while True:
            self._changed.clear()
            if (wait := self._taken_for()) <= 0:
                await self._claim()
                if self.seconds_left() > 0:
                    return
                await asyncio.sleep(self._pause / 4)
            else:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), wait)

    def _taken_for(self) -> float:
        """For how much longer another process may believe that it leads."""
        lease = self._cache.get(*self._key)
        if lease and lease.spec.holder_identity in ("", self._identity):
            return 0
        # A Lease that was deleted may still have a holder.
        duration = lease.spec.lease_duration_seconds if lease else self._duration
        return self._changed_at + duration - time.monotonic()

    async def _claim(self) -> None:
        """Take or renew the Lease, on condition that it is still as we last saw it."""
        lease = self._cache.get(*self._key) or _Lease(_Meta(*self._key))
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = msgspec.structs.replace(lease.spec, renew_time=now)
        if spec.holder_identity != self._identity:
            transitions = spec.lease_transitions + bool(lease.metadata.uid)
            spec = _Spec(self._identity, self._duration, now, now, transitions)
        if lease.spec.holder_identity and self._taken_for() > 0:
            return
        sent = time.monotonic()
        try:
            await self._write(_Lease(lease.metadata, spec))
        except KubeError as error:
            if not isinstance(error, Conflict):
                log.warning("cannot write the Lease %s: %s", self._key, error)
        else:
            self._leads_until = sent + self._duration - self._pause

    async def _resign(self) -> None:
        """Hand over at once, where a crash would make the standby wait."""
        self._leads_until = -math.inf
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(self._pause):
                lease = await self._client.get(LEASES, self._key, _Lease)
                if lease.spec.holder_identity == self._identity:
                    lease.spec.holder_identity = ""
                    await self._write(lease)

    async def _write(self, lease: _Lease) -> None:
        try:
            if lease.metadata.uid:
                self._cache.absorb(await self._client.replace(LEASES, self._key, lease))
            else:
                self._cache.absorb(await self._client.create(LEASES, self._key.namespace, lease))
        except Conflict:
            # Perhaps with a write of our own whose reply was lost. The watch may be dead too.
            try:
                self._cache.absorb(bytes(await self._client.get(LEASES, self._key, msgspec.Raw)))
            except NotFound:
                self._cache.bury(self._key, lease.metadata.uid)
            raise

    def _on_change(self, old: _Lease | None, new: _Lease | None) -> None:
        self._changed_at = time.monotonic()
        self._changed.set()
        if new is not None and new.spec.holder_identity != self._identity:
            self._leads_until = -math.inf
