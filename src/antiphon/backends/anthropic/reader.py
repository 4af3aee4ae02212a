"""The stream of one message."""

import msgspec
from msgspec import Struct

from antiphon.backends.anthropic.messages import THINKING
from antiphon.backends.arguments import Arguments
from antiphon.backends.base import Finish, Sink
from antiphon.backends.sse import Reader, StreamError, reported
from antiphon.backends.usage import Details, tokens_of
from antiphon.wire.response import IncompleteReason


class _Block(Struct, gc=False):
    """A content block, or a change to one or to the message."""

    type: str = ""
    text: str = ""
    thinking: str = ""
    signature: str = ""
    data: str = ""
    name: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Details(Struct):
    thinking_tokens: int | None = None


class _Usage(Struct):
    input_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None
    output_tokens: int | None = None
    output_tokens_details: _Details | None = None


class _Message(Struct):
    usage: _Usage | None = None


class _Event(Struct, gc=False):
    type: str
    index: int = 0
    delta: _Block | None = None
    content_block: _Block | None = None
    message: _Message | None = None
    usage: _Usage | None = None


_decode = msgspec.json.Decoder(_Event).decode
_CUTS: dict[str, IncompleteReason] = {
    "max_tokens": "max_output_tokens",
    "model_context_window_exceeded": "max_output_tokens",
    "refusal": "content_filter",
}


class AnthropicReader(Reader):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._block = _Block()
        self._thought: list[str] = []
        self._arguments = Arguments()
        self._calls = 0
        self._unfinished: list[tuple[str, Arguments]] = []
        """Calls whose arguments never closed. Only the stop reason tells whether they were cut off."""
        self._reason: str | None = None
        self._usage = _Usage()

    def event(self, data: bytes) -> None:
        event = _decode(data)
        if delta := event.delta:
            self._extend(delta)
        elif event.content_block:
            self._block, self._thought, self._arguments = event.content_block, [], Arguments()
        elif event.type == "content_block_stop":
            self._close(event.index)
        elif event.type == "error":
            raise reported(data)
        if usage := event.message.usage if event.message else event.usage:
            for name in _Usage.__struct_fields__:  # Later counts are totals, and may leave some out.
                setattr(self._usage, name, getattr(usage, name) or getattr(self._usage, name))

    def _extend(self, delta: _Block) -> None:
        if delta.text:
            self.text(delta.text)
        elif delta.thinking:
            self._thought.append(delta.thinking)
            self.reasoning(delta.thinking)
        self._arguments.feed(delta.partial_json)
        self._block.signature += delta.signature
        self._reason = delta.stop_reason or self._reason

    def _close(self, index: int) -> None:
        block = self._block
        if block.type == "tool_use":
            self._unfinished.append((block.name, self._arguments))
            if self._arguments.closed:
                self._release()
        elif block.type == "thinking":
            whole = {"type": block.type, "thinking": "".join(self._thought), "signature": block.signature}
            self.remember(f"{THINKING}{index}", [self._calls, whole])
        elif block.type == "redacted_thinking":
            self.remember(f"{THINKING}{index}", [self._calls, {"type": block.type, "data": block.data}])

    def _release(self) -> None:
        for name, arguments in self._unfinished:
            self._calls += 1
            self.call(name, arguments.value())
        self._unfinished.clear()

    def finish(self) -> Finish:
        if self._reason is None:
            raise StreamError("the stream ended before the model had finished")
        if self._reason not in _CUTS:
            self._release()
        usage = self._usage
        read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
        tokens = tokens_of(
            (usage.input_tokens or 0) + read + written,
            Details(cached_tokens=read, cache_write_tokens=written),
            usage.output_tokens,
            Details(reasoning_tokens=(usage.output_tokens_details or _Details()).thinking_tokens),
        )
        return Finish(tokens, _CUTS.get(self._reason))
