"""From items to the tree that a response continues."""

from collections.abc import Iterator

from antiphon.engine.codec import Codec
from antiphon.team import actions
from antiphon.team.records import Approval, CallKind, Mail, Record
from antiphon.team.tree import LogError, Tree
from antiphon.wire.errors import ApiError
from antiphon.wire.items import FunctionCallOutput, Item, ItemReference, McpApprovalResponse


def _read(codec: Codec, log: list[Item], first: int, name: str) -> Iterator[tuple[int, Record]]:
    """Each record with its item's index in the request, counted from `first`. Raises `ApiError`."""
    for index, item in enumerate(log, first):
        try:
            for record in codec.records(item):
                yield index, record
        except ApiError as error:
            error.param = _param(name, index, error.param)
            raise


def check(codec: Codec, log: list[Item], name: str = "input") -> None:
    """Raises `ApiError` for an item that cannot be read."""
    list(_read(codec, log, 0, name))


def _param(name: str, index: int, field: str | None) -> str:
    return f"{name}[{index}].{field}" if index >= 0 else "previous_response_id"


def fold(codec: Codec, earlier: list[Item], new: list[Item]) -> Tree:
    """Rebuild the team. Raises `ApiError`, naming the input item at fault."""
    log = list(_read(codec, earlier + new, -len(earlier), "input"))
    try:
        return Tree.fold(record for _, record in log)
    except LogError as error:
        index = next(index for index, record in log if record is error.record)
        fields: dict[type, str] = {Mail: "recipient", Approval: "approval_request_id"}
        raise ApiError(
            str(error), param=_param("input", index, fields.get(type(error.record), "call_id"))
        ) from None


def check_resumable(tree: Tree, *, team: bool) -> None:
    """Raises `ApiError` unless every call that the server will not finish itself has its output."""
    needs_team = any(agent.has_turn for agent in tree.agents.values())
    for _, _, call in tree.pending.values():
        if call.kind is CallKind.FUNCTION:
            raise ApiError(f"No tool output found for function call {call.id}.", param="input")
        if call.kind is CallKind.UNAPPROVED:
            raise ApiError(f"No mcp_approval_response found for approval request {call.id}.", param="input")
        if call.kind is CallKind.HOSTED:
            continue
        needs_team = True
        if call.name != "wait_agent":
            raise ApiError(f"No multi_agent_call_output found for multi_agent_call {call.id}.", param="input")
        try:
            actions.parse(actions.Wait, call.arguments)
        except actions.ActionError as error:
            raise ApiError(f"The multi_agent_call {call.id} has {error}.", param="input") from None
    if needs_team and not team:
        message = "This conversation has subagents at work, so 'multi_agent' must stay enabled."
        raise ApiError(message, param="multi_agent")


def check_outputs(
    tree: Tree, codec: Codec, given: list[Item | ItemReference], response_id: str
) -> list[Item]:
    """Check the items of an inject, changing nothing. Raises `ApiError`."""
    answered: dict[str, Item] = {}
    for index, item in enumerate(given):
        if isinstance(item, FunctionCallOutput):
            call_id, kind = item.call_id, CallKind.FUNCTION
        elif isinstance(item, McpApprovalResponse):
            call_id, kind = item.approval_request_id, CallKind.UNAPPROVED
        else:
            raise ApiError(f"input[{index}] is neither a tool's output nor an approval.")
        pending = tree.pending.get(call_id)
        if call_id in answered or (pending is None and tree.has_result(call_id)):
            raise ApiError(f"Tool call '{call_id[:100]}' already has an output.")
        if pending is None or pending.call.kind is not kind:
            raise ApiError(f"Tool call '{call_id[:100]}' is not pending on response '{response_id}'.")
        answered[call_id] = item
    accepted = list(answered.values())
    check(codec, accepted)
    return accepted
