"""Leader election on a Lease.

No two machines' clocks are compared. A standby takes over once it has seen the Lease unchanged for
its whole duration, by its own clock. The leader counts from just before it sent its last successful
renewal and stops writing a margin short of that duration, so it has stopped before another starts.
"""

import asyncio
import contextlib
import logging
import math
import sys
import time
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any, NoReturn

import msgspec

from muster.kube.client import Client
from muster.kube.errors import Conflict, KubeError, NotFound
from muster.kube.informer import Informer
from muster.kube.resource import LEASES, Json, Key
from muster.kube.watch import Watch

log = logging.getLogger(__name__)


class _Meta(msgspec.Struct, rename="camel", omit_defaults=True):
    namespace: str
    name: str
    uid: str = ""
    resource_version: str = ""
    # Others set these. A renewal replaces the object, so it must carry them along.
    labels: dict[str, str] = msgspec.field(default_factory=dict)
    annotations: dict[str, str] = msgspec.field(default_factory=dict)
    owner_references: list[Json] = msgspec.field(default_factory=list)


class _Spec(msgspec.Struct, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int = 0
    acquire_time: str = ""
    renew_time: str = ""
    lease_transitions: int = 0


class _Lease(msgspec.Struct):
    metadata: _Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)


def _now() -> float:
    """A clock that counts suspend, as a Lease must expire even while this machine sleeps."""
    if sys.platform == "linux":
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


class Election:
    """No two live processes may have one `identity`: each would take the Lease for its own."""

    def __init__(self, client: Client, key: Key, identity: str, duration: int) -> None:
        self._client = client
        self._key = key
        self._identity = identity
        self._duration = duration
        self._pause = duration / 6
        self._leads_until = -math.inf
        self._informer = Informer(LEASES, msgspec.json.Decoder(_Lease).decode)
        self._informer.listen(self._on_change)
        self._changed = asyncio.Event()
        self._held_by_other_until = -math.inf

    def seconds_left(self) -> float:
        return self._leads_until - _now()

    async def run(self, lead: Callable[[Client], Coroutine[Any, Any, NoReturn]]) -> NoReturn:
        """Run `lead` whenever this process is the leader, and cancel it when it no longer is.

        The client that it is given refuses to write outside that leader session, even if the
        process was frozen and has not yet noticed.
        """
        only_ours = {"fieldSelector": f"metadata.name={self._key.name}"}
        watch = Watch(self._client, self._informer, self._key.namespace, only_ours)
        await watch.relist()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(watch.follow())
            try:
                while True:
                    await self._acquire()
                    log.info("leading, as %s", self._identity)
                    await self._lead(lead)
                    log.warning("lost the Lease %s; standing by", self._key)
            finally:
                await self._release()

    async def _lead(self, lead: Callable[[Client], Coroutine[Any, Any, NoReturn]]) -> None:
        over = False  # a client that outlives its session stays fenced in later sessions
        client = self._client.fenced(lambda: 0 if over else self.seconds_left())
        try:
            async with asyncio.TaskGroup() as session:
                tasks = [session.create_task(lead(client)), session.create_task(self._renew())]
                while (left := self.seconds_left()) > 0:
                    await self._change(min(left, self._pause))
                over = True
                for task in tasks:
                    task.cancel()
        finally:
            over = True

    async def _renew(self) -> NoReturn:
        while True:
            due = self._leads_until - self._duration + 2 * self._pause
            # A deleted Lease is put back at once, before another process can create it.
            while due > _now() and self._informer.get(*self._key):
                await self._change(due - _now())
            if not await self._try_acquire():
                await asyncio.sleep(self._pause / 4)

    async def _acquire(self) -> None:
        while True:
            seen = self._informer.get(*self._key)
            if (wait := self._held_by_other_for()) > 0:
                await self._change(wait)
            elif await self._try_acquire():
                return
            elif self._informer.get(*self._key) is seen:
                await self._change(self._pause / 4)

    async def _change(self, timeout: float) -> None:
        self._changed.clear()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._changed.wait()

    def _held_by_other_for(self) -> float:
        """For how much longer another process may believe that it leads."""
        return self._held_by_other_until - _now()

    async def _try_acquire(self) -> bool:
        """Take or renew the Lease, on condition that it is still as we last saw it."""
        if self._held_by_other_for() > 0:
            return False
        lease = self._informer.get(*self._key) or _Lease(_Meta(*self._key))
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        since, transitions = lease.spec.acquire_time, lease.spec.lease_transitions
        if lease.spec.holder_identity != self._identity:
            since, transitions = now, transitions + bool(lease.metadata.uid)
        spec = _Spec(self._identity, self._duration, since, now, transitions)
        sent = _now()
        try:
            await self._write(_Lease(lease.metadata, spec))
        except (Conflict, TimeoutError):
            return False
        except KubeError as error:
            log.warning("cannot write the Lease %s: %s", self._key, error)
            return False
        # The watch may have brought news of a successor while the reply was on its way.
        held = self._informer.get(*self._key)
        if held and held.spec.holder_identity == self._identity:
            self._leads_until = sent + self._duration - self._pause
            return self.seconds_left() > 0
        return False

    async def _release(self) -> None:
        """Give up the Lease, so that a standby need not wait for it to expire."""
        self._leads_until = -math.inf
        with contextlib.suppress(KubeError, TimeoutError):
            async with asyncio.timeout(2 * self._pause):
                while True:
                    lease = await self._client.get(LEASES, self._key, _Lease)
                    if lease.spec.holder_identity != self._identity:
                        return
                    lease.spec.holder_identity = ""
                    with contextlib.suppress(Conflict):  # with a renewal that was still under way
                        await self._write(lease)
                        return

    async def _write(self, lease: _Lease) -> None:
        timeout = 2 * self._pause  # leaves time for a second try, on a new connection
        deadline = _now() + timeout
        client = self._client.fenced(lambda: deadline - _now())
        try:
            if lease.metadata.uid:
                self._informer.upsert(await client.replace(LEASES, self._key, lease))
            else:
                self._informer.upsert(await client.create(LEASES, self._key.namespace, lease))
        except Conflict:
            # Perhaps with a write of our own whose reply was lost. The watch may be dead too.
            try:
                async with asyncio.timeout(timeout):
                    self._informer.upsert(bytes(await client.get(LEASES, self._key, msgspec.Raw)))
            except NotFound:
                self._informer.tombstone(self._key, lease.metadata.uid)
            raise

    def _on_change(self, old: _Lease | None, new: _Lease | None) -> None:
        self._changed.set()
        last = new or old  # a Lease that was deleted may still have a holder
        if last and last.spec.holder_identity not in ("", self._identity):
            duration = last.spec.lease_duration_seconds or self._duration
            self._held_by_other_until = _now() + duration
        else:
            self._held_by_other_until = -math.inf
        if new is not None and new.spec.holder_identity != self._identity:
            self._leads_until = -math.inf
