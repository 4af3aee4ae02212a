"""A response's output items, and the numbered events that announce them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec.structs import replace

from antiphon.engine.trace import Tracer
from antiphon.wire import items
from antiphon.wire.errors import ApiError
from antiphon.wire.events import ErrorEvent, Event, ItemEvent, ProgressEvent, ResponseEvent
from antiphon.wire.ids import item_id
from antiphon.wire.items import AgentRef, Item
from antiphon.wire.response import Response

Listener = Callable[[Event], None]
"""It must use an event before it returns, since items change later, and must not call back into the run."""


class Output:
    def __init__(self, response: Response) -> None:
        self.response = response
        self.listener: Listener | None = None
        self.tracer = Tracer()
        self.open_texts: dict[int, list[str]] = {}
        """The pieces written so far to each open item."""
        self.sequence = 0
        """The number of the next event."""
        self.attributed = False
        """Whether items name their agent."""

    def number(self) -> int:
        self.sequence += 1
        return self.sequence - 1

    def announce(self, stage: str) -> None:
        if self.listener:
            self.listener(ResponseEvent(f"response.{stage}", self.number(), self.response))

    def conclude(self, error: ApiError | None) -> None:
        """Send the terminal event. The protocol has none of its own for a cancelled response."""
        if error and self.listener:
            self.listener(ErrorEvent("error", self.number(), error.code, error.message, error.param))
        self.announce("incomplete" if self.response.status == "cancelled" else self.response.status)

    def open(self, item: Item, agent: str, **blank: Any) -> int:
        """Add an item and return its index. The event shows it with the fields in `blank` replaced."""
        index = len(self.response.output)
        item.id = item.id or item_id(items.ID_PREFIXES[type(item)], self.response.id, index)
        if self.attributed:
            item.agent = AgentRef(agent)
        self.response.output.append(item)
        if self.listener:
            shown = replace(item, **blank)
            self.listener(ItemEvent("response.output_item.added", self.number(), index, shown, item.agent))
        return index

    def progress(self, index: int, kind: str, **fields: Any) -> None:
        if self.listener:
            item = self.response.output[index]
            self.listener(ProgressEvent(kind, self.number(), item.id or "", index, item.agent, **fields))

    def end_text(self, index: int, channel: "Channel", text: str) -> None:
        place = {"content_index": channel.content_index, "summary_index": channel.summary_index}
        self.progress(index, f"{channel.text_event}.done", text=text, logprobs=channel.logprobs, **place)
        self.progress(index, f"{channel.part_event}.done", part=channel.part(text), **place)

    def close(self, index: int) -> None:
        if self.listener:
            item = self.response.output[index]
            self.listener(ItemEvent("response.output_item.done", self.number(), index, item, item.agent))


class Channel(NamedTuple):
    """The events by which one kind of text streams."""

    part_event: str
    text_event: str
    part: Callable[[str], items.OutputText | items.ReasoningText | items.SummaryText]
    content_index: int | None = 0
    summary_index: int | None = None
    logprobs: tuple[()] | None = None


TEXT = Channel("response.content_part", "response.output_text", items.output_text, logprobs=())
REASONING = Channel("response.content_part", "response.reasoning_text", items.ReasoningText)
SUMMARY = Channel(
    "response.reasoning_summary_part", "response.reasoning_summary_text", items.SummaryText, None, 0
)


class TextPart:
    """The text of an open item."""

    def __init__(self, output: Output, index: int, channel: Channel) -> None:
        self.index = index
        self._output = output
        self._item = output.response.output[index]
        self._channel = channel
        self._delta_event = f"{channel.text_event}.delta"
        place = {"content_index": channel.content_index, "summary_index": channel.summary_index}
        self._pieces = output.open_texts[index] = []
        output.progress(index, f"{channel.part_event}.added", part=channel.part(""), **place)

    def write(self, delta: str) -> None:
        """Runs once for each token, so it builds its event directly."""
        self._pieces.append(delta)
        output, item, channel = self._output, self._item, self._channel
        if output.listener:
            output.listener(
                ProgressEvent(
                    self._delta_event,
                    output.number(),
                    item.id or "",
                    self.index,
                    item.agent,
                    channel.content_index,
                    channel.summary_index,
                    delta,
                    channel.logprobs,
                )
            )

    def end(self) -> str:
        text = "".join(self._output.open_texts.pop(self.index))
        self._output.end_text(self.index, self._channel, text)
        return text
