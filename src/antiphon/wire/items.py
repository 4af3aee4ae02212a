"""Input and output items.

One type serves both directions. Clients replay output items with fields dropped or set to null, so
whatever they may omit is optional here.
"""

from typing import Any, Literal, get_args

import msgspec

from antiphon.wire.errors import ApiError, decode

Status = Literal["in_progress", "completed", "incomplete"]
Phase = Literal["commentary", "final_answer"]
Action = Literal[
    "spawn_agent", "send_message", "followup_task", "wait_agent", "interrupt_agent", "list_agents"
]


class Tagged(msgspec.Struct, tag_field="type", omit_defaults=True, kw_only=True):
    """An object that names its kind in `type`."""


class InputText(Tagged, tag="input_text"):
    text: str


class InputImage(Tagged, tag="input_image"):
    image_url: str | None = None
    detail: Literal["low", "high", "auto", "original"] | None = None


class OutputText(Tagged, tag="output_text"):
    text: str
    annotations: list[Any] | None = None
    logprobs: list[Any] | None = None


class Refusal(Tagged, tag="refusal"):
    text: str = msgspec.field(name="refusal")


class ReasoningText(Tagged, tag="reasoning_text"):
    text: str


class SummaryText(Tagged, tag="summary_text"):
    text: str


class EncryptedContent(Tagged, tag="encrypted_content"):
    encrypted_content: str


Content = InputText | InputImage | OutputText | Refusal


def output_text(text: str) -> OutputText:
    return OutputText(text, [], [])


class AgentRef(msgspec.Struct):
    agent_name: str


class BaseItem(Tagged, kw_only=True):
    id: str | None = None
    agent: AgentRef | None = None

    @property
    def owner(self) -> str:
        return self.agent.agent_name if self.agent else "/root"


class Message(BaseItem, tag="message"):
    role: Literal["user", "assistant", "system", "developer"]
    content: str | list[Content]
    status: Status | None = None
    phase: Phase | None = None

    @property
    def abandoned(self) -> bool:
        """Whether this is what a broken or interrupted stream left. It is no part of any context."""
        return self.status == "incomplete" and self.phase == "commentary"

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "".join(part.text for part in self.content if not isinstance(part, InputImage))


class Reasoning(BaseItem, tag="reasoning"):
    summary: list[SummaryText] | None = None
    content: list[ReasoningText] | None = None
    encrypted_content: str | None = None
    status: Status | None = None

    def keep(self, text: str, *, summary: bool) -> None:
        if summary:
            self.summary = [SummaryText(text)]
        else:
            self.content = [ReasoningText(text)]


class FunctionCall(BaseItem, tag="function_call"):
    call_id: str
    name: str
    arguments: str
    status: Status | None = None
    namespace: str | None = None


class CustomToolCall(BaseItem, tag="custom_tool_call"):
    call_id: str
    name: str
    input: str
    status: Status | None = None
    namespace: str | None = None


class FunctionCallOutput(BaseItem, tag="function_call_output"):
    call_id: str
    output: str | list[Content]
    status: Status | None = None


class CustomToolCallOutput(FunctionCallOutput, tag="custom_tool_call_output"):
    pass


class ListedTool(msgspec.Struct):
    name: str
    input_schema: dict[str, Any]
    description: str | None = None
    annotations: dict[str, Any] | None = None


class McpListTools(BaseItem, tag="mcp_list_tools"):
    server_label: str
    tools: list[ListedTool]
    error: str | None = None


class McpCallError(msgspec.Struct, omit_defaults=True):
    type: Literal["mcp_protocol_error", "mcp_tool_execution_error", "http_error"]
    code: int | None = None
    message: str | None = None
    content: Any = None


class McpCall(BaseItem, tag="mcp_call"):
    server_label: str
    name: str
    arguments: str
    status: Status | Literal["calling", "failed"] | None = None
    approval_request_id: str | None = None
    output: str | None = None
    error: McpCallError | str | None = None


class McpApprovalRequest(BaseItem, tag="mcp_approval_request"):
    server_label: str
    name: str
    arguments: str


class McpApprovalResponse(BaseItem, tag="mcp_approval_response"):
    approval_request_id: str
    approve: bool
    reason: str | None = None


class Search(msgspec.Struct):
    type: str
    query: str | None = None


class SearchResult(msgspec.Struct):
    type: str
    snippet: str | None = None


class WebSearchCall(BaseItem, tag="web_search_call"):
    action: Search | None = None
    status: Status | Literal["searching", "failed"] | None = None
    results: list[SearchResult] | None = None


class Compaction(BaseItem, tag="compaction"):
    encrypted_content: str


class CompactionTrigger(BaseItem, tag="compaction_trigger"):
    pass


class MultiAgentCall(BaseItem, tag="multi_agent_call"):
    call_id: str
    action: Action
    arguments: str


class MultiAgentCallOutput(BaseItem, tag="multi_agent_call_output"):
    call_id: str
    action: Action
    output: list[OutputText]


class AgentMessage(BaseItem, tag="agent_message"):
    author: str
    recipient: str
    content: list[InputText | OutputText | EncryptedContent]


class ItemReference(Tagged, tag="item_reference"):
    id: str


Item = (
    Message
    | Reasoning
    | FunctionCall
    | FunctionCallOutput
    | CustomToolCall
    | CustomToolCallOutput
    | McpListTools
    | McpCall
    | McpApprovalRequest
    | McpApprovalResponse
    | WebSearchCall
    | Compaction
    | CompactionTrigger
    | MultiAgentCall
    | MultiAgentCallOutput
    | AgentMessage
)

ID_PREFIXES: dict[type[Item], str] = {
    Message: "msg",
    Reasoning: "rs",
    FunctionCall: "fc",
    FunctionCallOutput: "fco",
    CustomToolCall: "ctc",
    CustomToolCallOutput: "ctco",
    McpListTools: "mcpl",
    McpCall: "mcp",
    McpApprovalRequest: "mcpr",
    McpApprovalResponse: "mcpa",
    WebSearchCall: "ws",
    Compaction: "cmp",
    CompactionTrigger: "cmpt",
    MultiAgentCall: "mac",
    MultiAgentCallOutput: "maco",
    AgentMessage: "amsg",
}


class _Head(msgspec.Struct):
    """Enough of an item to tell its type, which messages and references may leave out."""

    type: str | None = None
    role: str | None = None
    id: str | None = None


_head = msgspec.json.Decoder(_Head)
_decoders: dict[str, msgspec.json.Decoder[Item | ItemReference]] = {
    kind.__struct_config__.tag: msgspec.json.Decoder(kind) for kind in get_args(Item | ItemReference)
}


def decode_items(given: list[msgspec.Raw], param: str) -> list[Item | ItemReference]:
    """Decode the list at the path `param`. Raises `ApiError`."""
    return [_decode_item(data, f"{param}[{index}]") for index, data in enumerate(given)]


def _decode_item(data: msgspec.Raw, param: str) -> Item | ItemReference:
    head = decode(_head, data, param)
    kind = head.type or ("item_reference" if head.id and not head.role else "message")
    if kind not in _decoders:
        raise ApiError(
            f"Unsupported item type: {kind[:100]!r}. Supported types: {', '.join(_decoders)}.",
            param=f"{param}.type",
            code="unsupported_value",
        )
    return decode(_decoders[kind], data, param)
