"""Opening the database, migrating it, and what happens when it fails."""

import asyncio
import contextlib
import threading

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect

from muster.history.database import dialects, migrate
from muster.history.database.engine import Database
from muster.history.database.schema import metadata
from muster.history.database.url import parse_url
from muster.history.errors import Unavailable
from muster.history.records import JobFilter
from muster.history.store import Store
from tests.history.jobs import change, write
from tests.support.waiting import until


async def test_the_migrations_give_the_declared_schema(database):
    def differences(connection):
        keys = {
            name: inspect(connection).get_pk_constraint(name)["constrained_columns"]
            for name in metadata.tables
        }
        assert keys == {name: t.primary_key.columns.keys() for name, t in metadata.tables.items()}
        return compare_metadata(MigrationContext.configure(connection), metadata)

    assert await database.read(differences) == []
    scripts = ScriptDirectory(str(migrate.SCRIPTS)).walk_revisions()
    assert [each.revision for each in scripts] == [*reversed(migrate.REVISIONS)]


async def test_a_replica_waits_for_another_that_migrates(url, database):
    other = dialects.open_engine(parse_url(url), 1)
    with other.connect() as connection:
        dialects.begin(connection, 0, writes=True)
        migrate.migrate(connection)
        reading = asyncio.create_task(Store(database).jobs(JobFilter()))
        await until(migrate.ONE_AT_A_TIME.locked)
        connection.commit()
    other.dispose()
    assert (await reading).jobs == []


async def test_the_database_of_a_newer_muster_is_left_alone(database, store):
    newer = "UPDATE alembic_version SET version_num = '9999'"
    await database.write(lambda connection: connection.exec_driver_sql(newer))
    for use in (write(database, change("a")), store.jobs(JobFilter())):
        with pytest.raises(Unavailable, match=r"revision 9999.*upgrade muster"):
            await use


async def test_a_frozen_server_costs_a_timeout_and_no_thread(postgres):
    started, ended = threading.Event(), threading.Event()

    def hang(connection):
        with postgres.frozen():
            started.set()
            try:
                connection.exec_driver_sql("SELECT 1")
            finally:
                ended.set()

    with contextlib.closing(Database(postgres.new_database())) as database:
        await write(database, change("a"))
        hanging = asyncio.create_task(database.write(hang))
        await until(started.is_set)
        patience, database.timeout = database.timeout, 0.01
        with pytest.raises(Unavailable, match="no answer"):
            await write(database, change("b"))
        database.timeout = patience
        hanging.cancel()  # as its own timeout would
        await until(ended.is_set)
        await write(database, change("c"))
        assert [each.job.name for each in (await Store(database).jobs(JobFilter())).jobs] == [
            "c",
            "a",
        ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("postgres://muster:hunter2@/db?host={folder}", "PostgreSQL at .*No such file"),
        ("postgresql:///db?host={folder}&password=hunter2", "No such file"),
        ("postgresql://muster:x@hunter2@/db?host={folder}", "%40"),
        ("postgresql://muster:hunter2/db", "cannot be read"),
        ("host={folder} password=hunter2", "cannot be read"),
        ("mysql://muster:hunter2@/db", "not PostgreSQL's"),
        ("{folder}/missing/history.db", "SQLite at .*unable to open"),
    ],
)
async def test_a_bad_url_is_explained_without_its_password(text, message, tmp_path_factory):
    text = text.format(folder=tmp_path_factory.mktemp("db"))
    with contextlib.closing(Database(text)) as bad, pytest.raises(Unavailable, match=message) as e:
        await Store(bad).jobs(JobFilter())
    assert "hunter2" not in str(e.value)


async def test_a_cancellation_that_comes_with_the_answer_is_not_lost(tmp_path):
    """Or the sync would outlive its leader session."""
    with contextlib.closing(Database(str(tmp_path / "history.db"))) as database:
        answered = threading.Event()
        first = asyncio.create_task(database.write(lambda _: None))
        second = asyncio.create_task(database.write(lambda _: answered.set()))
        await asyncio.sleep(0)
        answered.wait()  # it blocks the loop, which has yet to hear of the first answer
        asyncio.get_running_loop().call_soon(first.cancel)
        await asyncio.wait([first, second])
    assert first.cancelled()
