"""Sharing jobs between nodes, with Procrastinate on Postgres. It needs the extra `postgres`."""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from functools import partial

import procrastinate
import psycopg
import sqlalchemy
from procrastinate.connector import Notify
from procrastinate.exceptions import AlreadyEnqueued, ConnectorException
from procrastinate.jobs import Status
from procrastinate.worker import Worker
from psycopg.conninfo import make_conninfo
from psycopg_pool import AsyncConnectionPool

from antiphon.jobs.local import Work
from antiphon.store.database import Database
from antiphon.store.dialects import CHANNEL, Postgres
from antiphon.wire.ids import earliest_id

_log = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 2
_STALL_SECONDS = 15
_POLL_SECONDS = 1
_STOP_SECONDS = 5
_ORPHANS = sqlalchemy.text(
    "SELECT response_id FROM jobs WHERE response_id < :settled AND response_id NOT IN"
    " (SELECT queueing_lock FROM procrastinate_jobs"
    "  WHERE task_name = 'antiphon.respond' AND status IN ('todo', 'doing'))"
)


async def _keep_up(loop: Callable[[], Awaitable[None]]) -> None:
    """Run it again whenever it ends, as it does when the database restarts."""
    task = asyncio.current_task()
    while task and not task.cancelling():  # A loop that fails as it is cancelled hides the cancellation.
        try:
            await loop()
        except Exception as error:
            _log.warning("The job queue lost its database (%s), and tries again", type(error).__name__)
        await asyncio.sleep(_POLL_SECONDS)


class _Connector(procrastinate.PsycopgConnector):
    async def listen_notify(self, on_notification: Notify, channels: Iterable[str]) -> None:
        """A worker whose listener fails would cut off all its jobs, however short the outage."""
        await _keep_up(partial(super().listen_notify, on_notification, channels))


class SharedQueue:
    """The `jobs` table says what is unfinished, and the queue only who works on it.

    Procrastinate does not fence. Each attempt's epoch keeps an earlier one from writing, and the sweep puts
    back whatever is missing from the queue.
    """

    def __init__(
        self, database: Database, dialect: Postgres, work: Work, hear: Callable[[str], None]
    ) -> None:
        self._database = database
        self._conninfo = make_conninfo(**dialect.parameters)
        self._hear = hear
        self._loops: list[asyncio.Task[None]] = []
        connector = _Connector(
            conninfo=self._conninfo,
            min_size=1,
            max_size=4,
            # Without transactions, a node that freezes holds no lock on the queue.
            configure=lambda connection: connection.set_autocommit(True),
            # Start afresh now and then, or the pool's backoff would outlast a long outage by as much again.
            reconnect_timeout=3,
            reconnect_failed=AsyncConnectionPool.check,
        )
        self._app = procrastinate.App(connector=connector)
        self._worker = Worker(
            self._app,
            concurrency=sys.maxsize,  # Under a shared bound, one tenant's jobs could keep another's out.
            install_signal_handlers=False,
            fetch_job_polling_interval=_POLL_SECONDS,  # No notice announces a retried job.
            update_heartbeat_interval=_HEARTBEAT_SECONDS,
            stalled_worker_timeout=_STALL_SECONDS,
            shutdown_graceful_timeout=0,
            delete_jobs="always",
        )
        self._running: asyncio.Task[None] | None = None

        # A job that is cut off by a shutdown is retried, which hands it to the next node.
        @self._app.task(name="antiphon.respond", retry=procrastinate.RetryStrategy(linear_wait=1))
        async def respond(response_id: str) -> None:
            try:
                await work(response_id)
            except Exception:  # Procrastinate does not report a failure that it retries.
                _log.exception("An attempt at %s failed", response_id)
                raise

        self._task = respond

    @property
    def ready(self) -> bool:
        return self._running is not None and not self._running.done()

    async def start(self) -> None:
        await self._database.write(self._install)
        await self._app.open_async()
        self._loops = [
            asyncio.create_task(_keep_up(each)) for each in (self._work, self._listen, self._sweep)
        ]

    def _install(self, connection: sqlalchemy.Connection) -> None:
        self._database.dialect.lock_schema(connection)
        if not sqlalchemy.inspect(connection).has_table("procrastinate_jobs"):
            connection.exec_driver_sql(self._app.schema_manager.get_schema().replace("%", "%%"))

    async def put(self, response_id: str) -> None:
        with suppress(AlreadyEnqueued, ConnectorException):  # The sweep makes up for a failure.
            await self._task.configure(queueing_lock=response_id).defer_async(response_id=response_id)

    async def _work(self) -> None:
        """A failed heartbeat ends it. The worker is never cancelled, since it can miss that as it starts."""
        self._running = asyncio.create_task(self._worker.run())  # type: ignore[no-untyped-call]
        await asyncio.shield(self._running)

    async def _listen(self) -> None:
        async with await psycopg.AsyncConnection.connect(self._conninfo, autocommit=True) as connection:
            await connection.execute(f"LISTEN {CHANNEL}")
            async for notice in connection.notifies():
                self._hear(notice.payload)

    async def _sweep(self) -> None:
        manager = self._app.job_manager
        while True:
            for job in await manager.get_stalled_jobs(seconds_since_heartbeat=_STALL_SECONDS):
                # A new entry, since a stalled node that wakes will finish or retry the one that it knows.
                with suppress(ConnectorException):  # Another node was quicker.
                    await manager.finish_job(job, Status.ABORTED, delete_job=True)
                    await self.put(str(job.queueing_lock))
            settled = earliest_id("resp", time.time() - _STALL_SECONDS)
            for response_id in await self._database.scalars(_ORPHANS.bindparams(settled=settled)):
                await self.put(response_id)
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def hand_over(self) -> None:
        await _cancel(self._loops[:1])
        if self._running and not self._running.done():
            self._worker.stop()  # type: ignore[no-untyped-call]
            await asyncio.wait([self._running], timeout=_STOP_SECONDS)
            self._running = None

    async def close(self) -> None:
        await self.hand_over()
        await _cancel(self._loops)
        await self._app.close_async()


async def _cancel(tasks: list[asyncio.Task[None]]) -> None:
    """Again and again, since psycopg can swallow a cancellation that arrives together with a connection."""
    while unfinished := [task for task in tasks if task.cancel()]:
        await asyncio.wait(unfinished, timeout=0.1)
