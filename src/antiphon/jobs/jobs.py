"""Accepting, following and cancelling background responses."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Self
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from antiphon.engine import Engine, Run, stored_form
from antiphon.jobs.attempt import Attempt
from antiphon.jobs.local import LocalQueue, Queue
from antiphon.store.database import StoreError
from antiphon.store.dialects import Postgres
from antiphon.store.jobs import CANCEL, Batch, Job, JobStore
from antiphon.store.responses import Stored
from antiphon.wire.request import Request

_log = logging.getLogger(__name__)
_RETRY_SECONDS = 1
_POLL_SECONDS = 5
_BEYOND_ANY_EVENT = 2**31 - 1


class Jobs:
    def __init__(self, engine: Engine) -> None:
        self._attempts: WeakValueDictionary[str, Attempt] = WeakValueDictionary()
        """The jobs that run in this process."""
        self._engine = engine
        self._store = JobStore(engine.database)
        self.queue = self._choose_queue()
        self._news: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        """For each response that someone follows, an event that its next commit sets."""
        self._arriving: defaultdict[str, set[str]] = defaultdict(set)
        """Each tenant's jobs that are being submitted, which the store may not have yet."""

    @classmethod
    @asynccontextmanager
    async def open(cls, engine: Engine) -> AsyncIterator[Self]:
        """Take up the jobs that were cut off. Leaving the context cuts them off again."""
        jobs = cls(engine)
        try:
            await jobs.queue.start()
            yield jobs
        finally:
            await jobs.queue.close()

    def _choose_queue(self) -> Queue:
        database = self._engine.database
        if not isinstance(database.dialect, Postgres):
            return LocalQueue(self._store, self._work)
        from antiphon.jobs.shared import SharedQueue

        return SharedQueue(database, database.dialect, self._work, self._hear)

    async def submit(self, request: Request, run: Run) -> None:
        """Queue a request that `run` was prepared from. It is durable on return. Raises `ApiError`."""
        lines: list[bytes] = []
        run.response.status = "queued"
        run.output.listener = lambda event: lines.append(msgspec.json.encode(event))
        run.output.announce("created")
        run.output.announce("queued")
        tenant = run.plan.tenant
        # Its tools may hold credentials, so the request is sealed, and is deleted when the job ends.
        job = Job(
            run.response.id, tenant, self._engine.codec(tenant).seal(replace(request, input=None), "request")
        )

        # A client that hangs up must not leave a job that nobody starts.
        await asyncio.shield(self._admit(job, stored_form(run), Batch(len(lines) - 1, b"\n".join(lines))))

    async def _admit(self, job: Job, stored: Stored, first: Batch) -> None:
        arriving = self._arriving[job.tenant]
        ahead = list(arriving)
        arriving.add(job.response_id)
        try:
            self._engine.check_room(job.tenant, len(ahead) + await self._store.count(job.tenant, ahead))
            await self._store.create(job, stored, first)
        finally:
            arriving.remove(job.response_id)
        await self.queue.put(job.response_id)

    async def _work(self, response_id: str) -> None:
        """Bring a job to its end."""
        while True:
            attempt = Attempt(self._engine, self._store, response_id, lambda: self._hear(response_id))
            self._attempts[response_id] = attempt
            try:
                return await attempt.make()
            except StoreError as error:
                _log.warning("%s waits for the database: %s", response_id, error.message)
            await asyncio.sleep(_RETRY_SECONDS)

    def _hear(self, notice: str) -> None:
        """A notice from this node or another."""
        if notice.startswith(CANCEL):
            if attempt := self._attempts.get(notice.removeprefix(CANCEL)):
                attempt.cancel()
        elif news := self._news.pop(notice, None):
            news.set()

    async def follow(self, response_id: str, after: int) -> AsyncIterator[list[bytes]]:
        """The committed events after number `after`, to the last. A slow reader holds nothing up.

        An empty batch comes now and then while nothing happens. Raises `StoreError`.
        """
        more = True
        while more:
            news = self._news.setdefault(response_id, asyncio.Event())
            lines, more = await self._store.events_after(response_id, after)
            after += len(lines)
            yield lines
            if more and not lines:
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), _POLL_SECONDS)

    async def cancel(self, response_id: str) -> None:
        """Return once the response has ended, if it is a job. Raises `StoreError`."""
        while await self._store.cancel(response_id):  # Again and again, since a notice can be lost.
            self._hear(CANCEL + response_id)
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    async for _ in self.follow(response_id, _BEYOND_ANY_EVENT):
                        pass
