"""Streaming events."""

from msgspec import Struct

from antiphon.wire.items import AgentRef, Item, OutputText, ReasoningText, SummaryText
from antiphon.wire.response import Response


class Event(Struct, omit_defaults=True, gc=False):
    type: str
    sequence_number: int


class ResponseEvent(Event):
    """`response.created`, `response.in_progress` or a terminal event."""

    response: Response


class ItemEvent(Event):
    """`response.output_item.added` or `.done`."""

    output_index: int
    item: Item
    agent: AgentRef | None = None


class ProgressEvent(Event):
    """A change within an open item. Which fields are set depends on `type`."""

    item_id: str
    output_index: int
    agent: AgentRef | None = None
    content_index: int | None = None
    summary_index: int | None = None
    delta: str | None = None
    logprobs: tuple[()] | None = None
    part: OutputText | ReasoningText | SummaryText | None = None
    text: str | None = None
    name: str | None = None
    arguments: str | None = None
    input: str | None = None


class ErrorEvent(Event):
    code: str | None
    message: str
    param: str | None
