"""The stream of one upstream response."""

from typing import Any

import msgspec
from msgspec import Struct

from antiphon.backends.arguments import Arguments
from antiphon.backends.base import Finish, Invocation, Sink, present
from antiphon.backends.sse import Reader, StreamError, reported
from antiphon.backends.usage import Details, tokens_of
from antiphon.team.records import ROOT
from antiphon.wire.items import AgentRef

REASONING = "responses."
"""Starts the keys of a step's state that hold the upstream's reasoning items."""


class _Item(Struct):
    type: str
    status: str | None = None
    name: str = ""
    arguments: str = ""
    encrypted_content: str | None = None
    summary: Any = None
    content: Any = None


class _Usage(Struct):
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: Details | None = None
    output_tokens_details: Details | None = None


class _Response(Struct):
    error: Any = None
    incomplete_details: dict[str, Any] | None = None
    usage: _Usage | None = None


class _Event(Struct, gc=False):
    type: str = ""
    error: Any = None
    delta: Any = None
    output_index: int = 0
    agent: AgentRef | None = None
    item: _Item | None = None
    response: _Response | None = None


_decode = msgspec.json.Decoder(_Event).decode


class ResponsesReader(Reader):
    def __init__(self, sink: Sink, invocation: Invocation | None) -> None:
        super().__init__(sink)
        self._invocation = invocation
        self._finish: Finish | None = None

    def event(self, data: bytes) -> None:
        event = _decode(data)
        if event.agent and event.agent.agent_name != ROOT:  # The upstream runs a team of its own.
            return
        if self._invocation and not event.type.startswith("response.output_text."):
            self.emitted = True
            self._invocation.relay(msgspec.json.decode(data))
        match event.type:
            case "response.output_text.delta" | "response.refusal.delta":
                self.text(str(event.delta or ""))
            case "response.reasoning_text.delta" | "response.reasoning_summary_text.delta":
                self.reasoning(str(event.delta or ""))
            case "response.output_item.done" if event.item:
                self._close(event.item, event.output_index)
            case "response.completed" | "response.incomplete" if event.response:
                self._end(event.response, cut=event.type == "response.incomplete")
            case "response.failed" if event.response:
                raise reported(msgspec.json.encode(event.response.error))
            case "error" | "" if event.type or event.error:
                raise reported(data)

    def _close(self, item: _Item, index: int) -> None:
        if item.type == "function_call" and item.status != "incomplete":
            arguments = Arguments()
            arguments.feed(item.arguments)
            self.call(item.name, arguments.value())
        elif item.type == "reasoning" and (item.encrypted_content or item.content):
            # With its id, the upstream would look for the item in a store that it was told not to keep.
            whole = present(
                type=item.type,
                summary=item.summary or [],
                content=item.content or None,
                encrypted_content=item.encrypted_content,
            )
            self.remember(f"{REASONING}{index}", whole)

    def _end(self, response: _Response, *, cut: bool) -> None:
        usage = response.usage or _Usage()
        self._finish = Finish(
            tokens_of(
                usage.input_tokens,
                usage.input_tokens_details,
                usage.output_tokens,
                usage.output_tokens_details,
            )
        )
        if cut:
            filtered = (response.incomplete_details or {}).get("reason") == "content_filter"
            self._finish.cut = "content_filter" if filtered else "max_output_tokens"

    def finish(self) -> Finish:
        if self._finish is None:
            raise StreamError("the stream ended before the model had finished")
        return self._finish
