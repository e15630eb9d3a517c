"""Volcano's Queues, against the real API server."""

from tests.support.kubectl import condition, dig
from tests.support.manifests import workload


async def test_default_and_root_exist_by_themselves_and_come_back(kubectl, muster):
    root = await kubectl.until("Queue", "root", lambda q: condition(q, "Active"))
    assert root["status"]["state"] == "Open"
    first = await kubectl.until("Queue", "default", lambda q: condition(q, "Active"))
    await kubectl.create(workload("w", "volcano:default", cpu=2))
    await kubectl.until("Queue", "root", lambda q: dig(q, "status.allocated.cpu") == "2")
    await kubectl.delete("Queue", "default")
    again = await kubectl.until("Queue", "default", lambda q: dig(q, "status.allocated.cpu") == "2")
    assert again["metadata"]["uid"] != first["metadata"]["uid"]
