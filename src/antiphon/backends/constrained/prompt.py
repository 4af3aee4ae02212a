"""Tools, calls and results as plain text, and the schema that a reply must follow."""

from typing import Any

import msgspec

from antiphon.team import actions
from antiphon.team.records import Entry, Input, Step, text_of
from antiphon.wire.tools import FunctionTool

_PROTOCOL = """\
Reply in JSON: {"calls":[{"TOOL":{ARGUMENTS}}]} to use tools, or {"answer":"TEXT"}. Tools:"""
_TEAM_EXAMPLE = """\
If the user asks for agents or subagents, first start all of them in one reply:
{"calls":[{"spawn_agent":{"task_name":"NAME","message":"FIRST PART"}},\
{"spawn_agent":{"task_name":"NAME","message":"SECOND PART"}}]}
An agent takes its facts from the tools. Answer in a few plain sentences: \
first each fact with its figures, then your conclusion."""
_NO_GUESSES = "For a question that a tool covers, do not guess, but reply like this:"
_USE_TOOLS = """\
You know no facts about this yet. Do not guess: reply with calls if a tool can give them. \
Then answer at once with what you found. Other agents do the rest of the user's request."""


def remind(entries: list[Entry]) -> list[Entry]:
    """Add to a subagent's task what small models forget by the time they have read it."""
    for at, entry in reversed(list(enumerate(entries))):
        if isinstance(entry, Input) and entry.opens_turn:
            return [*entries[:at], Input([*entry.parts, _USE_TOOLS]), *entries[at + 1 :]]
    return entries


def describe(tools: list[FunctionTool]) -> str:
    lines = [_PROTOCOL]
    for tool in tools:
        if tool in actions.TOOLS:
            arguments = ", ".join((tool.parameters or {}).get("required", ()))
            lines.append(f"- {tool.name}({arguments}): {(tool.description or '').partition('.')[0]}.")
        else:
            arguments = _dumps((tool.parameters or {}).get("properties", {}))
            lines.append(f"- {tool.name}({arguments}): {tool.description or ''}")
    lines += [_TEAM_EXAMPLE] if actions.SPAWN in tools else [_NO_GUESSES, *map(_example, tools)]
    return "\n".join(lines)


def _example(tool: FunctionTool) -> str:
    """Small models follow no rule about when to call, unless they see the call."""
    required = (tool.parameters or {}).get("required")
    arguments = {str(name): "..." for name in required} if isinstance(required, list) else {}
    return _dumps({"calls": [{tool.name: arguments}]})


def transcribe(entries: list[Entry], *, as_json: bool, flat: bool) -> list[Entry]:
    """Write each step as the reply that would have produced it, and its results as a user message."""
    plain: list[Entry] = []
    results: list[str] = []
    for entry in entries:
        if isinstance(entry, Input):
            plain.append(Input([*results, *entry.parts]) if results else entry)
            results = []
            continue
        if results:
            plain.append(Input([*results]))
        results = [
            f"Result of {call.name}{call.arguments}: {text_of(entry.results[call.id])}"
            for call in entry.calls
            if not _is_routine(call.name, text_of(entry.results[call.id]))
        ] or (["Done."] if entry.calls else [])
        if entry.calls:
            calls = [
                {call.name: msgspec.Raw(call.arguments)}
                for call in entry.calls
                if not (flat and call.name == "wait_agent")
            ]
            plain.append(Step(0, text=_dumps({"calls": calls})))
        else:
            plain.append(Step(0, text=_dumps({"answer": entry.text}) if as_json else entry.text))
    return [*plain, Input([*results])] if results else plain


def _is_routine(tool: str, result: str) -> bool:
    """Whether a result only says that an action worked, which small models mistake for content."""
    return result == actions.WAIT_COMPLETED or (tool == "spawn_agent" and result.startswith("{"))


def reply_schema(tools: list[FunctionTool], *, may_answer: bool, flat: bool) -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    calls = [
        _only(tool.name, _PLAIN_SPAWN if flat and tool is actions.SPAWN else _arguments(tool, definitions))
        for tool in tools
    ]
    replies = [
        _only(
            "calls",
            {"type": "array", "items": {"anyOf": calls}, "minItems": 1, "maxItems": 8 if flat else 32},
        )
    ]
    replies = replies if calls else []
    if may_answer:
        replies.append(_only("answer", {"type": "string"}))
    return {"anyOf": replies} | ({"$defs": definitions} if definitions else {})


_PLAIN_SPAWN = {
    "type": "object",
    "properties": {
        "task_name": {"type": "string", "pattern": "^[a-z0-9_]{1,32}$"},
        "message": {"type": "string", "maxLength": 500},
    },
    "required": ["task_name", "message"],
    "additionalProperties": False,
}
"""Small models fill optional arguments with noise, and break rules that only a description gives."""


def _arguments(tool: FunctionTool, definitions: dict[str, Any]) -> dict[str, Any]:
    schema = {"type": "object", "additionalProperties": False, "properties": {}} | (tool.parameters or {})
    if '"$ref":"#' not in (text := _dumps(schema)):
        return schema
    # References start from the root of the document, which is no longer the tool's own schema.
    definitions[tool.name] = msgspec.json.decode(text.replace('"$ref":"#', f'"$ref":"#/$defs/{tool.name}'))
    return {"$ref": f"#/$defs/{tool.name}"}


def _only(key: str, value: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": {key: value}, "required": [key], "additionalProperties": False}


def _dumps(value: object) -> str:
    return msgspec.json.encode(value).decode()
