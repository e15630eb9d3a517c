"""How the commands list more objects than one page holds."""

import pytest

from muster.api.kueue.queues import LocalQueue
from muster.cli.objects import objects
from muster.kube import client
from muster.kube.errors import LostReply
from tests.support.manifests import local_queue
from tests.support.waiting import until


@pytest.mark.parametrize("too_slow", [False, True])
async def test_a_long_list_comes_from_the_cache_or_else_by_pages(kubectl, monkeypatch, too_slow):
    await kubectl.create(*(local_queue(name, "none") for name in "abc"))
    read, versions = kubectl.client.read, []

    async def noting(path, into, query, **options):
        versions.append(query.get("resourceVersion"))
        if too_slow and versions[-1]:
            raise LostReply("timed out")
        return await read(path, into, query, **options)

    async def complete():
        versions.clear()
        found = await objects(kubectl.client, LocalQueue, kubectl.namespace, cached=True)
        return sorted(each.metadata.name for each in found) == ["a", "b", "c"]

    with monkeypatch.context() as patch:
        patch.setattr(kubectl.client, "read", noting)
        await until(complete)
        assert versions == [None]
        patch.setattr(client, "PAGE_SIZE", 2)
        await until(complete)
        assert versions == [None, "0", *[None] * too_slow]
    await kubectl.clear("LocalQueue")
