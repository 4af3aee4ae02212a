"""One attempt at a job, from wherever the last one got to."""

import asyncio
from collections.abc import Callable

import msgspec

from antiphon.engine import Engine, Run
from antiphon.engine.output import Output
from antiphon.jobs.journal import Journal
from antiphon.jobs.recovery import restore
from antiphon.store.database import StoreError
from antiphon.store.jobs import Job, JobStore
from antiphon.store.responses import Stored
from antiphon.wire import items
from antiphon.wire.errors import ApiError, internal_error
from antiphon.wire.request import Request
from antiphon.wire.response import Response, is_answer


class Attempt:
    def __init__(
        self, engine: Engine, store: JobStore, response_id: str, committed: Callable[[], None]
    ) -> None:
        self.run: Run | None = None
        self._engine = engine
        self._store = store
        self._response_id = response_id
        self._committed = committed
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled = True
        if self.run:
            self.run.cancel()

    async def make(self) -> None:
        """Cancelling this call leaves the job for a later attempt. Raises `StoreError`."""
        job = await self._store.claim(self._response_id)
        stored = job and await self._engine.responses.get(job.tenant, job.response_id)
        if not job or not stored:
            return
        lines = await self._store.events(job.response_id)
        journal = Journal(self._store, job, stored, self._committed)
        journal.stop = self.cancel
        output = Output(msgspec.json.decode(stored.body, type=Response))
        output.listener = journal.note
        try:
            restore(output, lines)
            output.conclude(await self._execute(job, stored, output, journal))
            await journal.flush()
        finally:
            journal.close()

    async def _execute(self, job: Job, stored: Stored, output: Output, journal: Journal) -> ApiError | None:
        engine, response = self._engine, output.response
        try:
            request = engine.codec(job.tenant).unseal(job.sealed_request, "request", Request, "background")
            run = await engine.prepare(request, job.tenant, await engine.histories.of_stored(stored), output)
        except StoreError:
            raise
        except Exception as fault:  # What it needs may have been deleted, or have left the config.
            error = fault if isinstance(fault, ApiError) else internal_error(fault)
            response.fail(error)
            return error
        _resume(run, journal)
        self.run = run
        if job.cancelled or self._cancelled:
            run.cancel()
        elif response.status == "queued":
            response.status = "in_progress"
            output.announce("in_progress")
        execution = asyncio.create_task(engine.execute(run))
        try:
            await asyncio.shield(execution)
        except asyncio.CancelledError:
            journal.close()
            run.cancel()
            await execution
            raise
        journal.turn = run.turn if response.joins_conversation else ()
        journal.trace = msgspec.json.encode(run.tracer.trace)
        return run.error


def _resume(run: Run, journal: Journal) -> None:
    """Restore what a run knows besides its team."""
    steps, hosted, output = run.steps, run.hosted, run.response.output
    steps.tokens.update(journal.tokens)
    journal.tokens = steps.tokens
    hosted.before_call = journal.flush
    for item in output:
        if isinstance(item, items.McpCall | items.WebSearchCall) and hosted.calls_left:
            hosted.calls_left -= 1
        if not isinstance(item, items.McpListTools | items.Reasoning | items.Compaction | items.Message):
            steps.choice_made = True
        if is_answer(item) and item.status == "incomplete":
            steps.cut = "max_output_tokens"
