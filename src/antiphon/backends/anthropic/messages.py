"""A context as Anthropic's messages. The API joins neighbouring messages of one role by itself."""

from typing import Any

import msgspec
from msgspec import Raw

from antiphon.backends.base import backend_call_id, present
from antiphon.team import texts
from antiphon.team.records import Entry, Input, Part, Step

CACHED = {"cache_control": {"type": "ephemeral"}}
THINKING = "anthropic."
"""Starts the keys of a step's state that hold a thinking block and the number of calls before it."""

_NUDGE = {"role": "user", "content": texts.NUDGE}


def render(entries: list[Entry]) -> list[Any]:
    messages: list[Any] = [] if entries and isinstance(entries[0], Input) else [_NUDGE]
    breakpoints = _breakpoints(entries)
    for at, entry in enumerate(entries):
        if at in breakpoints:
            messages += _messages(entry)
            messages[-1]["content"][-1] |= CACHED
        else:
            if entry.encoded is None:
                entry.encoded = msgspec.json.encode(_messages(entry))[1:-1]
            messages.append(Raw(entry.encoded))
    if entries and isinstance(entries[-1], Step) and not entries[-1].calls:
        messages.append(_NUDGE)
    return messages


def _breakpoints(entries: list[Entry]) -> set[int]:
    """The end, where the previous call ended, and the fork point. With the system text's, that is all four.

    The end of a parent's prompt is its children's fork point, so they read what it wrote to the cache.
    """
    backwards = range(len(entries) - 1, -1, -1)
    step = next((at for at in backwards if isinstance(entries[at], Step)), 0)
    task = next((at for at in backwards if isinstance(entry := entries[at], Input) and entry.opens_turn), 0)
    return {len(entries) - 1, step - 1, task - 1}


def _messages(entry: Entry) -> list[dict[str, Any]]:
    if isinstance(entry, Input):
        return [{"role": "user", "content": _blocks(entry.parts) or _blocks([texts.NUDGE])}]
    thinking = [value for key, value in entry.state.items() if key.startswith(THINKING)]
    content = [block for calls, block in thinking if calls == 0]
    content += _blocks([entry.text if entry.calls or entry.text.strip() else texts.FILLER])
    results = []
    for count, call in enumerate(entry.calls, 1):
        call_id = backend_call_id(call.id)
        content.append({"type": "tool_use", "id": call_id, "name": call.name, "input": Raw(call.arguments)})
        content += [block for calls, block in thinking if calls == count]
        blocks = _blocks(entry.results[call.id])
        results.append(present(type="tool_result", tool_use_id=call_id, content=blocks or None))
    messages = [{"role": "assistant", "content": content}]
    return [*messages, {"role": "user", "content": results}] if results else messages


def _blocks(parts: list[Part]) -> list[dict[str, Any]]:
    """The API refuses blank text."""
    return [
        {"type": "text", "text": part} if isinstance(part, str) else _image(part.image_url or "")
        for part in parts
        if not isinstance(part, str) or (part and not part.isspace())
    ]


def _image(url: str) -> dict[str, Any]:
    if not url.startswith("data:"):
        return {"type": "image", "source": {"type": "url", "url": url}}
    head, _, data = url.removeprefix("data:").partition(",")
    return {"type": "image", "source": {"type": "base64", "media_type": head.partition(";")[0], "data": data}}
