"""One voice session: what each event from the client does."""

import base64
import inspect
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from antiphon.voice.conversation import MOST_CHARACTERS, Entry
from antiphon.voice.dialect import Fields
from antiphon.voice.floor import Floor, Wish
from antiphon.voice.items import Item, Part, new_id
from antiphon.voice.line import Line
from antiphon.voice.settings import LACKING, ResponseOptions, Settings, VoiceChoice, changed
from antiphon.voice.toolkit import Toolkit
from antiphon.wire.errors import ApiError, decode, internal_error, unsupported

if TYPE_CHECKING:
    from antiphon.voice.listener import Listener

_LARGEST_APPEND = 15 * 2**20
_NOMINAL_SECONDS = 24 * 3600


class _Head(Struct):
    event_id: Any = None


class _Event(Struct):
    """The fields of every client event."""

    type: str
    audio: str | None = None
    session: Fields | None = None
    response: Fields | None = None
    additional_instructions: str | None = None
    response_id: str | None = None
    item: Item | None = None
    item_id: str | None = None
    previous_item_id: str | None = None
    audio_end_ms: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    id: str | None = None
    delta: str | None = None

    def need(self, name: str) -> Any:
        if (value := getattr(self, name)) is None:
            raise ApiError(
                f"Missing required parameter: '{name}'.", param=name, code="missing_required_parameter"
            )
        return value


_head = msgspec.json.Decoder(_Head)
_event = msgspec.json.Decoder(_Event)


class Session:
    """Whatever an event gets wrong, the client is told and the session lives on."""

    def __init__(self, line: Line) -> None:
        self.id = new_id("sess")
        self.line = line
        self.floor = Floor(line)
        self._expires_at = int(time.time()) + _NOMINAL_SECONDS
        self._toolkits = [self.floor.toolkit]
        self._listener: Listener | None = None
        self._handlers: dict[str, Callable[[_Event], Any]] = {
            "session.update": self._update,
            "input_audio_buffer.append": self._append,
            "input_audio_buffer.commit": self._commit,
            "input_audio_buffer.clear": self._clear,
            "conversation.item.create": self._create_item,
            "conversation.item.retrieve": self._retrieve_item,
            "conversation.item.delete": self._delete_item,
            "conversation.item.truncate": self._truncate_item,
            "input_text.delta": self._extend_text,
            "input_text.done": self._extend_text,
            "response.create": self._create_response,
            "response.cancel": lambda event: self.floor.cancel(event.response_id),
            "output_audio_buffer.clear": self._clear_output,
        }

    async def open(self, model: str | None, preset: Fields | None = None) -> None:
        """Greet the client. Raises `ApiError`."""
        line = self.line
        await self.configure({"model": model} | line.dialect.session_patch(preset or {}), opening=True)
        line.emit("session.created", session=self.shown())
        self.floor.toolkit.discover()

    def close(self) -> None:
        self.floor.close()
        if self._listener:
            self._listener.clear()
        self.line.close()
        for toolkit in self._toolkits:
            toolkit.release()

    async def handle(self, message: str | bytes) -> None:
        try:
            event = decode(_event, message)
            if event.type not in self._handlers:
                reason = (
                    "Avatars and WebRTC are not supported."
                    if "avatar" in event.type or "rtc" in event.type
                    else ""
                )
                raise ApiError(
                    f"Unsupported event type: {event.type[:100]!r}. {reason}".strip(),
                    param="type",
                    code="invalid_event",
                )
            if inspect.isawaitable(result := self._handlers[event.type](event)):
                await result
        except Exception as fault:
            self.line.report(
                fault if isinstance(fault, ApiError) else internal_error(fault), _event_id(message)
            )

    # The session.

    def shown(self) -> Fields:
        line, settings = self.line, self.line.settings
        speech, transcription = line.speech.settings, settings.input_audio_transcription
        actual = replace(
            settings,
            voice=settings.voice or VoiceChoice("azure-standard", next(iter(speech.tts.values()))),
            input_audio_transcription=transcription and replace(transcription, model=speech.stt),
        )
        shown = line.dialect.session(actual)
        if agent := line.engine.config.agents.get(name := line.model or ""):
            about = {"name": name, "description": agent.description, "agent_id": f"{name}:{agent.version}"}
            shown["agent"] = {"type": "agent", "thread_id": line.thread or line.conversation_id} | about
        return {"id": self.id, "object": "realtime.session", "expires_at": self._expires_at} | shown

    async def configure(self, patch: Fields, *, opening: bool = False) -> None:
        """All of the patch applies, or none. Raises `ApiError`."""
        line = self.line
        settings = changed(line.settings, patch, Settings, "session")
        toolkit = Toolkit(line, settings, "session") if settings.tools != line.settings.tools else None
        # A client may send back the name that it was shown, and an agent session keeps its agent.
        renamed = (
            settings.model not in (None, line.settings.model) and line.model not in line.engine.config.agents
        )
        asked = settings.model if opening or renamed else line.model
        settings.model = (
            (await line.engine.catalog.resolve(asked)).name if opening or renamed else line.settings.model
        )
        if settings.spoken and not line.speech.installed:
            settings.modalities = ["text"]
            if not opening:
                line.warn("This server lacks the extra 'voice', so it answers in text.", "session.modalities")
        line.settings, line.model = settings, asked
        if toolkit:
            self._toolkits.append(toolkit)
            self.floor.toolkit = toolkit

    async def _update(self, event: _Event) -> None:
        line, before = self.line, self.floor.toolkit
        try:
            await self.configure(line.dialect.session_patch(event.need("session")))
        except ApiError as error:
            error.code = "invalid_session_update_message" if error.status == 400 else error.code
            raise
        for name, feature in LACKING.items():
            if getattr(line.settings, name):
                line.warn(f"{feature} is not supported, so '{name}' has no effect.", f"session.{name}")
        line.emit("session.updated", session=self.shown())
        if self.floor.toolkit is not before:
            self.floor.toolkit.discover()
            self._retire_toolkits()
        if line.settings.spoken:
            self._warm_up()

    def _warm_up(self) -> None:
        line = self.line
        line.spawn(line.speech.warm_up([line.voice(line.settings)] if line.settings.spoken else []))

    def _retire_toolkits(self) -> None:
        """Earlier ones stay connected for a while, since their calls may still be running."""
        while len(self._toolkits) > 8:
            oldest = next(each for each in self._toolkits if each is not self.floor.toolkit)
            self._toolkits.remove(oldest)
            oldest.release()

    # Audio.

    async def _listening(self) -> "Listener":
        if self._listener is None:
            await self.line.speech.ready()
            from antiphon.voice.listener import Listener

            self._listener = Listener(self.line, self.floor)
            self._warm_up()
        return self._listener

    def _audio(self, text: str, param: str, channels: int = 1) -> bytes:
        try:
            data = base64.b64decode(text, validate=True)
        except ValueError:
            raise ApiError("The audio is not valid base64.", param=param, code="invalid_value") from None
        width = channels * (2 if self.line.settings.input_audio_format == "pcm16" else 1)
        if len(data) % width:
            message = f"The audio has {len(data)} bytes, which is not a whole number of {width}-byte samples."
            raise ApiError(message, param=param, code="invalid_value")
        if len(data) > _LARGEST_APPEND:
            raise ApiError("The audio is larger than 15 MiB.", param=param, code="invalid_value")
        return data

    async def _append(self, event: _Event) -> None:
        data = self._audio(event.need("audio"), "audio", self.line.settings.input_channels)
        await (await self._listening()).append(data)

    async def _commit(self, event: _Event) -> None:
        if self._listener is None:
            raise ApiError("The audio buffer is empty.", code="input_audio_buffer_commit_empty")
        await self._listener.commit()

    def _clear(self, event: _Event) -> None:
        if self._listener:
            self._listener.clear()
        self.line.emit("input_audio_buffer.cleared")

    def _clear_output(self, event: _Event) -> None:
        reply = self.floor.reply
        if reply:
            reply.cancel("client_cancelled")
        self.line.playing_until = 0
        self.line.emit("output_audio_buffer.cleared", response_id=reply.id if reply else "")

    # Items.

    async def _create_item(self, event: _Event) -> None:
        await self._add(event.need("item"), event.previous_item_id)
        self.floor.advance()

    async def _add(self, item: Item, after: str | None = None) -> None:
        line, conversation = self.line, self.line.conversation
        await self._accept(item, "item")
        if any(
            item.id == entry.item.id
            or (item.type == entry.item.type == "function_call" and item.call_id == entry.item.call_id)
            for entry in conversation.entries
        ):
            raise ApiError(
                "An item with this id is already in the conversation.",
                param="item.id",
                code="item_already_exists",
            )
        if item.type == "function_call_output" and all(
            item.call_id != call.item.call_id for call in conversation.unanswered()
        ):
            message = f"No function call with the id {(item.call_id or '')[:100]!r} is waiting for an output."
            raise ApiError(message, param="item.call_id", code="invalid_tool_call_id")
        if item.type == "mcp_approval_response":
            self.floor.errands.check_verdict(item)
        entry = Entry.of(item)
        conversation.add(entry, after)
        line.show("conversation.item.created", entry)
        line.show("conversation.item.done", entry)
        if item.type == "mcp_approval_response":
            self.floor.errands.settle(item)

    async def _accept(self, item: Item, param: str) -> None:
        """Check a client's item, and put it in the form that the conversation keeps."""
        if fault := item.fault():
            raise ApiError(fault, param=param, code="invalid_value")
        item.id, item.status = item.id or new_id("item"), "completed"
        if item.type == "function_call":
            item.call_id = item.call_id or new_id("call")
        for index, part in enumerate(item.content or ()):
            if part.audio and part.transcript is None:
                data = self._audio(part.audio, f"{param}.content[{index}].audio")
                part.transcript = await (await self._listening()).hear(data)
            part.audio = None
        if item.role == "assistant":
            item.content = [Part("text", item.words)]
        if Entry(item).size > MOST_CHARACTERS:
            raise ApiError(f"An item holds {MOST_CHARACTERS // 2**20} Mi characters at most.", param=param)

    def _retrieve_item(self, event: _Event) -> None:
        self.line.show("conversation.item.retrieved", self.line.conversation.find(event.need("item_id")))

    def _delete_item(self, event: _Event) -> None:
        conversation = self.line.conversation
        conversation.entries.remove(conversation.find(event.need("item_id"), "item_delete_invalid_item_id"))
        self.line.emit("conversation.item.deleted", item_id=event.item_id)

    def _truncate_item(self, event: _Event) -> None:
        """An offset beyond what can have been heard is lowered, since a refusal would leave every word in."""
        entry, ms = self.line.conversation.find(event.need("item_id")), event.need("audio_end_ms")
        if [part.type for part in entry.item.content or ()] != ["audio"]:
            raise ApiError(
                "Only a spoken reply can be truncated.", param="item_id", code="unsupported_content_type"
            )
        if (reply := self.floor.reply) and entry in reply.output and entry.item.status == "in_progress":
            reply.cancel("client_cancelled")
        entry.most_heard_ms = ms if entry.most_heard_ms is None else min(ms, entry.most_heard_ms)
        entry.truncate(entry.most_heard_ms)
        self.line.emit("conversation.item.truncated", item_id=event.item_id, content_index=0, audio_end_ms=ms)

    def _extend_text(self, event: _Event) -> None:
        entry = self.line.conversation.find(event.need("id"))
        if not entry.item.content or entry.item.content[-1].text is None or entry.size > MOST_CHARACTERS:
            raise ApiError("Text can be added only to a message that ends in text and has room.", param="id")
        entry.item.content[-1].text += event.delta or ""

    # Responses.

    async def _create_response(self, event: _Event) -> None:
        line, wish = self.line, Wish()
        patch = line.dialect.response_patch(event.response or {})
        patch = {name: value for name, value in patch.items() if value is not None}
        if event.additional_instructions:
            patch["additional_instructions"] = event.additional_instructions
        if patch:
            wish.options = options = changed(
                line.settings, {"metadata": None} | patch, ResponseOptions, "response"
            )
            agent = line.engine.config.agents.get(line.model or "")
            if options.invoke_input is not None and not (agent and agent.url):
                raise unsupported(
                    "response.invoke_input", "It is for a session with an agent that has a 'url'."
                )
            for index, item in enumerate(options.input_items or ()):
                if item.type == "item_reference":
                    line.conversation.find(item.id)
                else:
                    await self._accept(item, f"response.input_items[{index}]")
            for item in options.append_input_items or ():
                await self._add(item)
            if options.tools != line.settings.tools:
                wish.toolkit = Toolkit(line, options, "response")
                wish.toolkit.discover()
                self._toolkits.append(wish.toolkit)
                self._retire_toolkits()
        self.floor.request(wish)


def _event_id(message: str | bytes) -> str | None:
    try:
        found = decode(_head, message).event_id
    except ApiError:
        return None
    return found if isinstance(found, str) else None
