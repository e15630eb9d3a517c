"""Transactions that run on threads of their own, so that no event loop waits for the database."""

import asyncio
import contextlib
import queue
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from muster.history.database import dialects, migrate, ownership
from muster.history.database.url import describe, parse_url
from muster.history.errors import Rejected, Unavailable

TIMEOUT = 30.0  # seconds for one transaction, with its wait for a thread
READERS = 4
_T = TypeVar("_T")


class _Transaction(Generic[_T]):
    def __init__(self, work: Callable[[Connection], _T], *, writes: bool) -> None:
        self.work = work
        self.writes = writes
        self.outcome = Future[_T]()
        self._lock = threading.Lock()
        self._interrupt: Callable[[], None] | None = None
        self._abandoned = False

    def attach(self, interrupt: Callable[[], None] | None) -> None:
        with self._lock:
            if interrupt and self._abandoned:
                raise Unavailable("nobody waits for this transaction any more")
            self._interrupt = interrupt

    def abandon(self) -> None:
        with self._lock, contextlib.suppress(OSError, sqlite3.Error):
            self._abandoned = True
            if self._interrupt:
                self._interrupt()


class Database:
    """Any event loop may use it. It connects, and migrates the schema, when it is first used.

    Its threads are daemons, since a `ThreadPoolExecutor` would keep the process from ending for as
    long as a server hangs.
    """

    def __init__(self, url: str, timeout: float = TIMEOUT) -> None:
        self._url = url
        self.timeout = timeout
        self.cluster = ""  # once it has this UID, the database of any other cluster is refused
        self._engine: Engine | None = None
        self._opening = threading.Lock()
        self._reads = queue.SimpleQueue[_Transaction[Any] | None]()
        self._writes = queue.SimpleQueue[_Transaction[Any] | None]()
        self._queues = [self._writes, *[self._reads] * READERS]
        for each in self._queues:
            threading.Thread(target=self._serve, args=[each], name="history", daemon=True).start()

    def __str__(self) -> str:
        try:
            return describe(parse_url(self._url))
        except Unavailable:
            return "the history's database"

    async def read(self, work: Callable[[Connection], _T]) -> _T:
        return await self._submit(self._reads, _Transaction(work, writes=False))

    async def write(self, work: Callable[[Connection], _T]) -> _T:
        """Writes take turns, across all replicas. One that raises may have been committed."""
        return await self._submit(self._writes, _Transaction(work, writes=True))

    def close(self) -> None:
        for each in self._queues:
            each.put(None)
        if self._engine:
            self._engine.dispose()

    async def _submit(
        self, into: queue.SimpleQueue[_Transaction[Any] | None], transaction: _Transaction[_T]
    ) -> _T:
        into.put(transaction)
        try:
            async with asyncio.timeout(self.timeout):  # Python 3.11's `wait_for` can lose a cancel
                return await asyncio.wrap_future(transaction.outcome)
        except TimeoutError:
            raise Unavailable(f"{self}: no answer in {self.timeout:g} s") from None
        finally:
            transaction.abandon()

    # The rest runs on the threads.

    def _serve(self, source: queue.SimpleQueue[_Transaction[Any] | None]) -> None:
        while transaction := source.get():
            if transaction.outcome.set_running_or_notify_cancel():
                try:
                    transaction.outcome.set_result(self._run(transaction))
                except Exception as error:
                    transaction.outcome.set_exception(self._explained(error))
            del transaction  # or its rows would stay in memory until the next one comes

    def _run(self, transaction: _Transaction[_T]) -> _T:
        try:
            return self._run_once(transaction)
        except DBAPIError as error:
            if not error.connection_invalidated:
                raise
        # The server has restarted since the connection was last used. All work is idempotent.
        return self._run_once(transaction)

    def _run_once(self, transaction: _Transaction[_T]) -> _T:
        with self._open().connect() as connection, dialects.interrupter(connection) as interrupt:
            transaction.attach(interrupt)
            try:
                dialects.begin(connection, self.timeout, writes=transaction.writes)
                # Asked each time, since a newer replica may migrate it at any moment.
                if not migrate.is_current(connection):
                    connection.rollback()
                    transaction.attach(None)  # a migration takes as long as it takes
                    self._migrate(connection)
                    transaction.attach(interrupt)
                    dialects.begin(connection, self.timeout, writes=transaction.writes)
                if self.cluster:
                    ownership.require(connection, self.cluster, claims=transaction.writes)
                result = transaction.work(connection)
                connection.commit()
                return result
            finally:
                transaction.attach(None)

    def _migrate(self, connection: Connection) -> None:
        with migrate.ONE_AT_A_TIME:
            dialects.begin(connection, 0, writes=True)
            if not migrate.is_current(connection):
                migrate.migrate(connection)
            connection.commit()

    def _open(self) -> Engine:
        with self._opening:
            if self._engine is None:
                engine = dialects.open_engine(parse_url(self._url), len(self._queues))
                engine.connect().close()  # SQLite lets only one connection at a time turn on WAL
                self._engine = engine
            return self._engine

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, DBAPIError):
            kind = Rejected if isinstance(error, DataError | IntegrityError) else Unavailable
            return kind(f"{self}: {' '.join(str(error.orig).split())}")
        return type(error)(f"{self}: {error}") if isinstance(error, Unavailable) else error
