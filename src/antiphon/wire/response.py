"""The response object."""

import time
from typing import Literal, Self, TypeGuard

from msgspec import UNSET, Struct, UnsetType, field

from antiphon.wire.errors import ApiError
from antiphon.wire.ids import new_id
from antiphon.wire.items import Item, Message
from antiphon.wire.request import ConversationRef, PlainText, Request, TextOptions
from antiphon.wire.tools import Tool, ToolChoice, without_secrets

ResponseStatus = Literal["queued", "in_progress", "completed", "incomplete", "failed", "cancelled"]
UNFINISHED = ("queued", "in_progress")
IncompleteReason = Literal["max_output_tokens", "content_filter"]


class Tokens(Struct):
    """What some model calls used."""

    model_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    def add(self, other: "Tokens") -> None:
        self.model_calls += other.model_calls
        self.input_tokens += other.input_tokens
        self.cached_tokens += other.cached_tokens
        self.cache_write_tokens += other.cache_write_tokens
        self.output_tokens += other.output_tokens
        self.reasoning_tokens += other.reasoning_tokens


class InputDetails(Struct):
    cached_tokens: int
    cache_write_tokens: int


class OutputDetails(Struct):
    reasoning_tokens: int


class Usage(Struct, omit_defaults=True):
    input_tokens: int
    input_tokens_details: InputDetails
    output_tokens: int
    output_tokens_details: OutputDetails
    total_tokens: int
    by_agent: dict[str, Tokens] | None = None

    @classmethod
    def summed(cls, by_agent: dict[str, Tokens], *, breakdown: bool) -> Self:
        total = Tokens()
        for tokens in by_agent.values():
            total.add(tokens)
        return cls(
            total.input_tokens,
            InputDetails(total.cached_tokens, total.cache_write_tokens),
            total.output_tokens,
            OutputDetails(total.reasoning_tokens),
            total.input_tokens + total.output_tokens,
            by_agent if breakdown else None,
        )


class ResponseError(Struct):
    code: str
    message: str

    @classmethod
    def of(cls, error: ApiError) -> Self:
        """Map an error onto the few codes that the SDKs allow in a response."""
        if error.status == 429:
            return cls("rate_limit_exceeded", error.message)
        return cls("server_error" if error.status >= 500 else "invalid_prompt", error.message)


class IncompleteDetails(Struct):
    reason: IncompleteReason


class ReasoningEcho(Struct):
    effort: str | None = None
    summary: str | None = None


class Response(Struct, kw_only=True):
    id: str
    object: Literal["response"] = "response"
    created_at: int
    completed_at: int | None = None
    status: ResponseStatus = "in_progress"
    model: str
    error: ResponseError | None = None
    incomplete_details: IncompleteDetails | None = None
    budget_exhausted: bool | UnsetType = UNSET
    usage: Usage | None = None
    output: list[Item] = field(default_factory=list)

    previous_response_id: str | None
    conversation: ConversationRef | UnsetType = UNSET
    instructions: str | None
    tools: list[Tool]
    tool_choice: ToolChoice
    parallel_tool_calls: bool
    max_tool_calls: int | None
    text: TextOptions
    reasoning: ReasoningEcho
    max_output_tokens: int | None
    temperature: float
    top_p: float
    presence_penalty: float
    frequency_penalty: float
    top_logprobs: int = 0
    truncation: str
    store: bool
    background: bool
    service_tier: str = "default"
    metadata: dict[str, str]
    user: str | None
    safety_identifier: str | None
    prompt_cache_key: str | None

    @classmethod
    def opening(cls, request: Request, model: str) -> Self:
        """A new response, which echoes the request's settings."""
        reasoning = request.reasoning
        return cls(
            id=new_id("resp"),
            created_at=int(time.time()),
            model=model,
            previous_response_id=request.previous_response_id,
            conversation=ConversationRef(request.conversation_id) if request.conversation_id else UNSET,
            instructions=request.instructions,
            tools=list(map(without_secrets, request.tools or ())),
            tool_choice=request.tool_choice or "auto",
            parallel_tool_calls=request.parallel_tool_calls is not False,
            max_tool_calls=request.max_tool_calls,
            text=TextOptions(
                request.json_format or PlainText(), request.text.verbosity if request.text else None
            ),
            reasoning=ReasoningEcho(reasoning.effort, reasoning.summary) if reasoning else ReasoningEcho(),
            max_output_tokens=request.max_output_tokens,
            temperature=1.0 if request.temperature is None else request.temperature,
            top_p=1.0 if request.top_p is None else request.top_p,
            presence_penalty=request.presence_penalty or 0.0,
            frequency_penalty=request.frequency_penalty or 0.0,
            truncation=request.truncation or "disabled",
            store=request.store is not False,
            background=bool(request.background),
            metadata=request.metadata or {},
            user=request.user,
            safety_identifier=request.safety_identifier,
            prompt_cache_key=request.prompt_cache_key,
        )

    def fail(self, error: ApiError) -> None:
        self.status, self.error, self.completed_at = "failed", ResponseError.of(error), None

    @property
    def joins_conversation(self) -> bool:
        """A failed or cancelled response adds nothing, so that its request can simply be sent again."""
        return self.status in ("completed", "incomplete")

    @property
    def has_answer(self) -> bool:
        return any(map(is_answer, self.output))

    @property
    def answer(self) -> str:
        return "".join(item.text for item in self.output if is_answer(item))


def is_answer(item: Item) -> TypeGuard[Message]:
    """Whether an item is the root agent's final answer."""
    return isinstance(item, Message) and item.phase == "final_answer" and item.owner == "/root"
