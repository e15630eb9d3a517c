"""The loop that writes the cluster's changes to the database, for one leader session.

At its start, and after every failure, it compares each job with its stored version. So it does not
matter what was missed, whether a failed write was committed, or whether a backup was restored.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NoReturn, TypeVar

from sqlalchemy import Connection

from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.controller.state.manager import Manager
from muster.history.changes import Change
from muster.history.database import retention, writes
from muster.history.database.engine import Database
from muster.history.errors import Rejected, Unavailable
from muster.history.sync.outbox import Outbox
from muster.history.sync.tracker import Tracker
from muster.integrations.queue_order import Routes, routes_of

log = logging.getLogger(__name__)

BATCH, BATCH_BYTES = 200, 4 * 2**20
MERGE_FOR = 1.0  # seconds in which a job's changes become one write
MERGE_DELETIONS_FOR = 0.05  # shorter, since a deleted job can be found nowhere else
YIELD_FOR = 10.0  # the longest that changes wait while the controller is busy admitting jobs
RETRY_AFTER = 2.0
HEARTBEAT = 10.0  # how exactly the end of a job that vanished is known
PRUNE_EVERY = 600.0
_T = TypeVar("_T")


class Mirror:
    def __init__(self, manager: Manager, database: Database, outbox: Outbox, keep: float) -> None:
        self.up = False  # whether the database has answered since the last comparison began
        self.dropped = 0
        self._manager = manager
        self._clock = manager.clock
        self._database = database
        self._outbox = outbox
        self._keep = keep
        self._tracker = Tracker(manager.informers, manager.clock)
        self._sending: list[tuple[Change, float]] = []
        self._complaint = ""
        self._has_tried = False  # to compare
        self._heartbeat_at = self._prune_at = 0.0
        if system := manager.informers.namespaces.get("", SYSTEM_NAMESPACE):
            database.cluster = system.metadata.uid

    def waiting_since(self) -> list[float]:
        """For each job that the database is behind on."""
        taken = (*self._outbox, *self._sending)
        return [*self._tracker.changed.values(), *(since for _, since in taken)]

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._tracker.manifests.fetch(self._manager.client))
            while True:
                try:
                    await self._step()
                except Exception as error:  # whatever it is, scheduling goes on
                    self._complain(error)
                    await asyncio.sleep(RETRY_AFTER)

    async def _step(self) -> None:
        began = time.monotonic()
        self._tracker.deletion.clear()
        routes = routes_of(self._manager.informers.local_queues.values())
        await self._collect_gone(routes)
        if not self.up:
            await self._compare()
        await self._send_gone()
        await self._send_live(routes)
        await self._heartbeat()
        more = await self._prune()
        await asyncio.sleep(self._manager.throttle.pause_after("", time.monotonic() - began))
        if not (more or self._outbox or len(self._tracker.changed) >= BATCH):
            await self._merge_changes()

    async def _merge_changes(self) -> None:
        for _ in range(int(YIELD_FOR / MERGE_FOR)):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(MERGE_FOR):
                    await self._tracker.deletion.wait()
            if self._tracker.deletion.is_set() or not self._manager.throttle.busy(""):
                break
        await asyncio.sleep(MERGE_DELETIONS_FOR)

    async def _collect_gone(self, routes: Routes) -> None:
        """Even while the database is down, so that their objects leave the memory."""
        for count, (change, since) in enumerate(self._tracker.take_gone(routes), 1):
            if not self._outbox.add(change, since):
                self.dropped += 1
                self.up = False  # the comparison closes whatever is stored of it
            if count % BATCH == 0:
                await asyncio.sleep(0)

    async def _compare(self) -> None:
        is_first, self._has_tried = not self._has_tried, True
        try:
            stored, last_seen = await self._write(
                lambda db: (writes.mirrored(db), writes.synced_at(db))
            )
        except Unavailable:
            if is_first:
                self._tracker.want_unseen_manifests()
            raise
        vanished = [uid for uid in self._tracker.compare(stored) if uid not in self._outbox]
        close = partial(writes.close_vanished, last_seen=last_seen)
        for start in range(0, len(vanished), BATCH):
            await self._write_all(close, vanished[start : start + BATCH])
        log.info("the history is kept in %s", self._database)
        self.up, self._complaint = True, ""

    async def _send_gone(self) -> None:
        changes = [change for change, _ in _batch(self._outbox)]
        await self._write_all(writes.apply_changes, changes)
        for change in changes:
            self._outbox.remove(change.record.job.uid)

    async def _send_live(self, routes: Routes) -> None:
        self._sending = _batch(self._tracker.take(routes))
        try:
            await self._write_all(writes.apply_changes, [change for change, _ in self._sending])
        except Exception:
            for change, since in self._sending:
                self._tracker.put_back(change, since)
            raise
        finally:
            self._sending = []

    async def _heartbeat(self) -> None:
        """It also shows, on an idle cluster, whether the database is up."""
        if (now := self._clock()) >= self._heartbeat_at:
            at = min(self.waiting_since(), default=now)
            await self._write(lambda db: writes.set_synced_at(db, at))
            self._heartbeat_at = now + HEARTBEAT

    async def _prune(self) -> bool:
        """Returns whether there is more to delete."""
        if (now := self._clock()) < self._prune_at or self._keep == math.inf:
            return False
        more = await self._write(lambda db: retention.prune(db, now - self._keep))
        self._prune_at = now if more else now + PRUNE_EVERY
        return more

    async def _write_all(
        self, work: Callable[[Connection, Sequence[_T]], None], items: Sequence[_T]
    ) -> None:
        """If the fault is in an item and not in the database, all the others are still written."""
        try:
            if items:
                await self._write(lambda db: work(db, items))
        except Exception as error:
            if isinstance(error, Unavailable) and not isinstance(error, Rejected):
                raise
            if len(items) == 1:
                self.dropped += 1
                uid = items[0].record.job.uid if isinstance(items[0], Change) else items[0]
                log.exception("the history cannot record the job with the UID %s", uid)
            else:
                await self._write_all(work, items[: len(items) // 2])
                await self._write_all(work, items[len(items) // 2 :])

    async def _write(self, work: Callable[[Connection], _T]) -> _T:
        def fenced(connection: Connection) -> _T:
            # Asked under the writers' lock, so every write of a later leader comes after this one.
            if not self._manager.client.may_write():
                raise Unavailable("this replica no longer leads")
            return work(connection)

        return await self._database.write(fenced)

    def _complain(self, error: Exception) -> None:
        self.up = False
        if str(error) != self._complaint:
            self._complaint, bug = str(error), not isinstance(error, Unavailable)
            log.error("jobs go on, but the history is not written: %s", error, exc_info=bug)


def _batch(changes: Iterable[tuple[Change, float]]) -> list[tuple[Change, float]]:
    batch, size = [], 0
    for change, since in changes:
        batch.append((change, since))
        size += len(change.manifest or b"")
        if len(batch) == BATCH or size >= BATCH_BYTES:
            break
    return batch
