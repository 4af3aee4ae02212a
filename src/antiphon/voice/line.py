"""What the parts of one session share."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from typing import Any

from antiphon.engine import Engine
from antiphon.speech import Speech
from antiphon.voice.conversation import Conversation, Entry
from antiphon.voice.dialect import Dialect, Fields
from antiphon.voice.items import new_id
from antiphon.voice.script import Mouth
from antiphon.voice.settings import FORMATS, Options, language_of
from antiphon.wire.errors import ApiError, internal_error


class Line:
    def __init__(
        self, engine: Engine, speech: Speech, tenant: str, dialect: Dialect, send: Callable[[Fields], None]
    ) -> None:
        self.engine = engine
        self.speech = speech
        self.tenant = tenant
        self.dialect = dialect
        self.settings = dialect.defaults()
        self.conversation = Conversation()
        self.conversation_id = new_id("conv")
        self.model: str | None = None
        """The name that the client asked for: a model's, or in an agent session the agent's."""
        self.thread: str | None = None
        """The stored conversation that an agent session continues."""
        self.language: str | None = None
        """The language of the caller's latest turn."""
        self.playing_until = 0.0
        """When a client that plays in real time runs out of audio."""
        self._send = send
        self._tasks: set[asyncio.Task[None]] = set()
        self._warned: set[str] = set()

    @property
    def is_playing(self) -> bool:
        return time.monotonic() < self.playing_until

    def emit(self, kind: str, **fields: Any) -> None:
        if event := self.dialect.event({"type": kind, **fields}):
            self._send(event | {"event_id": new_id("event")})

    def show(self, kind: str, entry: Entry, **fields: Any) -> None:
        """Send an event that holds an item."""
        if self.dialect.shows(entry.item):
            if kind.startswith("conversation.item.") and not kind.endswith("retrieved"):
                fields["previous_item_id"] = self.previous_id(entry)
            self.emit(kind, item=self.dialect.item(entry.item), **fields)

    def previous_id(self, entry: Entry) -> str | None:
        earlier = (each.item for each in reversed(self.conversation.before(entry)))
        return next((item.id for item in earlier if self.dialect.shows(item)), None)

    def report(self, error: ApiError, event_id: str | None = None) -> None:
        self.emit("error", error=error.body() | {"event_id": event_id})

    def warn(self, message: str, param: str) -> None:
        """Say once that something is accepted but has no effect."""
        if message not in self._warned:
            self._warned.add(message)
            self.emit("warning", warning={"message": message, "code": "unsupported_feature", "param": param})

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Start a task that ends with the session. If it fails the client is told, and the session lives."""

        def finish(task: asyncio.Task[None]) -> None:
            self._tasks.remove(task)
            if not task.cancelled() and (fault := task.exception()):
                self.report(fault if isinstance(fault, ApiError) else internal_error(fault))

        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(finish)
        return task

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def mouth(self, options: Options) -> Mouth | None:
        if not options.spoken:
            return None
        return Mouth(self.speech, self.voice(options), options.pace, FORMATS[options.output_audio_format])

    def voice(self, options: Options) -> str:
        """The configured voice for the name that the client gave, or else for the language."""
        configured, choice = self.speech.settings, options.choice
        name = choice.name or choice.id or ""
        if name in configured.voices or name in configured.tts.values():
            return configured.voices.get(name, name)
        in_name = language_of(name) if "-" in name else None
        language = language_of(choice.locale) or in_name or self.settings.language or self.language
        if language and language not in configured.tts:
            self.warn(f"This server has no voice for the language '{language}'.", "session.voice")
        return configured.tts.get(language or "") or next(iter(configured.tts.values()))
