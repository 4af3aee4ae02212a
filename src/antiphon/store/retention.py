"""Deleting what has grown old."""

import time

from sqlalchemy import delete, select

from antiphon.store.database import Database
from antiphon.store.schema import conversation_items, conversations, events, jobs, responses
from antiphon.wire.ids import earliest_id

_BATCH = 200


async def expire(database: Database, days: float) -> None:
    """Delete ended responses made, and conversations last added to, that long ago. Raises `StoreError`."""
    cutoff = max(0, time.time() - days * 86_400)
    old = responses.c.id < earliest_id("resp", cutoff), responses.c.id.not_in(select(jobs.c.response_id))
    for table, conditions, parts in (
        (responses, old, events.c.response_id),
        (conversations, [conversations.c.used_at < cutoff], conversation_items.c.conversation_id),
    ):
        # In batches, so that other writes get their turn.
        while ids := await database.scalars(select(table.c.id).where(*conditions).limit(_BATCH)):
            await database.erase(
                delete(table).where(table.c.id.in_(ids)), delete(parts.table).where(parts.in_(ids))
            )
