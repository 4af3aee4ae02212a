"""What has been said, what was really heard of it, and how a model is shown that."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from msgspec import Struct, field

from antiphon.voice import texts
from antiphon.voice.items import Item
from antiphon.wire import items as wire
from antiphon.wire.errors import ApiError

MOST_ITEMS = 1000
MOST_CHARACTERS = 8 * 2**20
_WORD = re.compile(r"\s*(?:[\u3000-\u9fff]|[^\s\u3000-\u9fff]+)")


class Span(NamedTuple):
    """One clause of a spoken message."""

    text: str
    ms: float
    plays_at: float
    """The monotonic time at which a client that plays in real time starts on it."""


class Entry(Struct, eq=False):
    item: Item
    spans: list[Span] = field(default_factory=list)
    most_heard_ms: float | None = None
    """How much had been played when the user broke in."""
    interrupted: bool = False
    tool: str | None = None
    """For a call, the model's name for the tool."""
    result: str | None = None
    """For a call that the server makes, what the model is told, once it may know."""
    thoughts: list[wire.Reasoning] = field(default_factory=list)
    """What the backend needs back before this item."""

    @classmethod
    def of(cls, item: Item) -> Self:
        """The entry for an item that the client wrote."""
        return cls(item, tool=item.name if item.type == "function_call" else None)

    def played_ms(self, now: float) -> float:
        return sum(min(span.ms, max(0, now - span.plays_at) * 1000) for span in self.spans)

    def truncate(self, ms: float, marker: str | None = None) -> None:
        """Keep the words that fit whole in the first `ms` of the audio, judged by their length."""
        heard, left = "", ms
        for span in self.spans:
            room = len(span.text) * left / span.ms if span.ms else len(span.text) * left
            ends = [match.end() for match in _WORD.finditer(span.text) if match.end() <= room]
            heard += span.text if left >= span.ms and left > 0 else span.text[: max(ends, default=0)]
            left -= span.ms
        self.interrupted = self.interrupted or left < 0 or not self.spans
        for part in self.item.content or ():
            part.transcript = heard + (marker or "")

    @property
    def size(self) -> int:
        item = self.item
        parts = sum(len(part.words) + len(part.image_url or "") for part in item.content or ())
        return parts + len(item.arguments or "") + len(item.output or "") + len(item.id)


class Conversation:
    """It forgets its oldest items once it passes `MOST_ITEMS` or `MOST_CHARACTERS`."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []

    def find(self, item_id: str, code: str = "item_not_found") -> Entry:
        """Raises `ApiError`."""
        for entry in reversed(self.entries):
            if entry.item.id == item_id:
                return entry
        raise ApiError(f"The item {item_id[:100]!r} is not in the conversation.", param="item_id", code=code)

    def add(self, entry: Entry, after: str | None = None) -> None:
        """Raises `ApiError`."""
        at = (
            len(self.entries)
            if after is None
            else 0
            if after == "root"
            else self.entries.index(self.find(after)) + 1
        )
        self.entries.insert(at, entry)
        size = sum(each.size for each in self.entries)
        while len(self.entries) > MOST_ITEMS or (size > MOST_CHARACTERS and len(self.entries) > 1):
            size -= self.entries.pop(0).size

    def before(self, entry: Entry) -> list[Entry]:
        return self.entries[: self.entries.index(entry)] if entry in self.entries else []

    def unanswered(self) -> list[Entry]:
        """The function calls that the client has not given an output."""
        answered = {each.item.call_id for each in self.entries if each.item.type == "function_call_output"}
        return [
            each
            for each in self.entries
            if each.item.type == "function_call" and each.item.call_id not in answered
        ]


def recent(entries: list[Entry], characters: int) -> list[Entry]:
    """The latest entries that fit, and every system message.

    Old ones go half a budget at a time, so that the prompt's start, and with it the cache, seldom changes.
    """
    sizes = [min(entry.size, characters // 2) for entry in entries]
    surplus, step = sum(sizes) - characters, characters // 2
    to_drop, start = -(-surplus // step) * step, 0
    while to_drop > 0 and start < len(entries) - 1:
        to_drop -= sizes[start]
        start += 1
    return [entry for entry in entries[:start] if entry.item.role == "system"] + entries[start:]


def as_input(entries: list[Entry], note: str | None = None) -> list[wire.Item]:
    """The entries as a Responses request's input. What the user says in a row becomes one message."""
    outputs = {
        each.item.call_id: each.item.output for each in entries if each.item.type == "function_call_output"
    }
    given: list[wire.Item] = []
    said: list[wire.Content] = []
    results: list[wire.Item] = []

    def settle() -> None:
        given.extend(results)
        if said:
            given.append(wire.Message("user", [*said]))
        results.clear()
        said.clear()

    for number, entry in enumerate(entries):
        item = entry.item
        if item.role == "user":
            said += _content(item)
        elif entry.tool:
            if said:
                settle()
            call_id = item.call_id or item.id or str(number)
            given += (*entry.thoughts, wire.FunctionCall(call_id, entry.tool, item.arguments or "{}"))
            result = outputs.get(call_id, entry.result)
            results.append(
                wire.FunctionCallOutput(call_id, texts.NO_RESULT_YET if result is None else result)
            )
        elif item.type == "function_call_output":
            settle()
        elif item.words.strip():
            settle()
            given += (
                *entry.thoughts,
                wire.Message("system" if item.role == "system" else "assistant", item.words),
            )
        if entry.interrupted:
            said.append(wire.InputText(texts.INTERRUPTED))
    if note:
        said.append(wire.InputText(note))
    settle()
    return given


def _content(item: Item) -> Iterator[wire.Content]:
    for part in item.content or ():
        if part.image_url:
            yield wire.InputImage(part.image_url)
        elif part.words:
            yield wire.InputText(part.words)
