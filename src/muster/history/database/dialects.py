"""All that differs between SQLite and PostgreSQL."""

import contextlib
import os
import re
import socket
import sqlite3
import string
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from sqlalchemy import (
    URL,
    ColumnElement,
    Connection,
    Engine,
    Table,
    create_engine,
    event,
    false,
    text,
)
from sqlalchemy.dialects import postgresql, sqlite

CONNECT_TIMEOUT = 10  # seconds
WRITERS_LOCK = int.from_bytes(b"muster")  # the key of an advisory lock
_IN_NAMES = f"{string.ascii_lowercase}{string.digits}.-"  # last, a `-` makes no range
# For one transaction, and not for the connection, which PgBouncer would share with others.
_TIMEOUTS = text(
    "SELECT set_config('statement_timeout', :ms, true),"
    " set_config('idle_in_transaction_session_timeout', :ms, true), set_config('jit', 'off', true)"
)


def open_engine(url: URL, connections: int) -> Engine:
    """It connects when it is first used."""
    shared: dict[str, Any] = {"pool_size": connections, "hide_parameters": True}
    if url.drivername == "sqlite":
        engine = create_engine(url, connect_args={"timeout": CONNECT_TIMEOUT}, **shared)
        event.listen(engine, "connect", _set_up_sqlite)
        return engine
    defaults = {"connect_timeout": CONNECT_TIMEOUT, "application_name": "muster"}
    arguments = {name: value for name, value in defaults.items() if name not in url.query}
    fixed = {"prepare_threshold": None, "client_encoding": "utf8"}
    return create_engine(url, connect_args=arguments | fixed, **shared)


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # `begin` does that, for DDL and reads too
    connection.execute("PRAGMA journal_mode = WAL")  # so that readers never wait for the writer
    connection.execute("PRAGMA synchronous = NORMAL")


def begin(connection: Connection, timeout: float, *, writes: bool) -> None:
    """Start a transaction. A writer holds one lock until its end, and a reader has a snapshot."""
    if _is_sqlite(connection):
        connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
        return
    if not writes:
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
    connection.execute(_TIMEOUTS, {"ms": str(int(timeout * 1000))})
    if writes:
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITERS_LOCK})")


@contextlib.contextmanager
def interrupter(connection: Connection) -> Iterator[Callable[[], None]]:
    """Gives a function with which another thread makes the connection's present call fail.

    A frozen server enforces no timeout, and its kernel keeps the connection alive.
    """
    driver: Any = connection.connection.driver_connection
    if _is_sqlite(connection):
        yield driver.interrupt
    else:
        with socket.socket(fileno=os.dup(driver.fileno())) as same:
            yield lambda: same.shutdown(socket.SHUT_RDWR)


def insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that can take `on_conflict_do_update`."""
    return (sqlite if _is_sqlite(connection) else postgresql).insert(table)  # type: ignore[no-any-return]


def matches(connection: Connection, name: ColumnElement[str], glob: str) -> ColumnElement[bool]:
    """As `fnmatch` matches an object's name.

    Each database reads `[...]` in its own way, so it is given the characters that each part takes.
    """
    parts = [_spelled_out(part) for part in re.findall(r"\[!?[^]]+\]|.", glob, re.DOTALL)]
    if "[]" in parts:
        return false()
    if _is_sqlite(connection):
        return name.bool_op("GLOB")("".join(parts))
    in_regex = {"*": ".*", "?": ".", ".": "[.]"}
    return name.regexp_match(f"^{''.join(in_regex.get(part, part) for part in parts)}$")


def _spelled_out(part: str) -> str:
    if len(part) == 1 and part in f"*?{_IN_NAMES}":
        return part
    return f"[{''.join(each for each in _IN_NAMES if fnmatchcase(each, part))}]"


def _is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"
