"""One response: a script, performed for the client."""

import asyncio
import base64
import time
from collections.abc import Callable

from antiphon.voice.conversation import Entry, Span
from antiphon.voice.dialect import Fields
from antiphon.voice.items import Item, Part, new_id
from antiphon.voice.line import Line
from antiphon.voice.script import Script, ToolCall, Words
from antiphon.voice.settings import ResponseOptions
from antiphon.wire.errors import ApiError, internal_error
from antiphon.wire.response import Usage

_CHUNK_MS = 200


class Reply:
    """Calls are handed on the moment that they are written, while the words before them are being voiced."""

    def __init__(
        self,
        line: Line,
        options: ResponseOptions,
        script: Script,
        on_call: Callable[["Reply", ToolCall], None],
        on_end: Callable[["Reply"], None],
    ) -> None:
        self.id = new_id("resp")
        self.options = options
        self.script = script
        self.output: list[Entry] = []
        self.ended = False
        self._line = line
        self._on_call = on_call
        self._on_end = on_end
        self._message: Entry | None = None
        self._open: list[Entry] = []
        self._to_voice: asyncio.Queue[tuple[Entry, Words | None] | None] = asyncio.Queue()
        """Each message's words, then None for its end."""
        line.emit("response.created", response=self._show("in_progress"))
        self._task = line.spawn(self._perform())

    @property
    def has_calls(self) -> bool:
        return any(entry.tool for entry in self.output)

    @property
    def has_words(self) -> bool:
        return any(entry.item.type == "message" for entry in self.output)

    def add(self, entry: Entry, *, remembered: bool = True) -> Fields:
        """Add an item to the output, and return the fields by which events name it."""
        line = self._line
        self.output.append(entry)
        line.show("response.output_item.added", entry, **self._place(entry))
        if self.options.commit and remembered:
            line.conversation.add(entry)
            line.show("conversation.item.created", entry)
        return self._place(entry) | {"item_id": entry.item.id}

    def close(self, entry: Entry) -> None:
        self._line.show("response.output_item.done", entry, **self._place(entry))
        if entry in self._line.conversation.entries:
            self._line.show("conversation.item.done", entry)

    def interject(self, text: str) -> None:
        """Say something in a message of its own, which the conversation does not keep."""
        self._say(Words(text, text), remembered=False)
        self._end_message()

    def cancel(self, reason: str) -> None:
        self._task.cancel()
        self._finish("cancelled", reason=reason)

    async def _perform(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._voice())
                async for cue in self.script.read():
                    if isinstance(cue, Words):
                        self._say(cue)
                    else:
                        self._end_message()
                        self._on_call(self, cue)
                self._end_message()
                self._to_voice.put_nowait(None)
            error = self.script.error
        except ExceptionGroup as faults:
            fault = faults.exceptions[0]
            error = fault if isinstance(fault, ApiError) else internal_error(fault)
        if error:
            self._finish("failed", error={"type": error.type, "code": error.code, "message": error.message})
        elif self.script.response and (details := self.script.response.incomplete_details):
            self._finish("incomplete", reason=details.reason)
        else:
            self._finish("completed")

    def _say(self, words: Words, *, remembered: bool = True) -> None:
        if self._message is None:
            if not words.text.strip():
                return
            self._message = self._open_message(remembered=remembered)
        if self.script.mouth:
            self._to_voice.put_nowait((self._message, words))
        else:
            part = _part(self._message)
            part.text = part.words + words.text
            self._emit("response.text.delta", self._message, delta=words.text)

    def _open_message(self, *, remembered: bool) -> Entry:
        entry = Entry(Item(id=new_id("item"), role="assistant", status="in_progress", content=[]))
        self.add(entry, remembered=remembered)
        entry.item.content = [Part("audio", transcript="") if self.script.mouth else Part("text", text="")]
        self._emit("response.content_part.added", entry, part=_part(entry))
        self._open.append(entry)
        return entry

    def _end_message(self) -> None:
        entry, self._message = self._message, None
        if entry and self.script.mouth:
            self._to_voice.put_nowait((entry, None))
        elif entry:
            self._close_message(entry, "completed")

    async def _voice(self) -> None:
        line, mouth = self._line, self.script.mouth
        while mouth and (cue := await self._to_voice.get()):
            entry, words = cue
            if words is None:
                self._close_message(entry, "completed")
                continue
            audio = b""
            if words.audio and not words.audio.cancelled():
                audio = await asyncio.shield(words.audio)
            elif words.speech:
                audio = await mouth.say(words.speech, max(line.playing_until, time.monotonic()))
            span = Span(
                words.text, len(audio) / mouth.format.bytes_per_ms, max(line.playing_until, time.monotonic())
            )
            entry.spans.append(span)
            line.playing_until = span.plays_at + span.ms / 1000
            _part(entry).transcript = _part(entry).words + words.text
            self._emit("response.audio_transcript.delta", entry, delta=words.text)
            size = _CHUNK_MS * mouth.format.bytes_per_ms
            for start in range(0, len(audio), size):
                self._emit(
                    "response.audio.delta",
                    entry,
                    delta=base64.b64encode(audio[start : start + size]).decode(),
                )

    def _close_message(self, entry: Entry, status: str) -> None:
        self._open.remove(entry)
        entry.item.status, part = status, _part(entry)
        entry.interrupted = entry.interrupted or status == "incomplete"
        if self.script.mouth:
            self._emit("response.audio.done", entry)
            self._emit("response.audio_transcript.done", entry, transcript=part.words)
        else:
            self._emit("response.text.done", entry, text=part.words)
        self._emit("response.content_part.done", entry, part=part)
        self.close(entry)

    def _finish(self, status: str, **details: object) -> None:
        if self.ended:
            return
        self.ended = True
        for entry in list(self._open):
            self._close_message(entry, "incomplete")
        response = self._show(status) | {"status_details": {"type": status, **details} if details else None}
        self._line.emit("response.done", response=response)
        self._on_end(self)

    def _shown(self) -> list[Entry]:
        return [entry for entry in self.output if self._line.dialect.shows(entry.item)]

    def _place(self, entry: Entry) -> Fields:
        shown = self._shown()
        return {"response_id": self.id, "output_index": shown.index(entry) if entry in shown else len(shown)}

    def _emit(self, kind: str, entry: Entry, **fields: object) -> None:
        self._line.emit(kind, **self._place(entry), item_id=entry.item.id, content_index=0, **fields)

    def _show(self, status: str) -> Fields:
        line, response = self._line, self.script.response
        return line.dialect.response(self.options) | {
            "id": self.id,
            "object": "realtime.response",
            "status": status,
            "status_details": None,
            "output": [line.dialect.item(entry.item) for entry in self._shown()],
            "usage": _usage(response.usage if response else None) if self.ended else None,
            "conversation_id": line.conversation_id if self.options.commit else None,
            "max_output_tokens": self.options.max_response_output_tokens,
            "metadata": self.options.metadata,
        }


def _part(entry: Entry) -> Part:
    assert entry.item.content
    return entry.item.content[0]


def _usage(usage: Usage | None) -> Fields:
    """Every token is text. The JavaScript SDK fails on a usage that lacks any of these fields."""
    read, written = (usage.input_tokens, usage.output_tokens) if usage else (0, 0)
    cached = usage.input_tokens_details.cached_tokens if usage else 0
    others = {"audio_tokens": 0, "image_tokens": 0}
    details = {
        "cached_tokens": cached,
        "text_tokens": read,
        "cached_tokens_details": {"text_tokens": cached} | others,
    }
    return {
        "total_tokens": read + written,
        "input_tokens": read,
        "output_tokens": written,
        "input_token_details": details | others,
        "output_token_details": {"text_tokens": written, "audio_tokens": 0},
    }
