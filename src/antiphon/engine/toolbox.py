"""A request's tools, as the model is offered them: each one a function with a JSON schema."""

import hashlib
import re
from typing import Literal

import msgspec
from msgspec import Struct

from antiphon.team import actions, texts
from antiphon.team.records import CallKind
from antiphon.wire.errors import ApiError, unsupported
from antiphon.wire.items import ListedTool
from antiphon.wire.request import Request
from antiphon.wire.tools import (
    ApprovalFilter,
    Choice,
    CustomTool,
    FunctionTool,
    McpFilter,
    McpTool,
    NamespaceTool,
    WebSearchTool,
)

WEB_SEARCH = "web_search"
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


def model_name(group: str | None, name: str) -> str:
    """What the model calls a tool of a namespace or an MCP server: a name that every backend accepts."""
    if group is None:
        return name
    whole = f"{group}__{name}"
    safe = _UNSAFE.sub("_", whole)
    if safe == whole and len(safe) <= 64:
        return safe
    return f"{safe[:55]}_{hashlib.blake2s(whole.encode(), digest_size=4).hexdigest()}"


def sole_argument(key: str, text: str) -> str:
    return msgspec.json.encode({key: text}).decode()


class Offer(Struct):
    source: FunctionTool | CustomTool | McpTool | WebSearchTool
    group: str | None
    name: str
    function: FunctionTool
    kind: CallKind = CallKind.FUNCTION
    sole: str | None = None
    """The key of the one string that the tool takes, if that is all that its item can hold."""

    def accept(self, arguments: str | None) -> str | None:
        """The arguments as a replay of the call's item would give them, or None if they are unusable."""
        if arguments is None or self.sole is None:
            return arguments
        text = msgspec.json.decode(arguments).get(self.sole)
        return sole_argument(self.sole, text) if isinstance(text, str) else None

    def matches(self, choice: Choice) -> bool:
        match self.source:
            case McpTool():
                return choice.server_label == self.group and choice.name in (None, self.name)
            case WebSearchTool():
                return choice.type == "web_search_preview"
        if choice.type == "namespace":
            return choice.name == self.group
        named = choice.type in ("function", "custom") and choice.name == self.name
        return named and choice.namespace in (None, self.group)


class Toolbox:
    """Raises `ApiError` for tools, or a choice among them, that cannot be honoured."""

    def __init__(self, request: Request) -> None:
        self.actions = actions.NAMES if request.team else frozenset()
        self.offers: dict[str, Offer] = {}
        """By the model's name for them."""
        self.offered = list(actions.TOOLS) if request.team else []
        self._taken = set(self.actions)
        self._choice = choice = request.tool_choice
        self._named = (choice.tools or [choice]) if isinstance(choice, Choice) else []
        self._restricted = choice == "none" or (isinstance(choice, Choice) and choice.type == "allowed_tools")
        self.forces = choice == "required" or (isinstance(choice, Choice) and choice.mode != "auto")
        labels = set()
        for index, tool in enumerate(request.tools or ()):
            param = f"tools[{index}]"
            match tool:
                case NamespaceTool():
                    for at, member in enumerate(tool.tools):
                        self._add(
                            _client_tool(member, tool, f"{param}.tools[{at}]"), f"{param}.tools[{at}].name"
                        )
                case WebSearchTool():
                    self._add(_web_search(tool, param), f"{param}.type")
                case McpTool():
                    _check_callable(tool, param)
                    if tool.server_label in labels:
                        raise ApiError(
                            f"The label '{tool.server_label}' is already taken.",
                            param=f"{param}.server_label",
                        )
                    labels.add(tool.server_label)
                case _:
                    self._add(_client_tool(tool, None, param), f"{param}.name")
        for each in self._named:
            if (
                each.type != "allowed_tools"
                and each.server_label not in labels
                and not self._matching([each])
            ):
                name = each.name or each.server_label or each.type
                raise ApiError(f"The tool {name[:200]!r} is not in 'tools'.", param="tool_choice")
        if not labels:
            self.first_choice()

    def add_listed(self, server: McpTool, tool: ListedTool) -> bool:
        """Offer a tool if `allowed_tools` lets it through, and return whether it does. Raises `ApiError`."""
        allowed = server.allowed_tools
        if not _passes(tool, allowed if isinstance(allowed, McpFilter) else McpFilter(allowed)):
            return False
        description = _lines(tool.description, server.server_description)
        function = FunctionTool(model_name(server.server_label, tool.name), description, tool.input_schema)
        kind = CallKind.UNAPPROVED if _needs_approval(server, tool) else CallKind.HOSTED
        self._add(Offer(server, server.server_label, tool.name, function, kind), "tools")
        return True

    def first_choice(self) -> Literal["auto"] | list[str]:
        """What root's first model call is held to. Raises `ApiError`."""
        if not self.forces:
            return "auto"
        names = self._matching(self._named) if self._named else [tool.name for tool in self.offered]
        if not names:
            raise ApiError(
                "'tool_choice' requires a tool, but 'tools' has none that fits.", param="tool_choice"
            )
        return names

    def _add(self, offer: Offer, param: str) -> None:
        name = offer.function.name
        if name in self._taken:
            raise ApiError(f"The tool name '{name}' is already taken.", param=param)
        self._taken.add(name)
        if not self._restricted or any(map(offer.matches, self._named)):
            self.offers[name] = offer
            self.offered.append(offer.function)

    def _matching(self, choices: list[Choice]) -> list[str]:
        return [name for name, offer in self.offers.items() if any(map(offer.matches, choices))]


def _check_callable(tool: FunctionTool | CustomTool | McpTool, param: str) -> None:
    if tool.runs_async:
        raise unsupported(f"{param}.async")
    if tool.allowed_callers and "direct" not in tool.allowed_callers:
        raise unsupported(f"{param}.allowed_callers", "Only direct calls are supported.")


def _client_tool(tool: FunctionTool | CustomTool, namespace: NamespaceTool | None, param: str) -> Offer:
    _check_callable(tool, param)
    group = namespace.name if namespace else None
    name = model_name(group, tool.name)
    description = _lines(tool.description, namespace.description if namespace else None)
    if isinstance(tool, FunctionTool):
        return Offer(tool, group, tool.name, FunctionTool(name, description, tool.parameters, tool.strict))
    rule = tool.format
    grammar = (
        texts.GRAMMAR.format(syntax=rule.syntax, definition=rule.definition)
        if rule and rule.definition
        else None
    )
    function = _taking_text(name, _lines(description, texts.FREE_TEXT, grammar), "input")
    return Offer(tool, group, tool.name, function, sole="input")


def _web_search(tool: WebSearchTool, param: str) -> Offer:
    for name in ("filters", "user_location"):
        if any(value for key, value in (getattr(tool, name) or {}).items() if key != "type"):
            raise unsupported(f"{param}.{name}")
    if tool.external_web_access is False:
        raise unsupported(f"{param}.external_web_access", "Searches always go to the configured server.")
    return Offer(
        tool, None, WEB_SEARCH, _taking_text(WEB_SEARCH, texts.WEB_SEARCH, "query"), CallKind.HOSTED, "query"
    )


def _taking_text(name: str, description: str | None, key: str) -> FunctionTool:
    return FunctionTool(
        name, description, {"type": "object", "properties": {key: {"type": "string"}}, "required": [key]}
    )


def _lines(*lines: str | None) -> str | None:
    return "\n".join(filter(None, lines)) or None


def _passes(tool: ListedTool, rule: McpFilter) -> bool:
    read_only = bool((tool.annotations or {}).get("read_only"))
    return (rule.tool_names is None or tool.name in rule.tool_names) and rule.read_only in (None, read_only)


def _needs_approval(server: McpTool, tool: ListedTool) -> bool:
    rule = server.require_approval
    if not isinstance(rule, ApprovalFilter):
        return rule != "never"
    waived = rule.never not in (None, McpFilter()) and _passes(tool, rule.never or McpFilter())
    return not waived or (
        rule.always not in (None, McpFilter()) and _passes(tool, rule.always or McpFilter())
    )
