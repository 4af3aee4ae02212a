"""Sharing jobs between nodes, with Procrastinate on Postgres. It needs the extra `postgres`."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import procrastinate
import psycopg
import sqlalchemy
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException

from antiphon.jobs.local import Work
from antiphon.store.database import Database
from antiphon.store.dialects import CHANNEL, Postgres
from antiphon.wire.ids import earliest_id

_log = logging.getLogger(__name__)
logging.getLogger("procrastinate").setLevel(logging.WARNING)

HEARTBEAT_SECONDS = 3
STALL_SECONDS = 20
_CONCURRENCY = 1000
_ORPHANS = sqlalchemy.text(
    "SELECT response_id FROM jobs WHERE response_id < :settled AND response_id NOT IN"
    " (SELECT args ->> 'response_id' FROM procrastinate_jobs WHERE task_name = 'antiphon.respond')"
)


class SharedQueue:
    """The `jobs` table says what is unfinished, and the queue only who works on it.

    Procrastinate does not fence, so a node that wakes from a stall may remove another's entry. The sweep puts
    back whatever is missing, and each attempt's epoch keeps an earlier one from writing.
    """

    def __init__(
        self, database: Database, dialect: Postgres, work: Work, hear: Callable[[str], None]
    ) -> None:
        self._database = database
        self._dialect = dialect
        self._hear = hear
        self._down: set[str] = set()
        self._loops: list[asyncio.Task[None]] = []
        connector = procrastinate.PsycopgConnector(conninfo=dialect.conninfo, min_size=1, max_size=4)
        self._app = procrastinate.App(connector=connector)

        # A job that is cut off by a shutdown is retried, which hands it to the next node at once.
        @self._app.task(name="antiphon.respond", retry=procrastinate.RetryStrategy(max_attempts=100))
        async def respond(response_id: str) -> None:
            await work(response_id)

        self._task = respond

    @property
    def ready(self) -> bool:
        return not self._down

    async def start(self) -> None:
        await self._database.write(self._install)
        await self._app.open_async()
        self._loops = [
            asyncio.create_task(self._keep(each)) for each in (self._work, self._listen, self._sweep)
        ]

    def _install(self, connection: sqlalchemy.Connection) -> None:
        self._dialect.lock_schema(connection)
        if not sqlalchemy.inspect(connection).has_table("procrastinate_jobs"):
            connection.exec_driver_sql(self._app.schema_manager.get_schema().replace("%", "%%"))

    async def put(self, response_id: str) -> None:
        with suppress(AlreadyEnqueued, ConnectorException):  # The sweep makes up for a failure.
            await self._task.configure(queueing_lock=response_id).defer_async(response_id=response_id)

    async def _keep(self, loop: Callable[[], Awaitable[None]]) -> None:
        """A failed heartbeat stops a worker, and a restart of the database ends every connection."""
        task = asyncio.current_task()
        while task and not task.cancelling():
            self._down.discard(loop.__name__)
            try:
                await loop()
            except Exception as error:
                _log.warning("The job queue lost its database (%s), and tries again", type(error).__name__)
            self._down.add(loop.__name__)
            await asyncio.sleep(1)

    async def _work(self) -> None:
        await self._app.run_worker_async(
            concurrency=_CONCURRENCY,
            install_signal_handlers=False,
            update_heartbeat_interval=HEARTBEAT_SECONDS,
            stalled_worker_timeout=STALL_SECONDS,
            shutdown_graceful_timeout=0,
            delete_jobs="always",
        )

    async def _listen(self) -> None:
        async with await psycopg.AsyncConnection.connect(
            self._dialect.conninfo, autocommit=True
        ) as connection:
            await connection.execute(f"LISTEN {CHANNEL}")
            async for notice in connection.notifies():
                self._hear(notice.payload)

    async def _sweep(self) -> None:
        manager = self._app.job_manager
        while True:
            for job in await manager.get_stalled_jobs(seconds_since_heartbeat=STALL_SECONDS):
                with suppress(ConnectorException):  # Another node was quicker.
                    await manager.retry_job(job)
            settled = earliest_id("resp", time.time() - STALL_SECONDS / 2)
            for response_id in await self._database.scalars(_ORPHANS.bindparams(settled=settled)):
                await self.put(response_id)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def hand_over(self) -> None:
        self._loops[0].cancel()
        await asyncio.wait(self._loops[:1], timeout=STALL_SECONDS / 2)

    async def close(self) -> None:
        for loop in self._loops:
            if not loop.cancelling():
                loop.cancel()
        if self._loops:
            await asyncio.wait(self._loops, timeout=STALL_SECONDS / 2)
        await self._app.close_async()
