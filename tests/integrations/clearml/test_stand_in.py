"""The stand-in answers as ClearML 2.3.0 did in `recordings/`."""

import json
from pathlib import Path

import pytest

from tests.integrations.clearml.stand_in import StandIn

RECORDINGS = sorted((Path(__file__).parent / "recordings").glob("*.jsonl"))
QUEUES = {
    "2897aba6800d41f0bf76742a14d417fb": "raw",
    "bfb23231c80c4fedbaa70228748facf2": "raw-pending",
}


def gist(data):
    fields = data.get("fields") or {}
    entry = data.get("entry") or {}
    words = (fields.get(name) for name in ("status", "status_reason", "status_message"))
    return data.get("updated"), *words, entry.get("task")


@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_it_answers_as_the_real_server_did(recording):
    server = StandIn()
    server.queues = {key: {"id": key, "name": name, "entries": []} for key, name in QUEUES.items()}
    calls = [json.loads(line) for line in recording.read_text().splitlines()]
    compared = 0
    for call in calls:
        version, _, action = call["path"].rpartition("/")
        task = call["body"].get("task")
        if task and len(task) == 32 and task not in server.tasks:
            server.add_task(task, call.get("from", "created"))
        if version in ("/v9.9", "/v2.1"):
            continue  # muster asks for no version
        code, subcode, data = server.call(action, call["body"])
        if call["code"] != 500:  # Elasticsearch was made to fail, after the call had applied
            assert (code, subcode, gist(data)) == (
                call["code"],
                call["subcode"],
                gist(call["data"]),
            ), call
            compared += 1
    assert compared > 20
