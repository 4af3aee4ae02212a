"""Having a model, or an agent, write a script."""

import asyncio
from collections.abc import Callable
from typing import Any

from antiphon.backends.base import Invocation
from antiphon.engine import Run
from antiphon.voice import texts
from antiphon.voice.conversation import Entry, as_input, recent
from antiphon.voice.line import Line
from antiphon.voice.script import Script
from antiphon.voice.settings import ResponseOptions
from antiphon.voice.toolkit import Toolkit
from antiphon.wire.errors import ApiError, internal_error
from antiphon.wire.items import Item, Message
from antiphon.wire.request import ReasoningOptions, Request

_CHARACTERS_PER_TOKEN = 2
_UNKNOWN_WINDOW = 32_000


async def write(
    line: Line,
    script: Script,
    request: Request,
    given: list[Item],
    started: Callable[[Run], None] | None = None,
) -> None:
    """Run a request into a script, which ends however the run does."""
    engine, error = line.engine, None
    try:
        history = await engine.histories.of_request(request, line.tenant)
        history.given = given
        run = await engine.prepare(request, line.tenant, history)
        script.response = run.response
        if started:
            started(run)
        await engine.respond(run, script.listen)
        error = run.error
        if run.response.status == "cancelled":
            error = ApiError("The response was cancelled.", code="cancelled")
    except Exception as fault:
        error = fault if isinstance(fault, ApiError) else internal_error(fault)
    script.end(error)


def answer(
    line: Line, options: ResponseOptions, toolkit: Toolkit, entries: list[Entry], note: str | None = None
) -> Script:
    """Start the session's model on a reply to `entries`."""
    engine = line.engine
    is_agent = line.model in engine.config.agents
    script = Script(line.mouth(options))
    own = "" if is_agent and options.instructions == texts.INSTRUCTIONS else options.instructions
    limit = options.max_response_output_tokens
    request = Request(
        model=line.model,
        instructions="\n\n".join(filter(None, (own, options.additional_instructions))),
        parallel_tool_calls=options.parallel_tool_calls,
        temperature=options.temperature,
        max_output_tokens=None if limit == "inf" else limit,
        reasoning=ReasoningOptions(options.reasoning_effort),
        store=is_agent,
        conversation=line.thread,
    )
    if line.thread:  # It holds the earlier turns already.
        spoken = [at for at, entry in enumerate(entries, 1) if entry.item.role == "assistant" or entry.tool]
        entries = entries[max(spoken, default=0) :]

    def pass_on(run: Run) -> None:
        if options.invoke_input is not None:
            run.plan.invocation = Invocation(options.invoke_input, relay)

    def relay(event: Any) -> None:
        line.emit("response.invocation.delta", delta=event)

    async def work() -> None:
        if toolkit.listing:
            await asyncio.wait([toolkit.listing])
        request.tools, request.tool_choice = [*toolkit.functions], toolkit.choice(options)
        script.watch_for(toolkit.functions)
        try:
            window = await (await engine.catalog.resolve(line.model)).window() or _UNKNOWN_WINDOW
        except ApiError as error:
            script.end(error)
            return
        given = as_input(recent(entries, window * _CHARACTERS_PER_TOKEN), note) or [
            Message("user", texts.OPENING)
        ]
        await write(line, script, request, given, pass_on)

    script.writer = line.spawn(work())
    return script


def recite(line: Line, options: ResponseOptions, text: str) -> Script:
    script = Script(line.mouth(options))
    script.write(text)
    script.end()
    return script
