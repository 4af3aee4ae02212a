"""The items that a response starts from, and where they are kept."""

import msgspec
from msgspec import Struct

from antiphon.store.conversations import Conversation, Conversations
from antiphon.store.responses import Responses, Stored
from antiphon.wire.errors import ApiError, not_found
from antiphon.wire.ids import response_of_item
from antiphon.wire.items import Item, ItemReference
from antiphon.wire.request import Request
from antiphon.wire.response import UNFINISHED

Injected = list[tuple[int, Item]]
"""Items that a client added to a running response, each with the length of the output at the time."""


class History(Struct):
    earlier: list[Item]
    given: list[Item]
    previous_id: str | None = None
    conversation_id: str | None = None
    conversation_length: int = 0


class _Body(Struct):
    status: str
    output: list[Item]


decode_input = msgspec.json.Decoder(list[Item]).decode
_injected = msgspec.json.Decoder(Injected)
_body = msgspec.json.Decoder(_Body)


def merge(output: list[Item], injected: Injected) -> list[Item]:
    merged: list[Item] = []
    start = 0
    for end, item in injected:
        merged += (*output[start:end], item)
        start = end
    return merged + output[start:]


def has_ended(stored: Stored) -> bool:
    return _body.decode(stored.body).status not in UNFINISHED


def log_of(stored: Stored) -> list[Item]:
    """The items that one response added. Raises `ApiError` if it has not ended."""
    body = _body.decode(stored.body)
    if body.status in UNFINISHED:
        raise ApiError(f"Response '{stored.id}' has not finished yet.", param="previous_response_id")
    return decode_input(stored.input) + merge(body.output, _injected.decode(stored.injected))


class Histories:
    """Every method raises `ApiError`."""

    def __init__(self, responses: Responses, conversations: Conversations) -> None:
        self._responses = responses
        self._conversations = conversations

    async def of_request(self, request: Request, tenant: str, unstored: list[Item] | None = None) -> History:
        """`unstored` is the log of the previous response, if only the caller has it."""
        given = await self.dereference(tenant, request.items())
        if unstored is not None:  # A stored response must not depend on one that is not.
            return History(unstored, given) if request.store is False else History([], unstored + given)
        if request.previous_response_id is not None:
            return History(
                await self._chain(tenant, request.previous_response_id), given, request.previous_response_id
            )
        if request.conversation_id is not None:
            conversation = await self.conversation(tenant, request.conversation_id)
            earlier = await self._conversations.items(conversation, conversation.length)
            return History(earlier, given, None, conversation.id, conversation.length)
        return History([], given)

    async def of_stored(self, stored: Stored) -> History:
        """What a stored response was given."""
        earlier = (
            await self._chain(stored.tenant, stored.previous_id)
            if stored.previous_id
            else await self._start(stored)
        )
        given = decode_input(stored.input)
        return History(earlier, given, stored.previous_id, stored.conversation_id, stored.conversation_length)

    async def inputs(self, stored: Stored) -> list[Item]:
        """Every item that went into a response, as far as they are still stored."""
        try:
            earlier = (await self.of_stored(stored)).earlier
        except ApiError as error:
            if error.status >= 500:
                raise
            earlier = []
        return [
            *earlier,
            *decode_input(stored.input),
            *(item for _, item in _injected.decode(stored.injected)),
        ]

    async def conversation(self, tenant: str, conversation_id: str) -> Conversation:
        if conversation := await self._conversations.get(tenant, conversation_id):
            return conversation
        raise not_found("Conversation", conversation_id, "conversation")

    async def _start(self, first: Stored) -> list[Item]:
        if first.conversation_id is None:
            return []
        conversation = await self.conversation(first.tenant, first.conversation_id)
        return await self._conversations.items(conversation, first.conversation_length)

    async def _chain(self, tenant: str, previous_id: str) -> list[Item]:
        chain = await self._responses.chain(tenant, previous_id)
        if not chain:
            message = f"Previous response with id {previous_id[:100]!r} not found."
        elif missing := chain[0].previous_id:
            message = f"Response '{previous_id}' continues '{missing}', which is no longer stored."
        else:
            return await self._start(chain[0]) + [item for stored in chain for item in log_of(stored)]
        raise ApiError(message, param="previous_response_id", code="previous_response_not_found")

    async def dereference(
        self, tenant: str, given: list[Item | ItemReference], param: str = "input"
    ) -> list[Item]:
        """Replace references by the stored items that they name."""
        found: dict[str | None, Item] = {}
        resolved = []
        for index, item in enumerate(given):
            if isinstance(item, ItemReference):
                owner = response_of_item(item.id)
                if item.id not in found and owner and (stored := await self._responses.get(tenant, owner)):
                    found |= {each.id: each for each in log_of(stored)}
                if item.id not in found:
                    message = f"Item with id {item.id[:100]!r} not found."
                    raise ApiError(message, param=f"{param}[{index}].id", code="item_not_found", status=404)
                item = found[item.id]
            resolved.append(item)
        return resolved
