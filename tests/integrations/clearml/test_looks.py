"""What one look at ClearML does and costs, with a list in place of the cluster."""

import os
from collections import Counter
from pathlib import Path

import msgspec
import pytest

from muster import keys
from muster.api.k8s.meta import Meta
from muster.controller.http import listening
from muster.integrations.batch import job as batch
from muster.integrations.clearml import settings
from muster.integrations.clearml.controllers import config as clearml_config
from muster.integrations.clearml.controllers import service as clearml_service
from muster.integrations.clearml.controllers.bridge import (
    MESSAGES_PER_POLL,
    NEW_PER_POLL,
    RESYNC_EVERY,
)
from muster.integrations.clearml.controllers.client import PAGE, ClearmlClient, Unavailable
from muster.integrations.clearml.controllers.connection import Connection
from muster.integrations.clearml.task import Entry
from muster.integrations.clearml.task_run import RunPhase, TaskRun
from muster.kube.errors import Forbidden, Invalid
from tests.integrations.clearml import stand_in

REASON = "waiting for quota"


class Counting(stand_in.StandIn):
    def __init__(self):
        super().__init__()
        self.calls = Counter()

    def call(self, action, body):
        self.calls[action] += 1
        return super().call(action, body)

    def fill(self, name, count, **fields):
        """Returns the queue's id, and its new entries."""
        (queue,) = (each for each in self.queues.values() if each["name"] == name)
        entries = [{"task": f"t{len(self.tasks) + n}", "added": "then"} for n in range(count)]
        for entry in entries:
            self.add_task(entry["task"], "queued", execution={"queue": queue["id"]}, **fields)
        queue["entries"] += entries
        return queue["id"], entries


class FullCluster:
    """Every Job waits."""

    def __init__(self):
        self.stored, self.objection, self.secrets = [], None, {}

    def jobs(self):
        return self.stored

    def run_of(self, job):
        notes = job.metadata.annotations
        entry = Entry(job.metadata.labels[keys.CLEARML_TASK], notes[keys.CLEARML_ADDED])
        return TaskRun(entry, notes[keys.CLEARML_QUEUE_ID], RunPhase.WAITING, reason=REASON)

    async def dry_run(self, namespace, job):
        if self.objection:
            raise self.objection

    def is_current(self, job):
        return True

    async def store_secret(self, namespace, contents):
        self.secrets[namespace] = contents

    async def create(self, namespace, job):
        if job["spec"]["template"]["spec"]["containers"][0]["image"] == "banned":
            raise Forbidden(403, "", "that image is banned")
        self.stored.append(
            batch.Job(metadata=msgspec.convert(job["metadata"] | {"namespace": namespace}, Meta))
        )


@pytest.fixture
def backend():
    return Counting()


@pytest.fixture
def cluster():
    return FullCluster()


@pytest.fixture
async def bridge(backend, cluster):
    """The server will not have its first queue, whose name is too short."""
    plan = clearml_config.load(settings.ClearmlSettings(), Path(), ["a", "gpu"], None, 100)
    async with listening(backend.app(), "127.0.0.1", 0) as port:
        keys = Connection({"CLEARML_API_HOST": f"http://127.0.0.1:{port}"}, *stand_in.KEYS)
        async with ClearmlClient(keys) as server:
            bridge = clearml_service.build_bridge(plan, keys, cluster, server)
            await bridge.poll()
            yield bridge


async def test_a_backlog_of_ten_thousand_is_read_in_pages(bridge, backend, cluster):
    queue, entries = backend.fill("gpu", 10_000, status_message=f"muster: {REASON}")
    notes = {keys.CLEARML_QUEUE_ID: queue, keys.CLEARML_QUEUE: "gpu", keys.CLEARML_ADDED: "then"}
    cluster.stored += [
        batch.Job(
            metadata=Meta(
                namespace="default",
                labels={keys.CLEARML_TASK: e["task"]},
                annotations=notes,
                finalizers=(keys.CLEARML_FINALIZER,),
            )
        )
        for e in entries
    ]

    async def calls_at(now):
        backend.calls.clear()
        bridge._clock = lambda: 2**32 + now
        await bridge.poll()
        return backend.calls["tasks.get_all"], backend.calls["tasks.update"], backend.calls.total()

    pages = 10_000 // PAGE
    assert await calls_at(0) == (pages, 0, pages + 1)
    assert await calls_at(1) == (0, 0, 1)
    for task in backend.tasks.values():
        task["status_message"] = ""
    assert await calls_at(RESYNC_EVERY) == (pages, MESSAGES_PER_POLL, pages + MESSAGES_PER_POLL + 1)
    assert await calls_at(RESYNC_EVERY + 1) == (1, MESSAGES_PER_POLL, MESSAGES_PER_POLL + 2)


async def test_a_queue_that_cannot_be_made_holds_up_no_other(bridge, backend, cluster, caplog):
    backend.fill("gpu", 1)
    await bridge.poll()
    assert len(cluster.stored) == 1
    (complaint,) = caplog.get_records("setup") + caplog.records
    assert "ClearML queue 'a'" in complaint.getMessage()


async def test_a_queue_that_is_deleted_and_made_again_is_found_again(bridge, backend, cluster):
    backend.queues.clear()
    backend.queues_create("gpu")
    backend.fill("gpu", 1)
    await bridge.poll()
    await bridge.poll()
    assert len(cluster.stored) == 1


async def test_tasks_that_the_cluster_forbids_hold_up_no_other(bridge, backend, cluster):
    backend.fill("gpu", NEW_PER_POLL, container={"image": "banned", "arguments": "--privileged"})
    backend.fill("gpu", 1)
    for _ in range(3):
        await bridge.poll()
    assert (len(cluster.stored), backend.calls["events.add_batch"]) == (1, NEW_PER_POLL)
    assert "that image is banned" in backend.tasks["t0"]["status_message"]


async def test_every_task_is_told_of_a_bad_template_and_keeps_its_place(bridge, backend, cluster):
    cluster.objection = Invalid(400, "", "unknown field")
    backend.queues.clear()  # so that the template is tried again
    await bridge.poll()
    await bridge.poll()
    backend.fill("gpu", NEW_PER_POLL + 1)
    await bridge.poll()
    await bridge.poll()
    assert all("unknown field" in task["status_message"] for task in backend.tasks.values())

    cluster.objection = None
    await bridge.poll()
    assert cluster.stored[0].metadata.labels[keys.CLEARML_TASK] == "t0"


async def test_a_server_that_does_not_answer_is_said_not_to(gateway):
    gateway.open.clear()
    keys = Connection({"CLEARML_API_HOST": os.environ["CLEARML_API_HOST"]}, *stand_in.KEYS)
    async with ClearmlClient(keys, timeout=0.01) as server:
        with pytest.raises(Unavailable, match="no answer in time"):
            await server.entries("any")


@pytest.mark.parametrize(("version", "errors"), [("2.9", 1), ("2.30", 1), ("2.31", 0), (None, 0)])
async def test_a_server_that_is_too_old_is_named_once(backend, caplog, version, errors):
    backend.api_version = version
    async with listening(backend.app(), "127.0.0.1", 0) as port:
        keys = Connection({"CLEARML_API_HOST": f"http://127.0.0.1:{port}"}, *stand_in.KEYS)
        async with ClearmlClient(keys) as server:
            await server.queue_id("gpu")
    assert caplog.text.count("older than 1.17.0") == errors


@pytest.mark.parametrize("existing_secret", ["", "theirs"])
async def test_an_admins_rights_are_not_lent_to_tasks(backend, cluster, existing_secret):
    backend.role = "admin"
    backend.queues_create("gpu")
    backend.fill("gpu", 1)
    chosen = settings.ClearmlSettings(existing_secret=existing_secret)
    plan = clearml_config.load(chosen, Path(), ["gpu"], None, 100)
    async with listening(backend.app(), "127.0.0.1", 0) as port:
        keys = Connection({"CLEARML_API_HOST": f"http://127.0.0.1:{port}"}, *stand_in.KEYS)
        async with ClearmlClient(keys) as server:
            await clearml_service.build_bridge(plan, keys, cluster, server).poll()
    refused = "have the role admin" in backend.tasks["t0"]["status_message"]
    assert (cluster.secrets, refused, len(cluster.stored)) == (
        ({}, False, 1) if existing_secret else ({}, True, 0)
    )


async def test_the_token_that_tasks_get_is_renewed_long_before_it_expires(
    bridge, backend, cluster, monkeypatch
):
    (first,) = cluster.secrets["default"].values()
    monkeypatch.setattr("muster.integrations.clearml.controllers.job_creator.CHECK_AGAIN_AFTER", 0)
    await bridge.poll()
    assert [*cluster.secrets["default"].values()] == [first]

    monkeypatch.setattr("time.time", lambda: backend.tokens[first] - 20 * 3600)
    await bridge.poll()
    (second,) = cluster.secrets["default"].values()
    assert backend.tokens[second] > backend.tokens[first]
