"""Background responses that are under way, and the events of all background responses."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, exists, func, insert, select, update

from antiphon.store.conversations import append
from antiphon.store.database import Database
from antiphon.store.responses import Stored
from antiphon.store.schema import events, jobs, responses
from antiphon.wire.items import Item

CANCEL = "cancel:"
"""Starts a notice that asks for a job's end. Any other notice is the id of a response with new events."""
_PAGE = 256
_MINE = (jobs.c.response_id == bindparam("key")) & (jobs.c.epoch == bindparam("attempt"))
_CHECKPOINT = update(jobs).where(_MINE).values(tokens=bindparam("spent")).returning(jobs.c.cancelled)
_STORED = select(events.c.last_number).filter_by(response_id=bindparam("key"), last_number=bindparam("last"))
_AFTER = (
    select(events.c.last_number, events.c.lines)
    .where(events.c.response_id == bindparam("key"), events.c.last_number > bindparam("after"))
    .order_by(events.c.last_number)
    .limit(_PAGE)
)
_UNDER_WAY = select(exists().where(jobs.c.response_id == bindparam("key")))


class Job(NamedTuple):
    response_id: str
    tenant: str
    sealed_request: str
    epoch: int = 0
    """The number of the latest attempt. A write from an earlier one is refused."""
    cancelled: bool = False
    tokens: bytes = b"{}"


class Batch(NamedTuple):
    """What one commit of a running job holds."""

    last_number: int
    lines: bytes
    tokens: bytes = b"{}"
    body: bytes | None = None
    """The response, if its status has changed."""
    ends: bool = False
    turn: Sequence[Item] = ()
    """What an ended response adds to its conversation."""
    trace: bytes | None = None


class JobStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, job: Job, stored: Stored, first: Batch) -> None:
        def write(connection: Connection) -> None:
            connection.execute(insert(responses), stored._asdict())
            connection.execute(insert(jobs), job._asdict())
            _add(connection, job, first)

        await self._database.write_once(write, lambda: select(responses.c.id).filter_by(id=stored.id))

    async def unfinished(self) -> Sequence[str]:
        return await self._database.scalars(select(jobs.c.response_id).order_by(jobs.c.response_id))

    async def claim(self, response_id: str) -> Job | None:
        """Begin a new attempt, unless the job has ended."""
        claim = update(jobs).filter_by(response_id=response_id).values(epoch=jobs.c.epoch + 1).returning(jobs)
        row = await self._database.write(lambda connection: connection.execute(claim).first())
        return Job._make(row) if row else None

    async def cancel(self, response_id: str) -> bool:
        """Ask for a job to end. Return whether there is one."""

        def write(connection: Connection) -> bool:
            self._database.dialect.notify(connection, CANCEL + response_id)
            return (
                connection.execute(
                    update(jobs).filter_by(response_id=response_id).values(cancelled=True)
                ).rowcount
                > 0
            )

        return await self._database.write(write)

    async def count(self, tenant: str, besides: Sequence[str]) -> int:
        query = select(func.count()).where(jobs.c.tenant == tenant, jobs.c.response_id.not_in(besides))
        return int((await self._database.scalars(query))[0])

    async def commit(self, job: Job, stored: Stored, batch: Batch) -> bool | None:
        """Return whether the job was asked to end, or None if this attempt no longer owns it.

        A batch may be committed again if the outcome of its commit is unknown.
        """
        key = {"key": job.response_id}

        def write(connection: Connection) -> bool | None:
            cancelled: bool | None = connection.scalar(
                _CHECKPOINT, key | {"attempt": job.epoch, "spent": batch.tokens}
            )
            if cancelled is None or connection.scalar(_STORED, key | {"last": batch.last_number}) is not None:
                return cancelled
            _add(connection, job, batch)
            self._database.dialect.notify(connection, job.response_id)
            if batch.body:
                connection.execute(
                    update(responses)
                    .filter_by(id=job.response_id)
                    .values(body=batch.body, trace=batch.trace or stored.trace)
                )
            if batch.ends:
                connection.execute(delete(jobs).filter_by(response_id=job.response_id))
            if batch.turn and stored.conversation_id:
                append(connection, stored.conversation_id, batch.turn)
            return cancelled

        return await self._database.write(write)

    async def events(self, response_id: str) -> list[bytes]:
        lines: list[bytes] = []
        while more := (await self.events_after(response_id, len(lines) - 1))[0]:
            lines += more
        return lines

    async def events_after(self, response_id: str, after: int) -> tuple[list[bytes], bool]:
        """Some of the events that follow number `after`, and whether more may come."""
        where = {"key": response_id, "after": after}

        def read(connection: Connection) -> tuple[list[bytes], bool]:
            under_way = connection.scalar(_UNDER_WAY, where)  # First, or the last batch could slip between.
            rows = connection.execute(_AFTER, where).all()
            lines = [line for row in rows for line in row.lines.split(b"\n")]
            return lines[after - rows[-1].last_number :] if rows else [], under_way or len(rows) == _PAGE

        return await self._database.read(read)


def _add(connection: Connection, job: Job, batch: Batch) -> None:
    row = {"response_id": job.response_id, "last_number": batch.last_number, "lines": batch.lines}
    connection.execute(insert(events), row)
