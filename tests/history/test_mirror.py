"""The leader's sync, with real informers that the test feeds, and a real database."""

import asyncio
import contextlib
import itertools
import json
import math
import time
from types import SimpleNamespace

import pytest
from sqlalchemy import text, update

from muster.controller.config import Settings
from muster.controller.state.informers import Informers
from muster.history.database.engine import Database
from muster.history.database.schema import records
from muster.history.errors import OtherCluster
from muster.history.records import JobFilter
from muster.history.store import Store
from muster.history.sync import manifests as manifests_module
from muster.history.sync import mirror as mirror_module
from muster.history.sync.mirror import Mirror
from muster.history.sync.outbox import Outbox
from muster.integrations.batch.job import Job
from muster.kube.resource import Key
from muster.kube.throttle import Throttle
from tests.history.jobs import change, write
from tests.support import manifests
from tests.support.waiting import until


class Replica:
    def __init__(self, database, outbox=None, cluster="first", older=()):
        self.leads = True
        self._versions = itertools.count(1)
        self._informers = Informers(Settings())
        system = {"metadata": {"name": "kube-system", "uid": cluster, "resourceVersion": "1"}}
        self._informers.namespaces.observe("ADDED", json.dumps(system).encode())
        self._bodies = {}
        for name in older:
            self.see("ADDED", name)
        client = SimpleNamespace(may_write=lambda: self.leads, get=self._get)
        parts = {"informers": self._informers, "client": client, "throttle": Throttle()}
        manager = SimpleNamespace(clock=time.time, **parts)
        self.mirror = Mirror(manager, database, Outbox() if outbox is None else outbox, math.inf)

    def see(self, event, name, status=None, deleting=False, **more):
        job = manifests.job(name, **more) | {"status": status or {}}
        if deleting:
            job["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
        version = str(next(self._versions))
        job["metadata"] |= {"namespace": "lab", "uid": name, "resourceVersion": version}
        self._bodies[name] = json.dumps(job).encode()
        self._informers.of(Job).observe(event, self._bodies[name])

    def delete(self, name):
        """As the controller does itself, which does not wait for the watch."""
        self._informers.of(Job).tombstone(Key("lab", name), name)

    async def _get(self, resource, key, into):
        return self._bodies[key.name]

    async def caught_up(self):
        await until(lambda: self.mirror.up and not self.mirror.waiting_since())

    @contextlib.asynccontextmanager
    async def running(self):
        task = asyncio.create_task(self.mirror.run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    for name in ("MERGE_FOR", "MERGE_DELETIONS_FOR", "RETRY_AFTER"):
        monkeypatch.setattr(mirror_module, name, 0.01)


async def states(store, **wanted):
    return {each.job.name: each.job.state for each in (await store.jobs(JobFilter(**wanted))).jobs}


async def test_an_old_leader_writes_nothing(database, store):
    old, new = Replica(database), Replica(database)
    old.see("ADDED", "a")
    async with old.running():
        await old.caught_up()
        old.leads = False
        new.see("ADDED", "b")
        new.see("ADDED", "unqueued", queue=None)
        async with new.running():
            await new.caught_up()
        old.see("MODIFIED", "a")
        await until(lambda: not old.mirror.up)
    assert await states(store) == {"a": "Cancelled", "b": "Waiting"}


async def test_a_job_that_cannot_be_written_holds_up_no_other(database, store):
    await write(database, change("job-7"), change("vanished"))
    await database.write(lambda connection: connection.execute(update(records).values(body="{")))
    replica = Replica(database)
    for number in range(mirror_module.BATCH + 10):
        replica.see("ADDED", f"job-{number}", annotations={"note": "\0"})
    async with replica.running():
        await replica.caught_up()
    assert len(await states(store, name="job-??*")) == mirror_module.BATCH
    assert len(await states(store, name="job-[0-689]")) == 9
    assert replica.mirror.dropped == 2


async def test_deleted_jobs_wait_out_an_outage_in_bounded_memory(database, store):
    outbox = Outbox(most_bytes=20_000)
    replica = Replica(database, outbox)
    replica.leads = False  # which fails every write, as an outage does
    async with replica.running():
        for number, event in itertools.product(range(100), ("ADDED", "DELETED")):
            replica.see(event, f"job-{number}")
        await until(lambda: replica.mirror.dropped + len(outbox) == 100)
        kept = len(outbox)
        assert 10 < kept == len(replica.mirror.waiting_since()) < 50
    successor = Replica(database, outbox)
    async with successor.running():
        await successor.caught_up()
    assert list((await states(store)).values()) == ["Cancelled"] * kept


@pytest.mark.parametrize("deleted_by", ["a user", "the controller"])
async def test_a_job_older_than_the_leader_keeps_its_manifest_through_an_outage(
    database, store, deleted_by, monkeypatch
):
    monkeypatch.setattr(manifests_module, "PAUSE", 0.01)
    if deleted_by == "a user":
        monkeypatch.setattr(manifests_module, "MOST_BYTES", 0)  # live jobs have taken all the room
    replica = Replica(database, older=["old"])
    replica.leads = False
    async with replica.running():
        if deleted_by == "a user":
            replica.see("DELETED", "old")
        else:
            await until(lambda: "old" in replica.mirror._tracker.manifests)
            replica.delete("old")
        await until(lambda: replica.mirror._complaint)
        replica.leads = True
        await replica.caught_up()
    record = await store.job(JobFilter(uid="old"))
    assert record.job.state == "Cancelled"
    assert record.manifest["spec"] == manifests.job("old")["spec"]


async def test_a_second_cluster_is_refused_until_it_is_given_the_database(url, database, store):
    first = Replica(database)
    first.see("ADDED", "a")
    async with first.running():
        await first.caught_up()
    with contextlib.closing(Database(url, timeout=120)) as shared:
        second = Replica(shared, cluster="second")
        second.see("ADDED", "b")
        async with second.running():
            with pytest.raises(OtherCluster, match="has the UID first") as refusal:
                await states(Store(shared))
            await until(lambda: second.mirror._complaint == str(refusal.value))
            assert await states(store) == {"a": "Waiting"}

            remedy = text(str(refusal.value).rpartition(": ")[2])
            await database.write(lambda connection: connection.execute(remedy))
            await second.caught_up()
        assert await states(Store(shared)) == {"a": "Cancelled", "b": "Waiting"}


async def test_a_deleted_job_has_the_end_that_it_had_when_its_deletion_began(database, store):
    def ended(kind):
        return {"conditions": [{"type": kind, "status": "True"}]}

    replica = Replica(database)
    for name, before, after in (("done", "Complete", "Complete"), ("cut", None, "Failed")):
        replica.see("ADDED", name, before and ended(before))
        replica.see("MODIFIED", name, before and ended(before), deleting=True)
        replica.see("MODIFIED", name, ended(after), deleting=True)
        replica.see("DELETED", name, ended(after), deleting=True)
    async with replica.running():
        await replica.caught_up()
    assert await states(store) == {"done": "Succeeded", "cut": "Cancelled"}
