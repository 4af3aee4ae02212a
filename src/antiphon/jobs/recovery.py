"""Rebuilding a response's output from its committed events."""

from collections.abc import Iterable

import msgspec
from msgspec import Struct

from antiphon.engine import calls
from antiphon.engine.hosted import CUT_OFF
from antiphon.engine.output import REASONING, SUMMARY, TEXT, Output
from antiphon.team import texts
from antiphon.wire import items
from antiphon.wire.items import Item


class _Event(Struct, gc=False):
    type: str
    sequence_number: int
    output_index: int = 0
    item: Item | None = None
    delta: str | None = None


_decode = msgspec.json.Decoder(_Event).decode


def restore(output: Output, lines: Iterable[bytes]) -> None:
    """Fill `output`, continue its numbering, and close whatever the last attempt left open."""
    log = output.response.output
    unclosed: dict[int, list[_Event]] = {}
    for event in map(_decode, lines):
        output.sequence = event.sequence_number + 1
        if event.item is None:
            if event.delta:
                unclosed[event.output_index].append(event)
        elif event.type == "response.output_item.added":
            log.append(event.item)
            unclosed[event.output_index] = []
        else:
            log[event.output_index] = event.item
            del unclosed[event.output_index]
    for index, deltas in unclosed.items():
        _close(
            output, index, "".join(event.delta or "" for event in deltas), deltas[0].type if deltas else ""
        )


def _close(output: Output, index: int, text: str, delta_type: str) -> None:
    match item := output.response.output[index]:
        case items.McpCall() | items.WebSearchCall():
            if isinstance(item, items.McpCall):
                item.arguments = text
            calls.close_hosted(output, index, CUT_OFF)
            return
        case items.Message():
            output.end_text(index, TEXT, text)
            item.content, item.phase, item.status = [items.output_text(text)], "commentary", "incomplete"
        case items.Reasoning():
            summary = delta_type.startswith(SUMMARY.text_event)
            output.end_text(index, SUMMARY if summary else REASONING, text)
            item.keep(text, summary=summary)
            item.status = "incomplete"
        case items.McpListTools():
            item.error = texts.LISTING_CUT_OFF
            output.progress(index, "response.mcp_list_tools.failed")
    output.close(index)
