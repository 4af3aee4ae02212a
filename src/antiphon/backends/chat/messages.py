"""A context as chat messages.

A longer context renders as the shorter one plus more, byte for byte, so the backend's prefix cache holds.
"""

from typing import Any

import msgspec
from msgspec import Raw

from antiphon.backends.base import backend_call_id, present
from antiphon.config import Profile
from antiphon.team import texts
from antiphon.team.records import Entry, Input, Part, Step, text_of

_FILLER = {"role": "assistant", "content": texts.FILLER}
_NUDGE = {"role": "user", "content": texts.NUDGE}


def render(system: str, entries: list[Entry], profile: Profile) -> list[Any]:
    """Strict templates want one system message, and the user and the assistant to take turns."""
    messages: list[Any] = [{"role": "system", "content": system}] if system else []
    assistant_is_next = False
    for entry in entries:
        if isinstance(entry, Input):
            if assistant_is_next and profile.strict_roles:
                messages.append(_FILLER)
            if entry.encoded is None:
                entry.encoded = msgspec.json.encode(_user(entry.parts))
            assistant_is_next = True
        else:
            if not assistant_is_next and profile.strict_roles:
                messages.append(_NUDGE)
            if entry.encoded is None:
                entry.encoded = msgspec.json.encode(_step(entry, profile))[1:-1]
            assistant_is_next = bool(entry.calls)
        messages.append(Raw(entry.encoded))
    if not assistant_is_next:  # Some servers would go on writing the last message.
        messages.append(_NUDGE)
    return messages


def _user(parts: list[Part]) -> dict[str, Any]:
    if all(isinstance(part, str) for part in parts):
        return {"role": "user", "content": text_of(parts)}
    return {"role": "user", "content": [_part(part) for part in parts]}


def _part(part: Part) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    detail = "high" if part.detail == "original" else part.detail
    return {"type": "image_url", "image_url": present(url=part.image_url, detail=detail)}


def _step(step: Step, profile: Profile) -> list[dict[str, Any]]:
    """One assistant message with all of the step's calls, then their results in the same order."""
    state = step.state
    message = present(role="assistant", content=step.text, extra_content=state.get("extra_content"))
    if not step.calls:
        return [message | {"content": step.text or texts.FILLER}]
    message["tool_calls"] = [
        present(
            id=backend_call_id(call.id),
            type="function",
            function={"name": call.name, "arguments": call.arguments},
            extra_content=state.get(f"extra_content.{position}"),
        )
        for position, call in enumerate(step.calls)
    ]
    field = state.get("field") if profile.reasoning_field == "echo" else profile.reasoning_field
    if field and field != "none" and (reasoning := "".join(thought.text for thought in step.thoughts)):
        message[field] = reasoning
    messages = [message]
    images: list[Part] = []
    for call in step.calls:
        parts = step.results[call.id]
        messages.append({"role": "tool", "tool_call_id": backend_call_id(call.id), "content": text_of(parts)})
        if found := [part for part in parts if not isinstance(part, str)]:
            images += [texts.IMAGES_FROM.format(tool=call.name), *found]
    if images:  # A tool message holds only text.
        messages += [_FILLER, _user(images)] if profile.strict_roles else [_user(images)]
    return messages
