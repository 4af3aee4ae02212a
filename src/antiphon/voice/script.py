"""What is to be said, which may be written and voiced well before anyone may hear it."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable

from msgspec import Struct, field

from antiphon.speech import Format, Speech
from antiphon.voice.clauses import Clauses, speakable
from antiphon.voice.items import new_id
from antiphon.voice.leaks import Leak, LeakFilter, Stray
from antiphon.wire import items
from antiphon.wire.errors import ApiError
from antiphon.wire.events import Event, ItemEvent, ProgressEvent
from antiphon.wire.response import Response, is_answer
from antiphon.wire.tools import FunctionTool

_LULL_SECONDS = 0.04
"""How long a stream may rest on a full stop before that counts as the end of the sentence."""


class Mouth(Struct):
    speech: Speech
    voice: str
    speed: float
    format: Format

    async def say(self, text: str, due: float) -> bytes:
        """Raises `ApiError`."""
        return await self.speech.say(text, self.voice, self.speed, self.format, due)


class Words(Struct):
    text: str
    speech: str = ""
    """What is read aloud."""
    audio: asyncio.Task[bytes] | None = None
    """Set if synthesis has already begun."""


class ToolCall(Struct):
    name: str
    arguments: str
    call_id: str
    thoughts: list[items.Reasoning] = field(default_factory=list)


class Script:
    """It changes nothing and tells the client nothing, so it can be written on a guess and thrown away."""

    def __init__(self, mouth: Mouth | None) -> None:
        self.mouth = mouth
        self.cues: list[Words | ToolCall] = []
        self.ended = False
        self.response: Response | None = None
        self.error: ApiError | None = None
        self.leaked = False
        """Whether the model wrote a call as text."""
        self.writer: asyncio.Task[None] | None = None
        """The task to cancel if the script is dropped."""
        self._leaks: LeakFilter | None = None
        self._clauses = Clauses()
        self._changed = asyncio.Event()
        self._messages: set[int] = set()
        self._thoughts: list[items.Reasoning] = []
        self._first: Words | None = None
        self._voiced = False
        self._lull: asyncio.TimerHandle | None = None

    def watch_for(self, tools: list[FunctionTool]) -> None:
        """Catch calls to these tools that are written as text."""
        self._leaks = LeakFilter(tools) if tools else None

    async def read(self) -> AsyncIterator[Words | ToolCall]:
        """Every cue from the first, as they come."""
        at = 0
        while at < len(self.cues) or not self.ended:
            if at < len(self.cues):
                at += 1
                yield self.cues[at - 1]
            else:
                self._changed.clear()
                await self._changed.wait()

    def listen(self, event: Event) -> None:
        """Follow a run. Of a team's text, only what opens as root's final answer counts."""
        if isinstance(event, ProgressEvent):
            if event.delta and event.output_index in self._messages:
                self.write(event.delta)
        elif isinstance(event, ItemEvent):
            item = event.item
            if event.type.endswith("added"):
                if is_answer(item) or (isinstance(item, items.Message) and item.agent is None):
                    self.write(" " if self._messages else "")
                    self._messages.add(event.output_index)
            elif event.output_index in self._messages:
                self._flush()
            elif isinstance(item, items.FunctionCall):
                self._add(ToolCall(item.name, item.arguments, item.call_id, self._thoughts))
                self._thoughts = []
            elif isinstance(item, items.Reasoning) and item.agent is None:
                self._thoughts.append(item)

    def write(self, delta: str) -> None:
        self._take(self._leaks.feed(delta) if self._leaks else [delta])

    def end(self, error: ApiError | None = None) -> None:
        self._flush()
        self.ended, self.error = True, error
        self._changed.set()

    def drop(self) -> None:
        for running in (self.writer, self._lull, self._first and self._first.audio):
            if running:
                running.cancel()

    def _take(self, pieces: Iterable[str | Leak | Stray]) -> None:
        for piece in pieces:
            if isinstance(piece, Leak):
                self.leaked = True
                self._flush_clause()
                self._add(ToolCall(piece.name, piece.arguments, new_id("call")))
                continue
            self.leaked = self.leaked or isinstance(piece, Stray)
            if self.mouth is None:
                if text := piece if isinstance(piece, str) else piece.text:
                    self._add(Words(text))
            elif isinstance(piece, str) and piece:
                self._split(piece)

    def _split(self, text: str) -> None:
        if self._lull:
            self._lull.cancel()
        for clause in self._clauses.feed(text):
            self._add_clause(clause)
        if probable := self._clauses.probable:
            self._voice_first(speakable(probable))
            self._lull = asyncio.get_running_loop().call_later(_LULL_SECONDS, self._flush_clause)

    def _flush(self) -> None:
        if self._leaks:
            self._take(self._leaks.flush())
        self._flush_clause()

    def _flush_clause(self) -> None:
        if clause := self._clauses.flush():
            self._add_clause(clause)

    def _add_clause(self, clause: str) -> None:
        speech = speakable(clause)
        self._add(Words(clause, speech, self._voice_first(speech)))
        self._voiced = self._voiced or bool(speech)

    def _voice_first(self, speech: str) -> asyncio.Task[bytes] | None:
        """Begin on the first clause's audio. Later ones are made while it plays."""
        if self._voiced or not speech or self.mouth is None:
            return None
        if self._first is None or self._first.speech != speech:
            if self._first and self._first.audio:
                self._first.audio.cancel()
            audio = asyncio.create_task(self.mouth.say(speech, time.monotonic()))
            audio.add_done_callback(
                lambda task: task.cancelled() or task.exception()
            )  # It may never be awaited.
            self._first = Words("", speech, audio)
        return self._first.audio

    def _add(self, cue: Words | ToolCall) -> None:
        self.cues.append(cue)
        self._changed.set()
