"""Who speaks next. One response has the floor at a time, and never while the caller does."""

import asyncio
import time
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from antiphon.voice import front, texts
from antiphon.voice.conversation import Entry, as_input
from antiphon.voice.errands import Errand, Errands
from antiphon.voice.interim import Interims
from antiphon.voice.items import Item, Part
from antiphon.voice.line import Line
from antiphon.voice.reply import Reply
from antiphon.voice.script import Script, ToolCall
from antiphon.voice.settings import ResponseOptions, changed
from antiphon.voice.toolkit import Toolkit
from antiphon.wire.errors import ApiError

_SIBLING_SECONDS = 10
"""How long a response waits for the outputs of calls that were made together with an answered one."""
_MOST_ASIDE = 8


class Wish(Struct):
    """A response that is wanted. Those with no options of their own merge into one."""

    options: ResponseOptions | None = None
    toolkit: Toolkit | None = None


class Floor:
    def __init__(self, line: Line) -> None:
        self.toolkit = Toolkit(line, line.settings, "session")
        self.errands = Errands(line, self.advance)
        self.reply: Reply | None = None
        self.aside: dict[str, Reply] = {}
        """Responses outside the conversation, which need no floor because they are not spoken."""
        self.caller_turns = 0
        """How many turns of the caller are being spoken or transcribed."""
        self._line = line
        self._wishes: list[Wish] = []
        self._telling: list[Errand] = []
        """The errands whose results the latest response told."""
        self._latest: Reply | None = None
        self._guess: tuple[Any, Script] | None = None
        self._patience: asyncio.Task[None] | None = None
        self._interims = Interims(line, self._fill)
        self._closed = False

    @property
    def is_audible(self) -> bool:
        return self.reply is not None or self._line.is_playing

    @property
    def is_idle(self) -> bool:
        return not (self.is_audible or self.caller_turns or self._wishes or self.errands.running)

    def defaults(self) -> ResponseOptions:
        return changed(self._line.settings, {"metadata": None}, ResponseOptions, "response")

    def close(self) -> None:
        self._closed = True
        self.guess(None)

    # What the client asks.

    def request(self, wish: Wish) -> None:
        """Raises `ApiError`."""
        options = wish.options
        if options and not options.commit and not options.spoken and len(self.aside) < _MOST_ASIDE:
            aside = self._reply(options, self._script(options, wish.toolkit or self.toolkit), wish.toolkit)
            self.aside[aside.id] = aside
            return
        reply = self.reply
        # A client need not wait for a lead-in to end before it asks for what follows the call.
        winding_up = reply is None or reply.has_calls or not reply.options.commit or bool(self._telling)
        if not winding_up or (options and any(each.options for each in self._wishes)):
            message = "Conversation already has an active response in progress. Wait for 'response.done'."
            raise ApiError(message, code="conversation_already_has_active_response")
        self.wish(wish)

    def wish(self, wish: Wish) -> None:
        if wish not in self._wishes:
            self._wishes.append(wish)
        self.advance()

    def cancel(self, response_id: str | None) -> None:
        """Raises `ApiError`."""
        reply = self.aside.get(response_id or "") or self.reply
        if reply is None and self._wishes and not response_id:
            self._wishes.clear()
        elif reply is None or response_id not in (None, reply.id):
            raise ApiError(
                "Cancellation failed: no active response found.", code="response_cancel_not_active"
            )
        else:
            reply.cancel("client_cancelled")

    # What the caller does.

    def barge_in(self, *, live: bool) -> None:
        """The caller has begun a turn. Only with `live` audio does the clock tell what was heard."""
        line, latest, now = self._line, self._latest, time.monotonic()
        detection = line.settings.turn_detection
        if not (detection and detection.interrupt_response and self.is_audible):
            return
        cuts = live or detection.auto_truncate
        unheard = latest and not any(
            e.played_ms(now) if cuts and e.spans else e.item.words for e in latest.output
        )
        playing = [
            e
            for e in line.conversation.entries
            if e.spans and e.spans[-1].plays_at + e.spans[-1].ms / 1000 > now
        ]
        if self.reply:
            self.reply.cancel("turn_detected")
        line.playing_until = 0
        for entry in playing if cuts else ():
            entry.most_heard_ms = heard = entry.played_ms(now)
            entry.truncate(heard, detection.appended_text_after_truncation)
            if detection.auto_truncate:
                line.emit(
                    "conversation.item.truncated",
                    item_id=entry.item.id,
                    content_index=0,
                    audio_end_ms=int(heard),
                )
        if latest and unheard and latest.options.commit and not latest.has_calls:
            self._take_back(latest)

    def _take_back(self, reply: Reply) -> None:
        """What the caller never heard is still owed, even if the new turn comes to nothing."""
        self._latest = None
        for entry in reply.output:
            entry.interrupted = False
        if self._telling:
            self.errands.put_back(self._telling)
        elif not reply.options.pre_generated_assistant_message:
            self.wish(Wish())

    def guess(self, words: str | None) -> None:
        """Start on a reply to a turn that may be over, or with no `words` give the last guess up."""
        line = self._line
        if self._guess:
            self._guess[1].drop()
        self._guess = None
        # An agent may act, on this server or its own, and that cannot be undone.
        if (
            words
            and self.reply is None
            and self.caller_turns == 1
            and line.model not in line.engine.config.agents
        ):
            entries = [
                *line.conversation.entries,
                Entry(Item(role="user", content=[Part("input_text", words)])),
            ]
            self._guess = self._basis(entries), front.answer(line, self.defaults(), self.toolkit, entries)

    def _basis(self, entries: list[Entry]) -> Any:
        """All that a plain reply depends on."""
        return self._line.settings, self._line.language, as_input(entries)

    # Giving the floor.

    def advance(self) -> None:
        if self.reply or self.caller_turns or self._closed:
            return
        if self._wishes and not self.errands.calling and not self._awaits_siblings():
            wish = self._wishes.pop(0)
            options = wish.options or self.defaults()
            script = None if wish.options else self._good_guess()
            self._give(options, script or self._script(options, wish.toolkit or self.toolkit), wish.toolkit)
        elif errands := self.errands.take_ready():
            options = self.defaults()
            if errands[0].is_direct:
                script = errands[0].script
            else:
                note = texts.RESULTS_CAME.format(
                    names=", ".join(errand.tool.agent_name for errand in errands)
                )
                entries = [*self._line.conversation.entries]
                script = front.answer(
                    self._line, replace(options, tool_choice="none"), self.toolkit, entries, note
                )
            self._give(options, script, None, errands)
        self.guess(None)

    def _good_guess(self) -> Script | None:
        if self._guess is None or self._guess[0] != self._basis(self._line.conversation.entries):
            return None
        (_, script), self._guess = self._guess, None
        return script

    def _awaits_siblings(self) -> bool:
        """Parallel calls get one answer, though a client may ask for one after each output."""
        calls = (
            [entry for entry in self._latest.output if entry.item.type == "function_call"]
            if self._latest
            else []
        )
        entries = self._line.conversation.entries
        missing = [entry for entry in self._line.conversation.unanswered() if entry in calls]
        if not (0 < len(missing) < len(calls) and entries[-1].item.type == "function_call_output"):
            return False

        async def give_up() -> None:
            await asyncio.sleep(_SIBLING_SECONDS)
            self._latest = self._patience = None
            self.advance()

        self._patience = self._patience or self._line.spawn(give_up())
        return True

    def _script(self, options: ResponseOptions, toolkit: Toolkit) -> Script:
        line = self._line
        if message := options.pre_generated_assistant_message:
            return front.recite(line, options, message.words)
        entries = [*line.conversation.entries]
        if options.input_items is not None:
            known = {entry.item.id: entry for entry in entries}
            entries = [known.get(item.id) or Entry.of(item) for item in options.input_items]
        return front.answer(line, options, toolkit, entries)

    def _give(
        self,
        options: ResponseOptions,
        script: Script,
        toolkit: Toolkit | None,
        telling: list[Errand] | None = None,
    ) -> None:
        if self._patience:
            self._patience.cancel()
        self._patience, self._telling = None, telling or []
        self.reply = self._latest = self._reply(options, script, toolkit)
        if not telling:
            self._interims.begin(options)

    def _reply(self, options: ResponseOptions, script: Script, own: Toolkit | None) -> Reply:
        toolkit = own or self.toolkit

        def on_call(reply: Reply, call: ToolCall) -> None:
            self.errands.start(reply, call, toolkit)
            if not reply.has_words:
                self._interims.on_call()

        return Reply(self._line, options, script, on_call, self._ended)

    def _ended(self, reply: Reply) -> None:
        if not any(
            errand.script is reply.script for errand in self._telling
        ):  # Barge-in never stops an agent.
            reply.script.drop()
        self.aside.pop(reply.id, None)
        if reply is self.reply:
            self.reply = None
            self.advance()

    def _fill(self, options: ResponseOptions, text: str | None) -> bool:
        """Whether the caller is waiting in silence. If so, and there is a `text`, it is said."""
        reply = self.reply
        waiting = (
            not reply.has_words
            if reply
            else bool(self.errands.running or self._line.conversation.unanswered())
        )
        if not waiting or self.caller_turns or self._line.is_playing:
            return False
        if text and reply and not reply.script.ended:
            reply.interject(text)
        elif text and reply:
            return False
        elif text:
            options = replace(options, commit=False, metadata=None)
            self.reply = self._reply(options, front.recite(self._line, options, text), None)
        return True
