"""Tool definitions and `tool_choice`."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from antiphon.wire.items import Tagged

MOST_TOOLS = 2000
ToolName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.-]{1,128}\Z")]


class _Callable(Tagged, kw_only=True):
    runs_async: bool | UnsetType | None = msgspec.field(default=UNSET, name="async")
    allowed_callers: list[str] | UnsetType | None = UNSET


class FunctionTool(_Callable, tag="function", omit_defaults=False):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class CustomFormat(Struct, omit_defaults=True):
    type: Literal["text", "grammar"]
    syntax: Literal["lark", "regex"] | None = None
    definition: str | None = None


class CustomTool(_Callable, tag="custom"):
    """A tool whose input is free text."""

    name: ToolName
    description: str | None = None
    format: CustomFormat | None = None


class NamespaceTool(Tagged, tag="namespace", omit_defaults=False):
    name: ToolName
    tools: Annotated[list[FunctionTool | CustomTool], msgspec.Meta(max_length=MOST_TOOLS)]
    description: str = ""


class McpFilter(Struct, omit_defaults=True, forbid_unknown_fields=True):
    tool_names: list[str] | None = None
    read_only: bool | None = None


class ApprovalFilter(Struct, omit_defaults=True, forbid_unknown_fields=True):
    always: McpFilter | None = None
    never: McpFilter | None = None


class McpTool(_Callable, tag="mcp"):
    server_label: ToolName
    server_url: str | None = None
    server_description: str | None = None
    allowed_tools: list[str] | McpFilter | None = None
    require_approval: Literal["always", "never"] | ApprovalFilter | None = None
    authorization: str | None = None
    headers: dict[str, str] | None = None
    connector_id: str | None = None
    tunnel_id: str | None = None


class WebSearchTool(Tagged, tag="web_search"):
    search_context_size: Literal["low", "medium", "high"] | None = None
    filters: dict[str, Any] | None = None
    user_location: dict[str, Any] | None = None
    external_web_access: bool | None = None


class _DatedWebSearch(WebSearchTool, tag="web_search_2025_08_26"):
    pass


class _WebSearchPreview(WebSearchTool, tag="web_search_preview"):
    pass


Tool = (
    FunctionTool | CustomTool | NamespaceTool | McpTool | WebSearchTool | _DatedWebSearch | _WebSearchPreview
)


def without_secrets(tool: Tool) -> Tool:
    """A tool as a response echoes it. Keys are often part of a server's URL, so only its origin stays."""
    if not isinstance(tool, McpTool):
        return tool
    url = re.match(r"(\w+://)(?:[^/?#]*@)?([^/?#]+)", tool.server_url or "")
    origin = url[1] + url[2] if url else None
    return replace(tool, server_url=origin, authorization=None, headers=None)


class Choice(Struct, omit_defaults=True):
    """A reference to some of the tools."""

    type: Literal[
        "function", "custom", "namespace", "mcp", "web_search", "web_search_preview", "allowed_tools"
    ]
    name: str | None = None
    namespace: str | None = None
    server_label: str | None = None
    mode: Literal["auto", "required"] | None = None
    tools: list["Choice"] | None = None

    def __post_init__(self) -> None:
        needs = {"mcp": "server_label", "allowed_tools": "tools"}.get(self.type, "name")
        if self.type == "web_search":  # The SDKs know only the older name as a choice.
            self.type = "web_search_preview"
        if self.type != "web_search_preview" and getattr(self, needs) is None:
            raise ValueError(f"Object missing required field `{needs}`")
        if self.type == "allowed_tools":
            self.mode = self.mode or "auto"


ToolChoice = Literal["none", "auto", "required"] | Choice
