"""The routes under `/v1/conversations`."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta, Raw, Struct

from antiphon.engine import replay
from antiphon.server.common import ENGINE, TENANT, json_response
from antiphon.store.conversations import Conversation
from antiphon.wire.errors import decode, not_found
from antiphon.wire.ids import new_id
from antiphon.wire.items import ID_PREFIXES, Item, decode_items
from antiphon.wire.listing import Page, complete, listing
from antiphon.wire.request import MOST_ITEMS, Metadata

routes = web.RouteTableDef()
_Items = Annotated[list[Raw], Meta(max_length=MOST_ITEMS)]


class _Opening(Struct, forbid_unknown_fields=True):
    items: _Items | None = None
    metadata: Metadata | None = None


class _Relabelling(Struct, forbid_unknown_fields=True):
    metadata: Metadata | None


class _Addition(Struct, forbid_unknown_fields=True):
    items: _Items


async def _conversation(request: web.Request) -> Conversation:
    return await request.app[ENGINE].histories.conversation(request[TENANT], request.match_info["id"])


async def _accept(request: web.Request, given: list[Raw]) -> list[Item]:
    """Refuse now what would make every later response fail."""
    engine, tenant = request.app[ENGINE], request[TENANT]
    items = await engine.histories.dereference(tenant, decode_items(given, "items"), "items")
    replay.check(engine.codec(tenant), items, "items")
    for item in items:
        item.id = item.id or new_id(ID_PREFIXES[type(item)])
    return items


def _show(conversation: Conversation) -> web.Response:
    fields = {
        "id": conversation.id,
        "created_at": conversation.created_at,
        "metadata": Raw(conversation.metadata),
    }
    return json_response(fields | {"object": "conversation"})


@routes.post("/v1/conversations")
async def create(request: web.Request) -> web.Response:
    body = decode(msgspec.json.Decoder(_Opening), await request.read() or "{}")
    metadata, items = msgspec.json.encode(body.metadata or {}), await _accept(request, body.items or [])
    return _show(await request.app[ENGINE].conversations.create(request[TENANT], metadata, items))


@routes.get("/v1/conversations/{id}")
async def retrieve(request: web.Request) -> web.Response:
    return _show(await _conversation(request))


@routes.post("/v1/conversations/{id}")
async def update(request: web.Request) -> web.Response:
    metadata = msgspec.json.encode(
        decode(msgspec.json.Decoder(_Relabelling), await request.read()).metadata or {}
    )
    return _show(await request.app[ENGINE].conversations.relabel(await _conversation(request), metadata))


@routes.delete("/v1/conversations/{id}")
async def delete(request: web.Request) -> web.Response:
    conversation = await _conversation(request)
    await request.app[ENGINE].conversations.delete(conversation)
    return json_response({"id": conversation.id, "object": "conversation.deleted", "deleted": True})


@routes.post("/v1/conversations/{id}/items")
async def add_items(request: web.Request) -> web.Response:
    conversation = await _conversation(request)
    items = await _accept(request, decode(msgspec.json.Decoder(_Addition), await request.read()).items)
    await request.app[ENGINE].conversations.add(conversation.id, items)
    return json_response(listing(items))


@routes.get("/v1/conversations/{id}/items")
async def list_items(request: web.Request) -> web.Response:
    page = Page(request.query)
    items = await request.app[ENGINE].conversations.page(await _conversation(request), page)
    return json_response(listing(items[: page.limit], has_more=len(items) > page.limit))


@routes.get("/v1/conversations/{id}/items/{item}")
async def retrieve_item(request: web.Request) -> web.Response:
    item_id = request.match_info["item"]
    if item := await request.app[ENGINE].conversations.item(await _conversation(request), item_id):
        return json_response(complete(item))
    raise not_found("Item", item_id, "item_id")


@routes.delete("/v1/conversations/{id}/items/{item}")
async def delete_item(request: web.Request) -> web.Response:
    conversation, item_id = await _conversation(request), request.match_info["item"]
    if await request.app[ENGINE].conversations.remove(conversation, item_id):
        return _show(conversation)
    raise not_found("Item", item_id, "item_id")
