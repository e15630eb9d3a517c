import asyncio
import math

import pytest

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.errors import (
    ApiError,
    Conflict,
    Invalid,
    LostReply,
    NotFound,
    NotLeader,
    Unreachable,
)
from muster.kube.kubeconfig import Access, Server, User
from muster.kube.resource import CONFIG_MAPS, NAMESPACES, Json, Key
from muster.local.ports import Port
from tests.kube.harness import Maps, manifest, read_map

WRITES = {
    "POST": (lambda client, key: Maps(client, key.namespace).create("b"), {"a": 0, "b": 0}),
    "PUT": (lambda client, key: client.replace(CONFIG_MAPS, key, manifest("a", 1)), {"a": 1}),
    "PATCH": (lambda client, key: client.patch(CONFIG_MAPS, key, manifest("a", 1)), {"a": 1}),
    "DELETE": (lambda client, key: client.delete(CONFIG_MAPS, key), {}),
}


async def test_pages_are_one_snapshot(client, maps):
    for name in "abcde":
        await maps.create(name)
    pages = []
    async for page in client.pages(CONFIG_MAPS, Json, maps.namespace, {"limit": "2"}):
        if not pages:
            await maps.delete("e")
            await maps.create("f")
        pages.append("".join(item["metadata"]["name"] for item in page.items))
    assert pages == ["ab", "cd", "e"]


async def test_conflicts_change_nothing(client, maps):
    first = read_map(await maps.create("a")).metadata
    await maps.set("a", 1)
    key, stale = maps.key("a"), manifest("a", 2, resourceVersion=first.resource_version)
    with pytest.raises(Conflict, match="already exists"):
        await client.create(CONFIG_MAPS, maps.namespace, manifest("a"))
    for write in (client.replace, client.patch):
        with pytest.raises(Conflict, match="has been modified"):
            await write(CONFIG_MAPS, key, stale)
    assert await maps.contents() == {"a": 1}

    await maps.delete("a")
    await maps.create("a", 3)
    with pytest.raises(Conflict, match="UID"):
        await client.delete(CONFIG_MAPS, key, uid=first.uid)
    assert await maps.contents() == {"a": 3}


async def test_apply_takes_over_a_field(client, maps):
    await maps.create("a")
    body = {"apiVersion": "v1", "kind": "ConfigMap", **manifest("a", 1)}
    await client.apply(CONFIG_MAPS, maps.key("a"), body, manager="other")
    assert await maps.contents() == {"a": 1}


async def test_failures_have_types_and_the_servers_words(client, maps):
    with pytest.raises(NotFound, match='configmaps "a" not found'):
        await client.get(CONFIG_MAPS, maps.key("a"), Json)
    with pytest.raises(Invalid, match=r"metadata\.name: Invalid value"):
        await client.create(CONFIG_MAPS, maps.namespace, manifest("Not A Name"))


@pytest.mark.parametrize("name", ["", ".", ".."])
async def test_a_bad_name_never_stands_for_more_than_one_object(client, proxy, maps, name):
    with pytest.raises(Invalid, match="cannot be the name"):
        await client.delete(CONFIG_MAPS, maps.key(name))
    assert not proxy.requests


async def test_a_throttled_write_is_sent_again_with_the_time_that_is_left(client, proxy, maps):
    proxy.refuse(429, retry_after=1)
    await Maps(client, maps.namespace).create("a")
    first, second = (float(seen.query["timeout"][:-1]) for seen in proxy.writes())
    assert first - second >= 1
    assert await maps.contents() == {"a": 0}


@pytest.mark.parametrize("retry_after", [0, None, "Wed, 21 Oct 2015 07:28:00 GMT"])
async def test_any_retry_after_will_do(client, proxy, retry_after):
    proxy.refuse(429, retry_after=retry_after)
    await client.get(NAMESPACES, Key("", "default"), Json)
    assert [seen.status for seen in proxy.requests] == [None, 200]


async def test_a_503_that_says_when_to_come_back_is_sent_again(client, proxy, maps):
    proxy.refuse(503, retry_after=0)
    await Maps(client, maps.namespace).create("a")
    assert [seen.status for seen in proxy.writes()] == [None, 201]


async def test_a_pause_longer_than_the_timeout_is_reported(client, proxy):
    proxy.refuse(429, retry_after=3600)
    with pytest.raises(ApiError) as caught:
        await client.get(NAMESPACES, Key("", "default"), Json)
    assert (caught.value.code, len(proxy.requests)) == (429, 1)


@pytest.mark.parametrize(
    ("status", "error"), [(500, ApiError), (503, ApiError), (502, LostReply), (504, LostReply)]
)
async def test_a_write_that_fails_is_not_repeated(client, proxy, maps, status, error):
    proxy.refuse(status, retry_after=None if status == 503 else 0)
    with pytest.raises(error, match=str(status)):
        await Maps(client, maps.namespace).create("a")
    assert len(proxy.writes()) == 1


@pytest.mark.parametrize("method", WRITES)
async def test_a_lost_reply_is_reported_and_not_repeated(client, proxy, maps, method):
    write, outcome = WRITES[method]
    await maps.create("a")
    await client.get(CONFIG_MAPS, maps.key("a"), Json)  # aiohttp repeats on a reused connection
    proxy.drop_reply(method)
    with pytest.raises(LostReply):
        await write(client, maps.key("a"))
    assert len(proxy.writes()) == 1
    assert await maps.contents() == outcome


async def test_one_silent_connection_condemns_the_idle_ones(client, proxy, maps):
    await maps.create("a")
    with proxy.hold_requests() as held:
        reads = asyncio.gather(*(client.get(CONFIG_MAPS, maps.key("a"), Json) for _ in range(4)))
        await held.struck(4)
    await reads
    proxy.go_silent()
    with pytest.raises(LostReply, match="timed out"):
        await Maps(client.fenced(lambda: 0.2), maps.namespace).set("a", 1)
    await Maps(client, maps.namespace).set("a", 2)
    assert await maps.contents() == {"a": 2}


async def test_a_fence_stops_writes_and_lets_reads_through(client, proxy, maps):
    fenced = Maps(client.fenced(lambda: 0).fenced(lambda: math.inf), maps.namespace)
    with pytest.raises(NotLeader):
        await fenced.create("a")
    assert await fenced.contents() == {}
    assert not proxy.writes()


@pytest.mark.parametrize("status", [401, 429])
async def test_a_fence_that_closes_between_two_tries_stops_the_second(client, proxy, maps, status):
    refusal = proxy.refuse(status, retry_after=0)
    with pytest.raises(NotLeader):
        await Maps(client.fenced(lambda: 0 if refusal.hits else 20), maps.namespace).create("a")
    assert len(proxy.writes()) == 1


async def test_a_write_that_found_no_server_is_known_not_to_have_happened():
    port = Port()
    async with Client(Access(Server(f"https://{port}"), User(), "default", "a test")) as client:
        with pytest.raises(Unreachable, match=f"{port}: Connection refused") as caught:
            await client.delete(CONFIG_MAPS, Key("default", "a"))
    port.release()
    assert not isinstance(caught.value, LostReply)


async def test_a_server_is_trusted_only_by_its_authority_and_name(plane, proxy):
    stranger, misnamed = kubeconfig.load([proxy.kubeconfig]), kubeconfig.load([plane.kubeconfig])
    stranger.server.server = plane.url
    misnamed.server.tls_server_name = "another"
    for access in (stranger, misnamed):
        async with Client(access) as client:
            with pytest.raises(Unreachable, match="cannot trust the certificate"):
                await client.read("/version", Json)
