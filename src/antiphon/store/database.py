"""Running SQL off the event loop, with concurrent writes sharing one commit."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import sqlalchemy
from sqlalchemy import Connection, Executable, Select
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from antiphon.config import ConfigError
from antiphon.store.dialects import dialect_of
from antiphon.store.schema import REVISION
from antiphon.wire.errors import ApiError

T = TypeVar("T")
Work = Callable[[Connection], T]

_log = logging.getLogger(__name__)


class StoreError(ApiError):
    def __init__(self, error: SQLAlchemyError) -> None:
        super().__init__(f"The database failed: {_cause(error)}.", status=503, code="storage_error")


class Database:
    """Opening it brings the schema up to date. Raises `ConfigError`."""

    def __init__(self, url: str) -> None:
        try:
            self.dialect = dialect_of(url)
            self._engine = self.dialect.engine
            self._migrate()
        except (SQLAlchemyError, OSError, ValueError) as error:
            raise ConfigError(f"Cannot open the database: {_cause(error)}.") from None
        self._readers = ThreadPoolExecutor(4, "antiphon-read")
        self._writer = ThreadPoolExecutor(1, "antiphon-write")
        self._queue: list[tuple[Work[Any], asyncio.Future[Any]]] = []
        self._committer: asyncio.Task[None] | None = None
        self._closing = False

    def _migrate(self) -> None:
        with self._engine.begin() as connection:
            self.dialect.lock_schema(connection)
            found = None
            if sqlalchemy.inspect(connection).has_table("alembic_version"):
                found = connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar()
            if found == REVISION:
                return
            if found and found > REVISION:
                raise ConfigError("The database was written by a newer Antiphon. Upgrade to open it.")
            from alembic import command, config  # Slow to import, and seldom needed.

            settings = config.Config(attributes={"connection": connection})
            settings.set_main_option("script_location", "antiphon.store:migrations")
            command.upgrade(settings, "head")

    async def read(self, work: Work[T]) -> T:
        """Raises `StoreError`."""
        return await asyncio.get_running_loop().run_in_executor(self._readers, self._read, work)

    async def scalars(self, query: Executable) -> Sequence[Any]:
        return await self.read(lambda connection: connection.scalars(query).all())

    def _read(self, work: Work[T]) -> T:
        try:
            return self._patiently(self._engine.connect, work)
        except SQLAlchemyError as error:
            raise StoreError(error) from error

    def write(self, work: Work[T]) -> asyncio.Future[T]:
        """Queue `work`, which may be run more than once. Writes commit in order, even if nobody waits.

        The future resolves once the work is durable, or raises `StoreError`.
        """
        done = asyncio.get_running_loop().create_future()
        self._queue.append((work, done))
        self._committer = self._committer or asyncio.create_task(self._commit_queue())
        return done

    async def write_once(self, work: Work[object], evidence: Callable[[], Select[Any]]) -> None:
        """A commit may succeed although its answer is lost. If `evidence` finds a row, this one did."""
        tried = False

        def write(connection: Connection) -> None:
            nonlocal tried
            if not (tried and connection.execute(evidence()).first()):
                tried = True
                work(connection)

        await self.write(write)

    async def execute(self, *statements: Executable) -> int:
        """Write in one transaction, and return how many rows the first statement changed."""
        counts = await self.write(
            lambda connection: [connection.execute(each).rowcount for each in statements]
        )
        return counts[0]

    async def erase(self, *statements: Executable) -> int:
        """Like `execute`, but what it deletes also leaves the database's files."""
        count = await self.execute(*statements)
        await asyncio.get_running_loop().run_in_executor(self._writer, self._read, self.dialect.scrub)
        return count

    async def _commit_queue(self) -> None:
        loop = asyncio.get_running_loop()
        while self._queue:
            batch, self._queue = self._queue, []
            results = await loop.run_in_executor(self._writer, self._commit, [work for work, _ in batch])
            for (_, done), result in zip(batch, results, strict=True):
                if not done.cancelled():
                    (done.set_exception if isinstance(result, Exception) else done.set_result)(result)
        self._committer = None

    def _commit(self, batch: list[Work[Any]]) -> list[Any]:
        try:
            return self._patiently(
                self._engine.begin, lambda connection: [work(connection) for work in batch]
            )
        except Exception as error:
            if len(batch) > 1 and not _is_outage(error):  # One write's fault must not fail the others.
                return [self._commit([work])[0] for work in batch]
            if isinstance(error, SQLAlchemyError):
                _log.error("A write to the database failed: %s", _cause(error))
                return [StoreError(error) for _ in batch]
            return [error]

    def _patiently(self, connect: Callable[[], AbstractContextManager[Connection]], work: Work[T]) -> T:
        """Wait out a restart of the database's server."""
        deadline = time.monotonic() + self.dialect.patience
        while True:
            try:
                with connect() as connection:
                    return work(connection)
            except DBAPIError as error:
                if self._closing or not _is_outage(error) or time.monotonic() >= deadline:
                    raise
            time.sleep(0.2)

    async def close(self) -> None:
        self._closing = True
        if self._committer:
            await self._committer
        self._readers.shutdown()
        self._writer.shutdown()
        self._engine.dispose()


def _is_outage(error: Exception) -> bool:
    """Whether the connection was lost, or could not be made."""
    return isinstance(error, DBAPIError) and (error.connection_invalidated or error.statement is None)


def _cause(error: Exception) -> str:
    """The driver's own words, without the statement that SQLAlchemy adds."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0].rstrip(".")
