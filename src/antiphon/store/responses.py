"""Stored responses."""

from typing import NamedTuple

from sqlalchemy import Connection, bindparam, delete, insert, literal, select

from antiphon.store.database import Database
from antiphon.store.schema import responses
from antiphon.wire.ids import is_response_id


class Stored(NamedTuple):
    id: str
    tenant: str
    previous_id: str | None
    input: bytes
    body: bytes


_OWNED = (responses.c.id == bindparam("key")) & (responses.c.tenant == bindparam("owner"))
_COLUMNS = [responses.c[name] for name in Stored._fields]
_INSERT = insert(responses)
_GET = select(*_COLUMNS).where(_OWNED)
_DELETE = delete(responses).where(_OWNED)

_links = select(responses.c.id, responses.c.previous_id, literal(0).label("depth")).where(_OWNED)
_chain = _links.cte("chain", recursive=True)
_chain = _chain.union_all(
    select(responses.c.id, responses.c.previous_id, _chain.c.depth + 1).where(
        responses.c.id == _chain.c.previous_id
    )
)
_CHAIN = select(*_COLUMNS).join(_chain, responses.c.id == _chain.c.id).order_by(_chain.c.depth.desc())


class Responses:
    """Every method takes the tenant, to whom the responses of others do not exist."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def save(self, stored: Stored) -> None:
        await self._database.write(lambda connection: connection.execute(_INSERT, stored._asdict()).close())

    async def get(self, tenant: str, response_id: str) -> Stored | None:
        if not is_response_id(response_id):
            return None
        where = {"key": response_id, "owner": tenant}
        row = await self._database.read(lambda connection: connection.execute(_GET, where).first())
        return Stored(*row) if row else None

    async def chain(self, tenant: str, response_id: str) -> list[Stored]:
        """A response and those that it continues, oldest first, as far back as they exist."""

        def read(connection: Connection) -> list[Stored]:
            return [Stored(*row) for row in connection.execute(_CHAIN, {"key": response_id, "owner": tenant})]

        return await self._database.read(read) if is_response_id(response_id) else []

    async def delete(self, tenant: str, response_id: str) -> bool:
        where = {"key": response_id, "owner": tenant}
        return is_response_id(response_id) and await self._database.write(
            lambda connection: connection.execute(_DELETE, where).rowcount > 0
        )
