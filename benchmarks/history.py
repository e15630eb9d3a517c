"""How quickly the history answers at a million jobs: `python -m benchmarks.history [URL]`.

The URL names an empty PostgreSQL database, which is left full. Without one it uses a SQLite file.
One day of jobs is written as the controller writes it, and SQL copies that to the other days.
"""

import asyncio
import json
import os
import random
import statistics
import sys
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import Any

from sqlalchemy import Connection, MetaData, Table, func, insert, literal, select

from muster.api.k8s.meta import moment
from muster.api.kueue.attempts import Attempt
from muster.core.model.causes import Cause
from muster.history.changes import Change, Wait
from muster.history.database import dialects, writes
from muster.history.database.engine import Database
from muster.history.database.schema import charges, jobs, records, rollups
from muster.history.database.usage import DAY
from muster.history.records import GroupBy, JobFilter, JobRecord, UsageQuery
from muster.history.store import Store
from muster.history.sync.mirror import BATCH
from muster.history.usage import Kind
from muster.view.jobs import JobView, PodCounts, State

DAYS, PER_DAY, RUNNING = 100, 10_000, 10_000
USERS, NAMESPACES, QUEUES = 300, 50, 20
ROUNDS, TARGET = 5, 1.0
COUNT = select(func.count()).select_from(jobs)
MANIFEST = json.dumps({"spec": {f"field{n}": f"value {n}" * 4 for n in range(40)}}).encode()


def change(dice: random.Random, created: float, *, ended: bool) -> Change:
    """Half the attempts take under ten minutes, and a tenth of the jobs are preempted once."""
    user, at, attempts = dice.randrange(USERS), created, list[Attempt]()
    queue, failed = f"queue-{user % NAMESPACES % QUEUES}", dice.random() < 0.2
    last = Cause.CRASHED if failed else Cause.SUCCEEDED
    for cause in [Cause.PREEMPTED, last] if ended and dice.random() < 0.1 else [last]:
        admitted = at + dice.uniform(0, 600)
        at = admitted + 30 + min(dice.lognormvariate(6.4, 1.5), DAY)
        stopped, freed = (moment(at - 5), moment(at)) if ended else (None, None)
        times = moment(admitted), moment(admitted + 30), stopped, freed
        gpus = dice.choice((1, 1, 2, 8))
        attempts.append(Attempt(len(attempts) + 1, *times, cause, queue=queue, gpus=gpus))
    uid, end = str(uuid.UUID(int=dice.getrandbits(128))), attempts[-1].ended_at
    named = "Job", "batch/v1", f"team-{user % NAMESPACES}", f"train-{uid[:6]}", uid, "default"
    state = (State.FAILED if failed else State.SUCCEEDED) if ended else State.RUNNING
    status = state, None, None, int(failed) if ended else None, PodCounts(1, 0, 1, 0)
    dates = moment(created), moment(admitted), end
    view = JobView(*named, *status, {"cpu": 4}, *dates, user=f"user-{user}")
    record = JobRecord(view, queue, attempts=tuple(attempts), deleted_at=end)
    return Change(record, (Wait("Quota", created),), None if ended else "1", MANIFEST)


async def write(database: Database, changes: list[Change]) -> None:
    for start in range(0, len(changes), BATCH):
        await database.write(partial(writes.apply_changes, changes=changes[start : start + BATCH]))


def copy_days(connection: Connection, first: dict[Table, Table], day: int) -> None:
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql("PRAGMA cache_size = -1000000")  # only for filling it
    for table, source in first.items():
        copied: dict[str, Any] = {each.name: each for each in source.c}
        for name in copied.keys() & {"created_at", "began_at", "ended_at", "deleted_at", "day"}:
            copied[name] += day * DAY
        for name in copied.keys() & {"uid", "name"}:
            copied[name] += literal(f"-{day}")
        if table is rollups:
            adding = dialects.insert(connection, table)
            adding = adding.from_select(list(copied), select(*copied.values()).where(literal(True)))
            added = {kind.value: table.c[kind] + adding.excluded[kind] for kind in Kind}
            key = table.primary_key
            connection.execute(adding.on_conflict_do_update(index_elements=key, set_=added))
        else:
            connection.execute(insert(table).from_select(list(copied), select(*copied.values())))


def set_aside(connection: Connection) -> dict[Table, Table]:
    """Copies of the first day's rows."""
    first = {}
    for table in (jobs, records, charges, rollups):
        connection.exec_driver_sql(f"CREATE TABLE first_{table} AS SELECT * FROM {table}")
        first[table] = Table(f"first_{table}", MetaData(), autoload_with=connection)
    return first


async def fill(database: Database, now: float) -> None:
    dice, start = random.Random(0), now - (DAYS + 1) * DAY
    day = [change(dice, start + DAY * n / PER_DAY, ended=True) for n in range(PER_DAY)]
    began = time.process_time()
    await write(database, day)
    print(f"writing a job: {(time.process_time() - began) / PER_DAY * 1000:.2f} ms of our CPU")
    first = await database.write(set_aside)
    for number in range(1, DAYS):
        await database.write(partial(copy_days, first=first, day=number))
    live = [change(dice, now - DAY * dice.uniform(0.1, 1), ended=False) for _ in range(RUNNING)]
    await write(database, live)
    if "PostgreSQL" in str(database):  # as autovacuum would have by now; SQLite gets no such help
        await database.write(lambda connection: connection.exec_driver_sql("ANALYZE"))


def cases(store: Store, now: float) -> Iterator[tuple[str, Callable[[], Awaitable[object]]]]:
    month, team = moment(now - 30 * DAY), ("team-7",)
    filters = {
        "a namespace, 30 days": JobFilter(team, since=month),
        "a user's failed jobs": JobFilter(team, user="user-7", states=(State.FAILED,)),
        "a queue, all namespaces": JobFilter(queue="queue-3", since=month),
        "a glob": JobFilter(team, name="train-a*"),
        "one user, the last two days": JobFilter(user="user-7", since=moment(now - 2 * DAY)),
        "no such queue": JobFilter(queue="none"),
        "a glob that matches nothing": JobFilter(name="*-none-*"),
    }
    for title, wanted in filters.items():
        yield f"jobs: {title}", partial(store.jobs, wanted)
    yield "one job by name", partial(store.job, JobFilter(team, name="train-none"))
    yield "usage: 30 days by queue", partial(store.usage, UsageQuery(month))
    yield "usage: all by user", partial(store.usage, UsageQuery(moment(0), by=GroupBy.USER))
    yield "usage: a namespace", partial(store.usage, UsageQuery(month, namespaces=team))
    yield "series: 30 days by the day", partial(store.usage_series, UsageQuery(month), DAY)
    week = UsageQuery(moment(now - 7 * DAY))
    yield "series: 7 days by the hour", partial(store.usage_series, week, 3600)


async def main(url: str) -> int:
    database, now = Database(url, timeout=3600), time.time()
    if await database.read(lambda connection: connection.scalar(COUNT)):
        sys.exit(f"{database} has jobs in it; give an empty database")
    await fill(database, now)
    database.close()
    return await measure(Database(url), now)


async def measure(database: Database, now: float) -> int:
    store = Store(database, lambda: now)
    total = await database.read(lambda connection: connection.scalar(COUNT))
    print(f"{total:,} jobs in {database}, at a load average of {os.getloadavg()[0]:.1f}")
    slowest = 0.0
    for title, ask in cases(store, now):
        times = []
        for _ in range(ROUNDS):
            began = time.perf_counter()
            await ask()
            times.append(time.perf_counter() - began)
        slowest = max(slowest, statistics.median(times))
        print(f"{title:40} {statistics.median(times) * 1000:6.0f} ms ({max(times) * 1000:.0f})")
    return int(slowest >= TARGET)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(main(sys.argv[1] if sys.argv[1:] else f"{folder}/history.db")))
