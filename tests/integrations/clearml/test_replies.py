"""Whatever a task or a reply holds, it spoils no other task and costs a bounded amount."""

import contextlib
import json
import os
import tracemalloc

import msgspec
import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

from muster.api.errors import BadField
from muster.integrations.clearml import replies
from muster.integrations.clearml.job import Route, Surroundings, render_job
from muster.integrations.clearml.task import Entry
from muster.integrations.clearml.template import PodTemplate
from tests.integrations.clearml.test_looks import (
    Counting,
    bridge,  # noqa: F401
    cluster,  # noqa: F401
)

# ruff: noqa: F811

EXAMPLES = int(os.environ.get("MUSTER_TEST_EXAMPLES", "150"))
HOSTILE = {
    "nested": b"[" * 3000 + b"]" * 3000,
    "half a character": rb'"\ud800"',
    "not UTF-8": b'"\xff\xfe"',
    "NUL": rb'"a\u0000b"',
    "not a number": b"NaN",
    "a long number": b"9" * 10_000,
    "a mapping": b'{"a": 1}',
    "long": b'"' + b"x" * 200_000 + b'"',
}
TEXTS = st.text() | st.lists(st.sampled_from([*"'\"\\=$ .9g\0", "-e", "--shm-size", "-w"])).map(
    "".join
)
VALUES = st.sampled_from([*HOSTILE.values(), b"null", b"[]", b"true", b'["x"]']) | TEXTS.map(
    msgspec.json.encode
)


def mapping(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional).map(
        lambda fields: msgspec.json.encode({k: msgspec.Raw(v) for k, v in fields.items()})
    )


def listing(items):
    return st.lists(items, max_size=3).map(lambda each: b"[" + b",".join(each) + b"]")


ID = st.just(b'"abc"')
CONTAINERS = mapping(image=VALUES, arguments=VALUES, setup_shell_script=VALUES)
TASKS = mapping(
    {"id": ID, "container": CONTAINERS | VALUES},
    **dict.fromkeys(("name", "status", "status_message", "system_tags"), VALUES),
    execution=mapping(queue=VALUES) | VALUES,
)
DATA = st.one_of(
    mapping({"tasks": listing(TASKS)}),
    mapping({"tasks": listing(mapping(id=VALUES) | VALUES) | VALUES}),
    mapping({"queue": mapping(entries=listing(mapping(task=ID | VALUES, added=VALUES)) | VALUES)}),
    mapping(token=VALUES, id=VALUES, queues=listing(mapping(id=VALUES, name=VALUES))),
)
REPLIES = mapping({"meta": mapping(result_msg=VALUES), "data": DATA})


def run_tasks(data):
    route, around = Route("q", "ns", "lq", PodTemplate()), Surroundings({}, "", False, "image")
    jobs = []
    for task in replies.read_tasks(data):
        assert len(msgspec.json.encode(task)) < 2**20
        with contextlib.suppress(BadField):
            jobs.append(render_job(task, Entry(task.id, ""), "q", route, around))
    return jobs


@settings(max_examples=EXAMPLES, derandomize=True, deadline=None, database=None)
@given(REPLIES, st.none() | st.integers(0, 300))
def test_any_reply_is_read_or_called_malformed(text, cut_at):
    readers = (run_tasks, replies.read_entries, replies.read_token, replies.read_new_queue)
    tracemalloc.start()
    try:
        with contextlib.suppress(replies.Malformed):
            data = replies.read_reply(text[:cut_at]).data
            for read in (*readers, lambda data: replies.find_queue(data, "")):
                with contextlib.suppress(replies.Malformed):
                    assert len(msgspec.json.encode(read(data))) < 2**20
        assert tracemalloc.get_traced_memory()[1] < 2**20 + 50 * len(text)
    finally:
        tracemalloc.stop()


def test_a_queue_may_have_a_hundred_thousand_entries_and_not_millions_of_scraps():
    def queue(entry, count):
        return b'{"meta": {}, "data": {"queue": {"entries": [%b]}}}' % b",".join([entry] * count)

    full = queue(b'{"task": "%b", "added": "2026-01-01T00:00:00.000+00:00"}' % (b"a" * 32), 100_000)
    assert len(replies.read_entries(replies.read_reply(full).data)[0]) == 100_000
    with pytest.raises(replies.Malformed, match="too many"):
        replies.read_reply(queue(b"1", 2_000_000))


class Spoiled(Counting):
    """Where a task has the text POISON, the reply has `poison`, which need not be JSON."""

    poison = b""

    async def _handle(self, request):
        reply = await super()._handle(request)
        if self.poison is None and b"POISON" in reply.body:
            return web.json_response({"meta": {"result_msg": "oops"}}, status=500)
        body = reply.body.replace(b'"POISON"', self.poison or b"")
        return web.Response(body=body, status=reply.status)


@pytest.fixture
def backend():
    return Spoiled()


@pytest.mark.parametrize("name", [*HOSTILE, "huge"])
async def test_a_task_that_cannot_be_read_fails_alone(bridge, backend, cluster, name):
    backend.poison = HOSTILE.get(name) or json.dumps("x" * 4 * 2**20).encode()
    backend.fill("gpu", 2)
    backend.fill("gpu", 1, container={"image": "own", "setup_shell_script": "POISON"})
    backend.fill("gpu", 2)

    await bridge.poll()

    assert [job.metadata.name.split("-")[1] for job in cluster.stored] == ["t0", "t1", "t3", "t4"]
    assert backend.tasks["t2"]["status"] == "failed"
    assert any(word in backend.tasks["t2"]["status_message"] for word in ("container", "script"))


async def test_a_task_that_the_server_fails_on_keeps_its_place(bridge, backend, cluster):
    backend.poison = None
    _, entries = backend.fill("gpu", 1, container={"image": "POISON"})
    queue, _ = backend.fill("gpu", 1)

    await bridge.poll()

    assert (len(cluster.stored), backend.tasks["t0"]["status"]) == (1, "queued")
    assert backend.queues[queue]["entries"][0] == entries[0]


async def test_a_malformed_entry_holds_up_no_other(bridge, backend, cluster, caplog):
    queue, _ = backend.fill("gpu", 1)
    backend.queues[queue]["entries"][:0] = [None, {"task": 1}, {"task": "a b", "added": ""}]
    await bridge.poll()
    assert (len(cluster.stored), "3 malformed entries" in caplog.text) == (1, True)


async def test_a_log_that_is_down_holds_up_no_task(bridge, backend, cluster):
    call = backend.call
    backend.call = lambda a, body: (500, 100, {}) if a == "events.add_batch" else call(a, body)
    backend.fill("gpu", 2, container={"arguments": "--privileged"})
    await bridge.poll()
    assert len(cluster.stored) == 2
