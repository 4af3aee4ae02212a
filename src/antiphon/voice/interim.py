"""Filling a silence with a few words, as `interim_response` asks."""

import asyncio
import random
import time
from collections.abc import Callable

from antiphon.voice import front, texts
from antiphon.voice.conversation import as_input
from antiphon.voice.line import Line
from antiphon.voice.script import Script
from antiphon.voice.settings import Interim, ResponseOptions
from antiphon.wire.request import Request


class Interims:
    """At most one for each response that a turn or the client asked for.

    `fill` tells whether the caller is waiting in silence, and if so says the text that it is given.
    """

    def __init__(self, line: Line, fill: Callable[[ResponseOptions, str | None], bool]) -> None:
        self._line = line
        self._fill = fill
        self._task: asyncio.Task[None] | None = None
        self._called = asyncio.Event()

    def begin(self, options: ResponseOptions) -> None:
        if self._task:
            self._task.cancel()
        self._called.clear()
        if options.interim_response:
            self._task = self._line.spawn(self._watch(options, options.interim_response))

    def on_call(self) -> None:
        """A tool was called with no word before it."""
        self._called.set()

    async def _watch(self, options: ResponseOptions, interim: Interim) -> None:
        threshold = interim.latency_threshold_ms / 1000
        timeout = threshold if "latency" in interim.triggers else None
        called = self._called if "tool" in interim.triggers else asyncio.Event()
        try:
            await asyncio.wait_for(called.wait(), timeout)
            await asyncio.sleep(0.02)  # The response that made the call is about to end.
        except TimeoutError:
            while (left := self._line.playing_until + threshold - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(left)  # Silence counts from the end of a lead-in.
        if self._fill(options, None):
            self._fill(options, await self._words(interim))

    async def _words(self, interim: Interim) -> str:
        line = self._line
        if interim.type == "static_interim_response":
            return random.choice(interim.texts or [texts.INTERIM_TEXT])
        config = line.engine.config
        own = config.agents[line.model].model if line.model in config.agents else line.model
        request = Request(
            model=interim.model if interim.model in config.models else own,
            instructions=interim.instructions or texts.INTERIM,
            max_output_tokens=interim.max_completion_tokens,
            store=False,
        )
        script = Script(None)
        latest = [entry for entry in line.conversation.entries if entry.item.role == "user"][-1:]
        await front.write(line, script, request, as_input(latest))
        return (script.response and script.response.answer) or texts.INTERIM_TEXT
