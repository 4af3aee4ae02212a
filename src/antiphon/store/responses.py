"""Stored responses."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, func, insert, literal, select

from antiphon.store.conversations import append
from antiphon.store.database import Database
from antiphon.store.schema import events, jobs, responses
from antiphon.wire.ids import is_own_id
from antiphon.wire.items import Item


class Stored(NamedTuple):
    id: str
    tenant: str
    previous_id: str | None
    conversation_id: str | None
    conversation_length: int
    input: bytes
    injected: bytes
    body: bytes
    trace: bytes


_OWNED = (responses.c.id == bindparam("key")) & (responses.c.tenant == bindparam("owner"))
_COLUMNS = [responses.c[name] for name in Stored._fields]
_INSERT = insert(responses)
_GET = select(*_COLUMNS).where(_OWNED)

_links = select(responses.c.id, responses.c.previous_id, literal(0).label("depth")).where(_OWNED)
_chain = _links.cte("chain", recursive=True)
_chain = _chain.union_all(
    select(responses.c.id, responses.c.previous_id, _chain.c.depth + 1).where(
        responses.c.id == _chain.c.previous_id
    )
)
_CHAIN = select(*_COLUMNS).join(_chain, responses.c.id == _chain.c.id).order_by(_chain.c.depth.desc())


class Responses:
    """To a tenant, the responses of others do not exist."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, stored: Stored, turn: Sequence[Item] = ()) -> None:
        """`turn` joins the response's conversation in the same commit."""

        def write(connection: Connection) -> None:
            connection.execute(_INSERT, stored._asdict())
            if turn and stored.conversation_id:
                append(connection, stored.conversation_id, turn)

        await self._database.write_once(write, lambda: select(responses.c.id).filter_by(id=stored.id))

    async def get(self, tenant: str, response_id: str) -> Stored | None:
        if not is_own_id(response_id):
            return None
        where = {"key": response_id, "owner": tenant}
        row = await self._database.read(lambda connection: connection.execute(_GET, where).first())
        return Stored(*row) if row else None

    async def chain(self, tenant: str, response_id: str) -> list[Stored]:
        """A response and those that it continues, oldest first, as far back as they exist."""

        def read(connection: Connection) -> list[Stored]:
            return [Stored(*row) for row in connection.execute(_CHAIN, {"key": response_id, "owner": tenant})]

        return await self._database.read(read) if is_own_id(response_id) else []

    async def latest(self, tenant: str, before: str | None, count: int) -> list[Stored]:
        query = select(*_COLUMNS).filter_by(tenant=tenant).order_by(responses.c.id.desc()).limit(count)
        query = query.where(responses.c.id < before) if before else query
        return await self._database.read(
            lambda connection: list(map(Stored._make, connection.execute(query)))
        )

    async def successor(self, tenant: str, response_id: str) -> str | None:
        """The latest response that continues this one."""
        query = select(func.max(responses.c.id)).filter_by(previous_id=response_id, tenant=tenant)
        return (await self._database.scalars(query))[0] if is_own_id(response_id) else None

    async def owner(self, response_id: str) -> str | None:
        query = select(responses.c.tenant).filter_by(id=response_id)
        return next(iter(await self._database.scalars(query)), None) if is_own_id(response_id) else None

    async def delete(self, stored: Stored) -> None:
        await self._database.erase(
            delete(jobs).filter_by(response_id=stored.id),
            delete(events).filter_by(response_id=stored.id),
            delete(responses).filter_by(id=stored.id),
        )
