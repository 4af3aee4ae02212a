"""The items and events by which calls to tools show in a response."""

import msgspec

from antiphon.engine.output import Output
from antiphon.engine.toolbox import Offer
from antiphon.team.records import Call, CallKind
from antiphon.wire import items
from antiphon.wire.ids import hosted_call_id, new_call_id
from antiphon.wire.tools import CustomTool, WebSearchTool


def identify(output: Output, offer: Offer, step: int, position: int) -> str:
    """The id of a call whose item is the next to be added."""
    if offer.kind is CallKind.FUNCTION:
        return new_call_id(step, position)
    prefix = (
        "ws"
        if isinstance(offer.source, WebSearchTool)
        else "mcp"
        if offer.kind is CallKind.HOSTED
        else "mcpr"
    )
    return hosted_call_id(prefix, step, position, output.response.id, len(output.response.output))


def ask_client(output: Output, call: Call, offer: Offer) -> None:
    """Add a call that the client must answer or approve. It is whole from the start, so none is cut short."""
    if call.kind is CallKind.UNAPPROVED:
        index = output.open(
            items.McpApprovalRequest(offer.group or "", offer.name, call.arguments, id=call.id), call.agent
        )
    elif isinstance(offer.source, CustomTool):
        text = msgspec.json.decode(call.arguments)["input"]
        custom = items.CustomToolCall(call.id, offer.name, text, "completed", offer.group)
        index = output.open(custom, call.agent, input="", status="in_progress")
        output.progress(index, "response.custom_tool_call_input.delta", delta=text)
        output.progress(index, "response.custom_tool_call_input.done", input=text)
    else:
        item = items.FunctionCall(call.id, offer.name, call.arguments, "completed", offer.group)
        index = output.open(item, call.agent, arguments="", status="in_progress")
        output.progress(index, "response.function_call_arguments.delta", delta=call.arguments)
        output.progress(
            index, "response.function_call_arguments.done", name=offer.name, arguments=call.arguments
        )
    output.close(index)


def open_hosted(output: Output, call: Call, offer: Offer, *, approved: bool) -> int:
    if isinstance(offer.source, WebSearchTool):
        search = items.Search("search", msgspec.json.decode(call.arguments)["query"])
        index = output.open(items.WebSearchCall(search, "in_progress", id=call.id), call.agent)
        output.progress(index, "response.web_search_call.in_progress")
        output.progress(index, "response.web_search_call.searching")
        return index
    item = items.McpCall(offer.group or "", offer.name, call.arguments, "in_progress")
    item.id, item.approval_request_id = (None, call.id) if approved else (call.id, None)
    index = output.open(item, call.agent, arguments="")
    output.progress(index, "response.mcp_call.in_progress")
    output.progress(index, "response.mcp_call_arguments.delta", delta=call.arguments)
    output.progress(index, "response.mcp_call_arguments.done", arguments=call.arguments)
    return index


def close_hosted(output: Output, index: int, outcome: str | items.McpCallError) -> str:
    """Return what the model is told."""
    item = output.response.output[index]
    assert isinstance(item, items.McpCall | items.WebSearchCall)
    item.status = "completed" if isinstance(outcome, str) else "failed"
    text = outcome if isinstance(outcome, str) else failure_text(outcome)
    if isinstance(item, items.McpCall):
        item.output, item.error = (outcome, None) if isinstance(outcome, str) else (None, outcome)
        output.progress(index, f"response.mcp_call.{item.status}")
    else:
        item.results = [items.SearchResult("text_result", text)]
        if item.status == "completed":
            output.progress(index, "response.web_search_call.completed")
    output.close(index)
    return text


def failure_text(error: items.McpCallError | str) -> str:
    if isinstance(error, str):
        return f"Error: {error}"
    match error.content:
        case [{"text": str(text)}]:
            return f"Error: {text}"
    return f"Error: {error.message or msgspec.json.encode(error.content).decode()}"
