"""A request's tools, as the model is offered them."""

from typing import Literal

from antiphon.team import actions
from antiphon.wire.errors import ApiError, unsupported
from antiphon.wire.request import Request
from antiphon.wire.tools import AllowedTools, FunctionChoice, FunctionTool


class Toolbox:
    """Raises `ApiError` for tools, or a choice among them, that cannot be honoured."""

    def __init__(self, request: Request) -> None:
        declared: dict[str, FunctionTool] = {}
        for index, tool in enumerate(request.tools or ()):
            if tool.runs_async:
                raise unsupported(f"tools[{index}].async")
            if tool.allowed_callers and "direct" not in tool.allowed_callers:
                raise unsupported(f"tools[{index}].allowed_callers", "Only direct calls are supported.")
            if tool.name in declared or (request.team and tool.name in actions.NAMES):
                raise ApiError(f"The tool name '{tool.name}' is already taken.", param=f"tools[{index}].name")
            declared[tool.name] = tool

        choice = request.tool_choice
        named = choice.tools if isinstance(choice, AllowedTools) else []
        named = [choice] if isinstance(choice, FunctionChoice) else named
        for each in named:
            if each.name not in declared:
                raise ApiError(f"The tool {each.name[:200]!r} is not in 'tools'.", param="tool_choice")
        if choice == "none" or isinstance(choice, AllowedTools):
            declared = {each.name: declared[each.name] for each in named}

        self.functions = declared
        self.actions = actions.NAMES if request.team else frozenset()
        self.offered = [*(actions.TOOLS if request.team else ()), *declared.values()]
        self.first_choice: Literal["auto"] | list[str] = "auto"
        """What root's first model call is held to."""
        if choice == "required":
            self.first_choice = [tool.name for tool in self.offered]
        elif named and not (isinstance(choice, AllowedTools) and choice.mode == "auto"):
            self.first_choice = [each.name for each in named]
        if not self.first_choice:
            raise ApiError("'tool_choice' requires a tool, but 'tools' is empty.", param="tool_choice")
