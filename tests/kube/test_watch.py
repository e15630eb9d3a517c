import contextlib
import math

from muster.kube.resource import CONFIG_MAPS
from muster.kube.watch import Watch
from muster.local.control_plane import Component
from tests.kube.harness import Maps, Recording, read_map, running
from tests.support.waiting import until


@contextlib.asynccontextmanager
async def following(client, maps, **options):
    watch = Watch(client, Recording(), maps.namespace, **options)
    await watch.relist()
    async with running(watch.follow()):
        yield watch.informer


def lists(proxy):
    return [seen for seen in proxy.seen("GET", "/configmaps$") if "continue" not in seen.query]


async def test_a_cut_watch_resumes_and_misses_nothing(client, proxy, maps):
    await maps.create("a")
    async with following(client, maps) as informer:
        await maps.set("a", 1)
        await until(lambda: informer.contents() == {"a": 1})
        with proxy.hold_watches() as held:
            await maps.set("a", 2)
            await maps.delete("a")
            await held.struck()
            refusals = [proxy.refuse(503, "WATCH"), proxy.refuse(429, "WATCH", retry_after=0)]
            assert proxy.cut_watches("configmaps") == 1
        await until(lambda: not informer.values())
    assert informer.changes == [("a", None, 0), ("a", 0, 1), ("a", 1, 2), ("a", 2, None)]
    assert all(refusal.hits for refusal in refusals)
    assert len(lists(proxy)) == 1


async def test_half_a_list_is_never_shown(client, proxy, maps, monkeypatch):
    monkeypatch.setattr("muster.kube.client.PAGE_SIZE", 2)
    for name in "abc":
        await maps.create(name)
    informer, first = Recording(), proxy.hold_replies("GET", times=1)
    async with running(Watch(client, informer, maps.namespace).follow()):
        await first.struck()
        with proxy.refuse(500, "GET", times=math.inf) as outage:
            first.lift()
            await outage.struck(2)
            assert "continue" in outage.hits[0].query
            assert not informer.changes
        await until(informer.values)
        assert informer.contents() == {"a": 0, "b": 0, "c": 0}


async def test_bookmarks_advance_the_position(client, direct, proxy, maps):
    # The server sends a bookmark two seconds before it ends a watch.
    async with following(client, maps, span=4) as informer:
        await maps.create("a")
        # No bookmark is sent for what came before the watch began.
        await until(informer.values)
        elsewhere = await Maps(direct, "default").create(maps.namespace)
        version = int(read_map(elsewhere).metadata.resource_version)
        informer.upsert(elsewhere)
        await until(lambda: informer.position >= version)
        assert informer.contents() == {"a": 0}  # the watch would never have updated the other
        proxy.cut_watches()
        await until(lambda: int(proxy.seen("WATCH")[-1].query["resourceVersion"]) >= version)
    assert len(lists(proxy)) == 1


async def test_a_restart_expires_a_watch_that_is_behind(client, direct, plane, proxy, maps, caplog):
    caplog.set_level("INFO", "muster.kube.watch")
    for name in ("changed", "kept", "reused", "vanished"):
        await maps.create(name)
    async with following(client, maps) as behind, following(direct, maps) as current:
        behind.changes.clear()
        with proxy.hold_watches():
            await maps.set("changed", 1)
            await maps.delete("vanished")
            await maps.delete("reused")
            await maps.create("reused", 2)
            await until(lambda: current.contents() == {"changed": 1, "kept": 0, "reused": 2})
            proxy.cut_watches()
            # A new server remembers no event from before its start.
            await plane.restart(Component.API_SERVER, kill=True)
        await until(lambda: behind.changes)
        await maps.create("later", 3)
        present = await maps.contents()
        await until(lambda: behind.contents() == current.contents() == present)
    assert "has expired" in caplog.text
    assert behind.changes == [
        ("vanished", 0, None),
        ("changed", 0, 1),
        ("reused", 0, None),
        ("reused", None, 2),
        ("later", None, 3),
    ]


async def test_a_silent_watch_is_replaced(client, proxy, maps):
    async with following(client, maps, span=1) as informer:
        await maps.create("a")
        await until(informer.values)
        proxy.go_silent()
        await maps.set("a", 1)
        await until(lambda: informer.contents() == {"a": 1})
    assert len(proxy.seen("WATCH")) > 1


async def test_watches_that_fail_at_once_are_tried_ever_more_slowly(
    client, proxy, maps, monkeypatch
):
    failures = []
    monkeypatch.setattr("muster.kube.watch.backoff", lambda count: failures.append(count) or 0)
    monkeypatch.setattr("muster.kube.watch.HEALTHY_AFTER", math.inf)
    expiry = proxy.refuse(410, "WATCH", times=math.inf)
    async with following(client, maps):
        while len(expiry.hits) < 6:
            await maps.create(f"a{len(await maps.contents())}")  # each list is newer than the last
    assert failures[:5] == [1, 2, 3, 4, 5]


async def test_an_unreadable_object_holds_up_no_other(client, maps, caplog):
    await maps.create("bad", "many")
    await maps.create("spoiled")
    async with following(client, maps) as informer:
        assert informer.contents() == {"spoiled": 0}
        await maps.set("spoiled", "more")
        await maps.set("bad", 1)
        await until(lambda: informer.contents() == {"bad": 1})
    assert f"cannot read configmaps {maps.namespace}/spoiled" in caplog.text


async def test_a_lagging_watch_does_not_undo_our_writes(client, proxy, maps):
    async with following(client, maps) as informer:
        with proxy.hold_watches():
            await maps.create("a")
            await maps.delete("a")
            informer.upsert(await maps.create("a", 1))
            informer.upsert(await maps.set("a", 2))
            await maps.delete("a")
            informer.tombstone(maps.key("a"), informer.get(*maps.key("a")).metadata.uid)
            await maps.create("end")
        await until(lambda: "end" in informer.contents())
    assert informer.changes == [("a", None, 1), ("a", 1, 2), ("a", 2, None), ("end", None, 0)]


async def test_an_object_may_leave_a_selector_and_come_back(client, direct, maps):
    await maps.create("a", labels={"ours": "yes"})
    await maps.create("other")
    async with following(client, maps, selectors={"labelSelector": "ours"}) as informer:
        for value in (None, "yes"):
            await direct.patch(
                CONFIG_MAPS, maps.key("a"), {"metadata": {"labels": {"ours": value}}}
            )
        await until(lambda: len(informer.changes) == 3)
    assert informer.changes == [("a", None, 0), ("a", 0, None), ("a", None, 0)]


async def test_one_who_may_not_watch_lists_instead(client, proxy, maps):
    proxy.refuse(403, "WATCH", times=math.inf)
    async with following(client, maps) as informer:
        await maps.create("a")
        await until(informer.values)
        assert informer.contents() == {"a": 0}
