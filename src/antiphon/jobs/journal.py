"""Committing a background response's events, which nobody may see before that."""

import asyncio
from collections.abc import Callable, Sequence

import msgspec

from antiphon.store.database import StoreError
from antiphon.store.jobs import Batch, Job, JobStore
from antiphon.store.responses import Stored
from antiphon.wire.events import Event, ResponseEvent
from antiphon.wire.items import Item
from antiphon.wire.response import UNFINISHED, Tokens

_RETRY_SECONDS = 1
_encode = msgspec.json.Encoder().encode


class Journal:
    """A listener. A batch is cut between callbacks, never within one, so each leaves a team that can go on.

    While the database fails it keeps trying, and the events wait.
    """

    def __init__(self, store: JobStore, job: Job, stored: Stored, committed: Callable[[], None]) -> None:
        self.tokens: dict[str, Tokens] = msgspec.json.decode(job.tokens, type=dict[str, Tokens])
        self.turn: Sequence[Item] = ()
        self.trace: bytes | None = None
        self.stop: Callable[[], None] = lambda: None
        """Called when the job has been cancelled, or belongs to this attempt no longer."""
        self._store = store
        self._job = job
        self._stored = stored
        self._committed = committed
        self._lines: list[bytes] = []
        self._last = 0
        self._body: bytes | None = None
        self._ends = False
        self._next: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        """Resolved when the events not yet in a batch are committed."""
        self._latest: asyncio.Future[bool] | None = None
        self._writer: asyncio.Task[None] | None = None
        self._closed = False

    def note(self, event: Event) -> None:
        if self._closed:
            return
        self._lines.append(_encode(event))
        self._last, self._latest = event.sequence_number, self._next
        if isinstance(event, ResponseEvent):
            self._body = _encode(event.response)
            self._ends = event.response.status not in UNFINISHED
        self._writer = self._writer or asyncio.create_task(self._write())

    async def flush(self) -> bool:
        """Wait until the events so far are committed, or never will be. Return which."""
        return not self._closed and (self._latest is None or await asyncio.shield(self._latest))

    async def _write(self) -> None:
        while self._lines:
            turn = self.turn if self._ends else ()
            batch = Batch(
                self._last,
                b"\n".join(self._lines),
                _encode(self.tokens),
                self._body,
                self._ends,
                turn,
                self.trace,
            )
            done, self._next = self._next, asyncio.get_running_loop().create_future()
            self._lines, self._body = [], None
            cancelled = await self._commit(batch)
            self._committed()
            done.set_result(cancelled is not None)
            if cancelled is None:
                self.close()
            if cancelled is not False:
                self.stop()
        self._writer = None

    async def _commit(self, batch: Batch) -> bool | None:
        while not self._closed:
            try:
                return await self._store.commit(self._job, self._stored, batch)
            except StoreError:
                await asyncio.sleep(_RETRY_SECONDS)
        return None

    def close(self) -> None:
        """Write nothing more, as if the process had died here."""
        self._closed = True
        self._lines.clear()
        if not self._next.done():
            self._next.set_result(False)
