"""The body of `POST /v1/responses`, and the checks that need nothing but the body."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from antiphon.wire.errors import ApiError, decode, unsupported
from antiphon.wire.items import Item, ItemReference, Message, Tagged, decode_items
from antiphon.wire.tools import MOST_TOOLS, Tool, ToolChoice

MULTI_AGENT_BETA = "responses_multi_agent=v1"
MOST_ITEMS = 100_000

Positive = Annotated[int, Meta(ge=1, le=2**31)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
Metadata = Annotated[
    dict[Annotated[str, Meta(max_length=64)], Annotated[str, Meta(max_length=512)]], Meta(max_length=16)
]
Includable = Literal[
    "reasoning.encrypted_content",
    "message.input_image.image_url",
    "web_search_call.results",
    "web_search_call.action.sources",
    "file_search_call.results",
    "computer_call_output.output.image_url",
    "code_interpreter_call.outputs",
]


class MultiAgent(Struct, forbid_unknown_fields=True):
    enabled: bool
    max_concurrent_subagents: Positive | None = None
    max_model_calls: Positive | None = None
    reveal_messages: bool | None = None


class PlainText(Tagged, tag="text"):
    pass


class JsonObject(Tagged, tag="json_object"):
    pass


class JsonSchema(Tagged, tag="json_schema", omit_defaults=False):
    name: str
    schema: dict[str, Any]
    description: str | None = None
    strict: bool | None = False


class TextOptions(Struct, forbid_unknown_fields=True, omit_defaults=True):
    format: PlainText | JsonObject | JsonSchema | None = None
    verbosity: Literal["low", "medium", "high"] | None = None


class ReasoningOptions(Struct, forbid_unknown_fields=True):
    effort: Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    summary: Literal["auto", "concise", "detailed"] | None = None
    generate_summary: Literal["auto", "concise", "detailed"] | None = None
    context: Literal["auto", "all_turns"] | None = None
    mode: Literal["standard"] | None = None


class Compacting(Struct, forbid_unknown_fields=True):
    type: Literal["compaction"] = "compaction"
    compact_threshold: Annotated[int, Meta(ge=1000)] | None = None


class ConversationRef(Struct):
    id: str


class Request(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    model: str | None = None
    input: str | Annotated[list[msgspec.Raw], Meta(max_length=MOST_ITEMS)] | None = None
    instructions: str | None = None
    multi_agent: MultiAgent | None = None
    previous_response_id: str | None = None
    conversation: str | ConversationRef | None = None
    store: bool | None = None
    background: bool | None = None
    stream: bool | None = None
    metadata: Metadata | None = None

    tools: Annotated[list[Tool], Meta(max_length=MOST_TOOLS)] | None = None
    tool_choice: ToolChoice | None = None
    parallel_tool_calls: bool | None = None
    max_tool_calls: Positive | None = None

    text: TextOptions | None = None
    reasoning: ReasoningOptions | None = None
    max_output_tokens: Positive | None = None
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    presence_penalty: Penalty | None = None
    frequency_penalty: Penalty | None = None
    truncation: Literal["disabled", "auto"] | None = None
    context_management: list[Compacting] | Compacting | None = None

    # Hints on billing, caching and transport, which leave the result as it is.
    include: list[Includable] | None = None
    user: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None
    prompt_cache_options: dict[str, Any] | None = None
    service_tier: str | None = None
    background_options: dict[str, Any] | None = None
    storage_routing: dict[str, Any] | None = None
    stream_options: dict[str, Any] | None = None
    client_metadata: dict[str, Any] | None = None

    # Refused when set: see `_UNSUPPORTED`.
    access_programs: Any = None
    image: Any = None
    moderation: Any = None
    prompt: Any = None
    top_logprobs: int | None = None

    @property
    def team(self) -> MultiAgent | None:
        """The multi-agent settings, if they are enabled."""
        return self.multi_agent if self.multi_agent and self.multi_agent.enabled else None

    @property
    def json_format(self) -> JsonObject | JsonSchema | None:
        wanted = self.text.format if self.text else None
        return None if isinstance(wanted, PlainText) else wanted

    @property
    def conversation_id(self) -> str | None:
        return self.conversation.id if isinstance(self.conversation, ConversationRef) else self.conversation

    @property
    def compaction(self) -> Compacting | None:
        """How contexts are compacted, if they are."""
        given = self.context_management
        if isinstance(given, list):
            given = given[-1] if given else None
        return given or (Compacting() if self.team or self.truncation == "auto" else None)

    @property
    def wants_summary(self) -> bool:
        return bool(self.reasoning and (self.reasoning.summary or self.reasoning.generate_summary))

    def items(self) -> list[Item | ItemReference]:
        """Decode `input`. Raises `ApiError`."""
        if isinstance(self.input, str):
            return [Message("user", self.input)]
        return decode_items(self.input or [], "input")


_UNSUPPORTED = ("access_programs", "image", "moderation", "prompt", "top_logprobs")
_decoder = msgspec.json.Decoder(Request)


def parse_request(body: bytes | str, beta_header: str) -> Request:
    """Decode and check a request. Raises `ApiError`."""
    return check_request(decode(_decoder, body), beta_header)


def check_request(request: Request, beta_header: str) -> Request:
    """Raises `ApiError`."""
    for name in _UNSUPPORTED:
        if getattr(request, name):
            raise unsupported(name)
    if request.conversation is not None and request.previous_response_id is not None:
        message = "'conversation' and 'previous_response_id' cannot be used together."
        raise ApiError(message, param="conversation", code="mutually_exclusive_parameters")
    if request.background and request.store is False:
        raise ApiError("A background response must be stored.", param="store", code="invalid_value")
    if (request.background_options or {}).get("continuation_id"):
        raise unsupported("background_options.continuation_id")
    if request.team:
        _check_team(request, beta_header)
    return request


def _check_team(request: Request, beta_header: str) -> None:
    if MULTI_AGENT_BETA not in map(str.strip, beta_header.split(",")):
        raise ApiError(
            f"'multi_agent' needs the header 'OpenAI-Beta: {MULTI_AGENT_BETA}'. "
            f"With the SDK, pass betas=['{MULTI_AGENT_BETA}'].",
            param="multi_agent",
            code="missing_beta_header",
        )
    if request.wants_summary:
        raise unsupported("reasoning.summary", "It cannot be combined with 'multi_agent'.")
    if request.max_tool_calls is not None:
        raise unsupported("max_tool_calls", "It cannot be combined with 'multi_agent'.")
