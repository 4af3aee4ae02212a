"""Conversations: lists of items that responses read and add to."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, Select, delete, func, insert, select, update

from antiphon.store.database import Database
from antiphon.store.schema import conversation_items as entries
from antiphon.store.schema import conversations, jobs, responses
from antiphon.wire.ids import is_own_id, new_id
from antiphon.wire.items import Item
from antiphon.wire.listing import Page

_decode = msgspec.json.Decoder(Item).decode


class Conversation(NamedTuple):
    id: str
    tenant: str
    created_at: int
    used_at: int
    metadata: bytes
    length: int


def append(connection: Connection, conversation_id: str, items: Sequence[Item]) -> int | None:
    """Return the conversation's new length. Does nothing if it has been deleted."""
    grow = update(conversations).where(conversations.c.id == conversation_id)
    end: int | None = connection.scalar(
        grow.values(length=conversations.c.length + len(items), used_at=int(time.time())).returning(
            conversations.c.length
        )
    )
    if end is not None and items:
        rows = [
            {
                "conversation_id": conversation_id,
                "position": at,
                "id": _key(item.id),
                "item": msgspec.json.encode(item),
            }
            for at, item in enumerate(items, end - len(items))
        ]
        connection.execute(insert(entries), rows)
    return end


def _key(item_id: str | None) -> str:
    """Clients choose ids, and a database limits what an indexed string may hold."""
    return ascii(item_id)[1:-1][:200]


def _named(conversation: Conversation, item_id: str) -> ColumnElement[bool]:
    return (entries.c.conversation_id == conversation.id) & (entries.c.id == _key(item_id))


class Conversations:
    """`get` checks the tenant, and the other methods take what it returned."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def create(self, tenant: str, metadata: bytes, items: Sequence[Item]) -> Conversation:
        conversation = Conversation(new_id("conv"), tenant, now := int(time.time()), now, metadata, 0)

        def write(connection: Connection) -> None:
            connection.execute(insert(conversations), conversation._asdict())
            append(connection, conversation.id, items)

        await self._database.write_once(
            write, lambda: select(conversations.c.id).filter_by(id=conversation.id)
        )
        return conversation

    async def get(self, tenant: str, conversation_id: str) -> Conversation | None:
        if not is_own_id(conversation_id):
            return None
        query = select(conversations).filter_by(id=conversation_id, tenant=tenant)
        row = await self._database.read(lambda connection: connection.execute(query).first())
        return Conversation(*row) if row else None

    async def relabel(self, conversation: Conversation, metadata: bytes) -> Conversation:
        await self._database.execute(
            update(conversations).filter_by(id=conversation.id).values(metadata=metadata)
        )
        return conversation._replace(metadata=metadata)

    async def delete(self, conversation: Conversation) -> None:
        await self._database.erase(
            delete(conversations).filter_by(id=conversation.id),
            delete(entries).filter_by(conversation_id=conversation.id),
        )

    async def add(self, conversation_id: str, items: Sequence[Item]) -> None:
        length = 0

        def write(connection: Connection) -> None:
            nonlocal length
            length = append(connection, conversation_id, items) or 0

        def last_item() -> Select[Any]:
            place = {"conversation_id": conversation_id, "position": length - 1}
            return select(entries.c.id).filter_by(**place, id=_key(items[-1].id))

        if items:
            await self._database.write_once(write, last_item)

    async def has_job(self, conversation_id: str) -> bool:
        """Whether a background response of the conversation is under way."""
        query = select(jobs.c.response_id).join(responses, responses.c.id == jobs.c.response_id)
        return bool(await self._database.scalars(query.where(responses.c.conversation_id == conversation_id)))

    async def remove(self, conversation: Conversation, item_id: str) -> bool:
        return await self._database.erase(delete(entries).where(_named(conversation, item_id))) > 0

    async def item(self, conversation: Conversation, item_id: str) -> Item | None:
        found = await self._database.scalars(select(entries.c.item).where(_named(conversation, item_id)))
        return _decode(found[0]) if found else None

    async def items(self, conversation: Conversation, length: int) -> list[Item]:
        """The items that were there when the conversation had this `length`."""
        query = (
            select(entries.c.item)
            .filter_by(conversation_id=conversation.id)
            .where(entries.c.position < length)
        )
        return list(map(_decode, await self._database.scalars(query.order_by(entries.c.position))))

    async def page(self, conversation: Conversation, page: Page) -> list[Item]:
        """One item more than the page holds, if there is one. Raises `ApiError`."""
        position = entries.c.position
        query = select(entries.c.item).filter_by(conversation_id=conversation.id).limit(page.limit + 1)
        if page.after is not None:
            last = (func.min if page.descending else func.max)(position)
            (after,) = await self._database.scalars(select(last).where(_named(conversation, page.after)))
            if after is None:
                raise page.lost()
            query = query.where(position < after if page.descending else position > after)
        rows = await self._database.scalars(query.order_by(position.desc() if page.descending else position))
        return list(map(_decode, rows))
