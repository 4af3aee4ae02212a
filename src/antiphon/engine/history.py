"""From a request to the tree that it continues."""

import msgspec
from msgspec import Struct

from antiphon.engine.codec import Codec
from antiphon.store.responses import Responses, Stored
from antiphon.team import actions
from antiphon.team.records import CallKind, Mail, Record
from antiphon.team.tree import LogError, Tree
from antiphon.wire.errors import ApiError
from antiphon.wire.ids import response_of_item
from antiphon.wire.items import Item, ItemReference


class _Output(Struct):
    output: list[Item]


_input = msgspec.json.Decoder(list[Item])
_output = msgspec.json.Decoder(_Output)


def log_of(stored: Stored) -> list[Item]:
    """The items that one response added."""
    return _input.decode(stored.input) + _output.decode(stored.body).output


async def earlier_items(responses: Responses, tenant: str, previous_id: str) -> list[Item]:
    """The log up to the end of a stored response. Raises `ApiError`."""
    chain = await responses.chain(tenant, previous_id)
    if not chain:
        message = f"Previous response with id {previous_id[:100]!r} not found."
    elif missing := chain[0].previous_id:
        message = f"Response '{previous_id}' continues '{missing}', which is no longer stored."
    else:
        return [item for stored in chain for item in log_of(stored)]
    raise ApiError(message, param="previous_response_id", code="previous_response_not_found")


async def dereference(responses: Responses, tenant: str, given: list[Item | ItemReference]) -> list[Item]:
    """Replace references by the stored items that they name. Raises `ApiError`."""
    found: dict[str | None, Item] = {}
    resolved = []
    for index, item in enumerate(given):
        if isinstance(item, ItemReference):
            owner = response_of_item(item.id)
            if item.id not in found and owner and (stored := await responses.get(tenant, owner)):
                found |= {each.id: each for each in log_of(stored)}
            if item.id not in found:
                message = f"Item with id {item.id[:100]!r} not found."
                raise ApiError(message, param=f"input[{index}].id", code="item_not_found", status=404)
            item = found[item.id]
        resolved.append(item)
    return resolved


def fold(codec: Codec, earlier: list[Item], new: list[Item]) -> Tree:
    """Rebuild the team. Raises `ApiError`, naming the input item at fault."""
    log: list[Record] = []
    sources: list[int] = []

    def param(index: int, field: str | None) -> str:
        return f"input[{index}].{field}" if index >= 0 else "previous_response_id"

    for index, item in enumerate(earlier + new, -len(earlier)):
        try:
            for record in codec.records(item):
                log.append(record)
                sources.append(index)
        except ApiError as error:
            error.param = param(index, error.param)
            raise
    try:
        return Tree.fold(log)
    except LogError as error:
        index = next(index for index, record in zip(sources, log, strict=True) if record is error.record)
        field = "recipient" if isinstance(error.record, Mail) else "call_id"
        raise ApiError(str(error), param=param(index, field)) from None


def check_resumable(tree: Tree, *, team: bool) -> None:
    """Raises `ApiError` unless every call that the server will not finish itself has its output."""
    for _, _, call in tree.pending.values():
        if call.kind is CallKind.FUNCTION:
            raise ApiError(f"No tool output found for function call {call.id}.", param="input")
        if call.name != "wait_agent":
            raise ApiError(f"No multi_agent_call_output found for multi_agent_call {call.id}.", param="input")
        try:
            actions.parse(actions.Wait, call.arguments)
        except actions.ActionError as error:
            raise ApiError(f"The multi_agent_call {call.id} has {error}.", param="input") from None
    if not team and (tree.pending or any(agent.has_turn for agent in tree.agents.values())):
        raise ApiError(
            "This conversation has subagents at work, so 'multi_agent' must stay enabled.",
            param="multi_agent",
        )
