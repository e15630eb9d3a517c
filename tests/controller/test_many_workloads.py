"""A long list of Workloads comes from the API server's watch cache, and is never stale."""

import math

import pytest

from muster.controller.config import Settings
from muster.controller.state.informers import Informers
from muster.kube import kubeconfig
from muster.kube.client import Client
from tests.support.manifests import workload

NAMES = list("abcde")


@pytest.fixture
async def load(kubectl, proxy, monkeypatch):
    monkeypatch.setattr("muster.kube.client.PAGE_SIZE", 2)
    await kubectl.create(*map(workload, NAMES))

    async def load(threshold):
        """The names that were loaded, and the versions that their lists had to be as new as."""
        monkeypatch.setattr("muster.controller.state.fresh_list.MANY_WORKLOADS", threshold)
        informers = Informers(Settings())
        async with Client(kubeconfig.load([proxy.kubeconfig])) as client:
            await informers.load(client)
        queries = [seen.query for seen in proxy.seen("GET", "/workloads$")]
        versions = [q["resourceVersion"] for q in queries if "resourceVersionMatch" in q]
        return sorted(each.metadata.name for each in informers.workloads.values()), versions

    yield load
    await kubectl.clear("Workload")


async def test_it_is_no_older_than_a_write_made_for_the_purpose(kubectl, proxy, load):
    names, versions = await load(threshold=3)
    marked = await kubectl.get("Workload", "a")
    assert (names, versions) == (NAMES, [marked["metadata"]["resourceVersion"]])
    assert len(proxy.writes()) == 1


async def test_a_short_list_costs_no_write(proxy, load):
    assert await load(threshold=10) == (NAMES, [])
    assert not proxy.writes()


async def test_it_is_read_from_etcd_if_the_write_fails(proxy, load):
    with proxy.refuse(403, "PATCH", times=math.inf):
        assert await load(threshold=3) == (NAMES, [])
