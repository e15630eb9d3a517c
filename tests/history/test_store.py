"""The history's questions, each on SQLite and on PostgreSQL."""

import json
import random
from functools import partial

import pytest
from msgspec.structs import astuple, replace
from sqlalchemy import func, select

from muster.api.errors import BadField
from muster.core.model.causes import Cause
from muster.history.database import logs, schema
from muster.history.database.retention import prune
from muster.history.records import GroupBy, JobFilter, UsageQuery
from muster.history.store import Store
from muster.history.usage import usage_of
from muster.view.jobs import State
from tests.history.jobs import NOW, at, attempt, change, clock, lines, log, series_of, write

ODD = "a\0b'; -- %_\\ \U0001f600 " + "".join(map(chr, range(0x4E00, 0x5E00)))


async def test_jobs_are_found_by_each_filter_and_page(database, store):
    manifest = {"metadata": {"name": ODD, "managedFields": []}, "status": {}}
    await write(
        database,
        change("sweep-1", State.FAILED, uid="old", user="ann", created=1, ended=2, deleted=3),
        change("sweep-1", uid="new", user="bob", created=1, manifest=json.dumps(manifest).encode()),
        change("sweep-12", State.SUCCEEDED, user="ann", created=4, ended=6, queue="other"),
        change("sweep.x", namespace="prod", created=5, user=ODD, reason=ODD, queue=ODD),
        change("broken", namespace="prod", created=6, manifest=b'{"a": 1e999999}'),
    )
    everything = ["broken", "sweep.x", "sweep-12", "old", "new"]
    for wanted, uids in [
        (JobFilter(), everything),
        (JobFilter(()), []),
        (JobFilter(("prod", "none")), ["broken", "sweep.x"]),
        (JobFilter(user="ann"), ["sweep-12", "old"]),
        (JobFilter(user=ODD, queue=ODD), ["sweep.x"]),
        (JobFilter(queue="other"), ["sweep-12"]),
        (JobFilter(queue="local"), everything),
        (JobFilter(states=(State.FAILED, State.SUCCEEDED)), ["sweep-12", "old"]),
        (JobFilter(name="sweep-1"), ["old", "new"]),
        (JobFilter(name="sweep-*"), ["sweep-12", "old", "new"]),
        (JobFilter(name="sweep.*"), ["sweep.x"]),
        (JobFilter(name="sweep?[!0-9]"), ["sweep.x"]),
        (JobFilter(name="*-[0-9][23]"), ["sweep-12"]),
        *(
            (JobFilter(name=glob), [])
            for glob in ("sweep_*", "%*", "[", "[9-0]*", "(*\\", ODD + "*")
        ),
        (JobFilter(since=at(5)), ["broken", "sweep.x", "sweep-12", "new"]),
        (JobFilter(created_after=at(5)), ["broken", "sweep.x"]),
    ]:
        assert [each.job.uid for each in (await store.jobs(wanted)).jobs] == uids, wanted

    pages = [await store.jobs(JobFilter(limit=2))]
    await write(database, change("later", created=9))
    while pages[-1].next:
        pages.append(await store.jobs(JobFilter(limit=2, after=pages[-1].next)))
    assert [each.job.uid for page in pages for each in page.jobs] == everything
    with pytest.raises(BadField, match="after"):
        await store.jobs(JobFilter(after="yesterday"))

    latest = await store.job(JobFilter(("lab",), name="sweep-1"))
    assert (latest.job.uid, latest.manifest) == ("new", {"metadata": {"name": ODD}})
    assert (await store.job(JobFilter(uid="old"))).deleted_at == at(3)
    assert (await store.job(JobFilter(uid="sweep.x"))).job.reason == ODD
    assert await store.job(JobFilter(("prod",), uid="old")) is None


def versions_of_a_job(dice, name):
    """Its attempts start, end, and have their causes corrected."""
    owner = {key: dice.choice("xyz") for key in ("namespace", "queue", "user")}
    now, done = dice.uniform(0, 40), []
    for number in range(1, dice.randint(2, 4)):
        times = [now := now + dice.choice((0.2, 1, 12)) * dice.random() for _ in range(3)]
        shape = {"number": number, "gpus": dice.choice((0, 0.5, 8))}
        versions = [attempt(*times[:count], **shape) for count in (1, 2)]
        versions += [attempt(*times, dice.choice(list(Cause)), **shape) for _ in range(2)]
        for each in versions[: dice.choice((1, 2, 4, 4, 4))]:
            yield change(name, State.RUNNING, *done, each, **owner)
        done.append(each)


def flat(rows):
    return {(row.name, n): value for row in rows for n, value in enumerate(astuple(row)[1:])}


async def test_the_rollups_give_what_the_attempts_do(database, store):
    dice = random.Random(1)
    jobs = [list(versions_of_a_job(dice, f"job-{number}")) for number in range(20)]
    for step in range(12):
        batch = [versions[step] for versions in jobs if step < len(versions)]
        await write(database, *batch, *batch[:5])
        await write(database, *batch[5:10])
    records = (await store.jobs(JobFilter())).jobs
    charged = sum(each.gpu_seconds(clock(NOW)) for record in records for each in record.attempts)
    whole = await store.usage(UsageQuery(at(0)))
    assert sum(row.total for row in whole) == pytest.approx(charged / 3600)

    for _ in range(8):
        since = dice.choice((dice.uniform(0, 50), dice.randrange(30), 24))
        until = dice.choice((None, since + 0.1, since + dice.uniform(0, 70)))
        namespaces = dice.choice((None, ("x", "y")))
        query = UsageQuery(at(since), at(until), dice.choice(list(GroupBy)), namespaces)
        same = partial(pytest.approx, abs=1e-5)
        assert flat(await store.usage(query)) == same(flat(usage_of(records, query, clock(NOW))))
        step = dice.choice((1800, 3600, 6 * 3600, 86400))
        got, right = (
            await store.usage_series(query, step),
            series_of(records, query, step, clock(NOW)),
        )
        assert [each.start for each in got] == [each.start for each in right]
        assert [flat(each.usage) for each in got] == [same(flat(each.usage)) for each in right]
    with pytest.raises(BadField, match="longer step"):
        await store.usage_series(UsageQuery(at(0)), 1)


async def test_logs_are_kept_once_and_only_for_their_namespace(store):
    first = log(lines(1, 2) + b"\0\xff", final=True)
    second = log(lines(3), run=1, attempt=2, rank=ODD)
    await store.store_logs([second, first, replace(first, text=b"\xff", cut=True)])
    await store.store_logs([replace(first, text=lines(2), final=False), second])
    assert await store.logs("lab", "a") == [replace(each, text=b"") for each in (first, second)]
    assert await store.log("lab", "a", first.id) == first
    assert await store.final_logs(["p", *map(str, range(6000))]) == {first.id}
    assert await store.logs("prod", "a") == []
    assert await store.log("prod", "a", first.id) is None
    assert await store.log("lab", "a", first.id._replace(run=2**70)) is None


async def test_a_log_that_cannot_be_stored_holds_up_no_other(store):
    good = [log(b"", run=run) for run in (0, 1)]
    await store.store_logs([good[0], log(b"", run=2**70), good[1]])
    assert await store.logs("lab", "a") == good


async def test_a_job_with_too_many_logs_loses_its_oldest_alone(database, store, monkeypatch):
    monkeypatch.setattr(logs, "PER_JOB", 3 * logs.OVERHEAD)  # there is room for two
    other = log(b"", job_uid="b", pod_uid="q")
    for hour, each in enumerate([other, *(log(lines(1), run=run) for run in range(4))]):
        await Store(database, partial(clock, hour)).store_logs([each])
    assert [each.run for each in await store.logs("lab", "a")] == [2, 3]
    assert await store.logs("lab", "b") == [other]


async def test_the_retention_deletes_in_batches_and_spares_live_jobs(database, store):
    ran = State.SUCCEEDED, attempt(1, 1, 2, Cause.SUCCEEDED)
    old = [change(f"old-{n}", *ran, ended=2, deleted=3, manifest=b"{}") for n in range(5)]
    recent = change("recent", State.RUNNING, attempt(47, 47), deleted=51)
    await write(database, *old, change("live", *ran, ended=2), recent)
    uids = ["old-0", "old-0", "old-0", "old-4", "live", "recent", "never-recorded"]
    early = Store(database, lambda: clock(2))
    await early.store_logs([log(b"", job_uid=uid, run=run) for run, uid in enumerate(uids)])

    def counts(connection):
        tables = schema.metadata.tables.items()
        return {name: connection.scalar(select(func.count()).select_from(t)) for name, t in tables}

    left = await database.read(counts)
    while await database.write(partial(prune, before=clock(50), batch=2)):
        before, left = left, await database.read(counts)
        assert 0 < max(before[name] - left[name] for name in left) <= 2
    kept = {"jobs": 2, "records": 2, "logs": 2, "charges": 1, "rollups": 4}
    assert {name: count for name, count in left.items() if count} == kept
    assert [each.job.name for each in (await store.jobs(JobFilter())).jobs] == ["recent", "live"]
    assert [row.total for row in await store.usage(UsageQuery(at(0)))] == [3]
