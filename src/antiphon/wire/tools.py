"""Tool definitions and `tool_choice`."""

from typing import Annotated, Any, Literal

import msgspec

from antiphon.wire.items import Tagged

ToolName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_.-]{1,128}\Z")]


class FunctionTool(Tagged, tag="function", omit_defaults=False):
    name: ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None
    runs_async: bool | msgspec.UnsetType | None = msgspec.field(default=msgspec.UNSET, name="async")
    allowed_callers: list[str] | msgspec.UnsetType | None = msgspec.UNSET


Tool = FunctionTool


class FunctionChoice(Tagged, tag="function"):
    name: str


class AllowedTools(Tagged, tag="allowed_tools", omit_defaults=False):
    tools: list[FunctionChoice]
    mode: Literal["auto", "required"] = "auto"


ToolChoice = Literal["none", "auto", "required"] | FunctionChoice | AllowedTools
