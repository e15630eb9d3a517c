"""Fixtures that run a test on SQLite and on a real PostgreSQL."""

import contextlib

import pytest

from muster.history.database.engine import Database
from muster.history.store import Store
from tests.history.jobs import NOW, clock


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "history? 100%.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(url):
    with contextlib.closing(Database(url, timeout=120)) as database:
        yield database


@pytest.fixture
def store(database):
    return Store(database, lambda: clock(NOW))
