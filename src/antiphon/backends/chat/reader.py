"""The stream of one chat completion, with the variations that real servers show."""

from typing import Any

import msgspec
from msgspec import Struct, field

from antiphon.backends.arguments import Arguments
from antiphon.backends.base import Finish, Sink
from antiphon.backends.chat.think import ThinkTags
from antiphon.backends.sse import Reader, StreamError, reported
from antiphon.backends.usage import Details, tokens_of
from antiphon.config import Profile
from antiphon.wire.response import Tokens


class _Function(Struct, gc=False):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _Fragment(Struct, gc=False):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(Struct, gc=False):
    content: str | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_Fragment] | None = None
    extra_content: Any = None


class _Choice(Struct, gc=False):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: Details | None = None
    completion_tokens_details: Details | None = None

    def tokens(self) -> Tokens:
        return tokens_of(
            self.prompt_tokens,
            self.prompt_tokens_details,
            self.completion_tokens,
            self.completion_tokens_details,
        )


class _Chunk(Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


_decode = msgspec.json.Decoder(_Chunk).decode


class _Call(Struct):
    position: int
    id: str | None
    name: str = ""
    arguments: Arguments = field(default_factory=Arguments)


class ChatReader(Reader):
    def __init__(self, sink: Sink, profile: Profile, max_tokens: int | None) -> None:
        super().__init__(sink)
        self._max_tokens = max_tokens
        self._tags = ThinkTags(self.text, self.reasoning, opened=profile.think_tags == "open")
        self._tags.passing = profile.think_tags == "off"
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._released = 0
        self._field_known = False
        self._reason: str | None = None
        self._usage = _Usage()

    def event(self, data: bytes) -> None:
        chunk = _decode(data)
        if chunk.error:
            raise reported(data)
        if chunk.usage:
            self._usage = chunk.usage
        if not chunk.choices:
            return
        choice = chunk.choices[0]
        if choice.finish_reason:
            self._reason = choice.finish_reason
        if (delta := choice.delta) is None:
            return
        if thought := delta.reasoning_content or delta.reasoning:
            if not self._field_known:
                self._field_known = True
                self.sink.remember("field", "reasoning_content" if delta.reasoning_content else "reasoning")
            self.reasoning(thought)
        if text := delta.content or delta.refusal:
            if self._tags.passing:
                self.text(text)
            else:
                self._tags.feed(text)
        if delta.extra_content:
            self.sink.remember("extra_content", delta.extra_content)
        if delta.tool_calls:
            for fragment in delta.tool_calls:
                self._extend(fragment)

    def _extend(self, fragment: _Fragment) -> None:
        function = fragment.function or _Function()
        call = self._owner(fragment, function.name)
        if fragment.index is not None:
            self._by_index[fragment.index] = call
        call.name = call.name or function.name or ""
        if fragment.extra_content:
            self.sink.remember(f"extra_content.{call.position}", fragment.extra_content)
        if isinstance(function.arguments, dict):
            call.arguments.feed(msgspec.json.encode(function.arguments).decode())
        elif function.arguments:
            call.arguments.feed(function.arguments)
        while self._released < len(self._calls):
            call = self._calls[self._released]
            if not (call.name and call.arguments.closed):
                break
            self._release(call)

    def _owner(self, fragment: _Fragment, name: str | None) -> _Call:
        """The call that a fragment extends. Servers omit, repeat and reuse both indexes and ids."""
        call = self._calls[-1] if self._calls else None
        if fragment.index is not None:
            call = self._by_index.get(fragment.index, None if name else call)
        elif fragment.id:
            call = self._by_id.get(fragment.id, call)
        if call is not None:
            if not (name and call.name) or (fragment.id and fragment.id == call.id):
                return call
            if not fragment.id and name == call.name and not call.arguments.closed:
                return call
        call = _Call(len(self._calls), fragment.id)
        self._calls.append(call)
        if fragment.id:
            self._by_id[fragment.id] = call
        return call

    def _release(self, call: _Call) -> None:
        self._tags.release()
        self._released += 1
        self.call(call.name, call.arguments.value())

    def finish(self) -> Finish:
        if self._reason in (None, "error", "abort"):
            raise StreamError("the stream ended before the model had finished")
        self._tags.release()
        self.flush()
        finish = Finish(self._usage.tokens())
        if self._reason == "content_filter":
            finish.cut = "content_filter"
        # Some servers report a call that the limit cut off as a finished one.
        elif self._reason == "length" or 0 < (self._max_tokens or 0) <= finish.tokens.output_tokens:
            finish.cut = "max_output_tokens"
        else:
            for call in self._calls[self._released :]:
                self._release(call)
        return finish
