"""Short-lived passes that let a browser open a voice session without the tenant's key."""

import hashlib
import secrets
import time
from typing import NamedTuple

from sqlalchemy import delete, insert, select

from antiphon.store.database import Database
from antiphon.store.schema import passes

PREFIX = "ek_"


class Pass(NamedTuple):
    tenant: str
    expires_at: int
    sealed_session: str


class Passes:
    """Only a digest of each pass is stored."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def issue(self, grant: Pass) -> str:
        value = PREFIX + secrets.token_hex(24)
        await self._database.execute(
            insert(passes).values(digest=_digest(value), **grant._asdict()),
            delete(passes).where(passes.c.expires_at < int(time.time())),
        )
        return value

    async def find(self, value: str) -> Pass | None:
        query = select(*(passes.c[name] for name in Pass._fields)).filter_by(digest=_digest(value))
        row = await self._database.read(lambda connection: connection.execute(query).first())
        return Pass._make(row) if row and row.expires_at > time.time() else None


def _digest(value: str) -> str:
    return hashlib.sha256(value.encode(errors="replace")).hexdigest()
