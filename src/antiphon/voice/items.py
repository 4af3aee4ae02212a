"""The items of a spoken conversation."""

import secrets
from typing import Any, Literal

from msgspec import Struct

from antiphon.wire.items import ListedTool

_REQUIRED = {
    "message": ("role", "content"),
    "function_call": ("name", "arguments"),
    "function_call_output": ("call_id", "output"),
    "mcp_approval_response": ("approval_request_id", "approve"),
}
"""The types that a client may create, and what each needs."""


def new_id(prefix: str) -> str:
    return f"{prefix}_{secrets.token_hex(12)}"


class Part(Struct, omit_defaults=True):
    type: Literal["input_text", "input_audio", "input_image", "text", "audio", "output_text", "output_audio"]
    text: str | None = None
    transcript: str | None = None
    audio: str | None = None
    image_url: str | None = None

    @property
    def words(self) -> str:
        return self.text or self.transcript or ""


class Item(Struct, omit_defaults=True, kw_only=True):
    """One type for every kind, since clients treat them as bags of optional fields."""

    type: str = "message"
    id: str = ""
    status: str | None = None
    role: Literal["user", "assistant", "system"] | None = None
    content: list[Part] | None = None
    call_id: str | None = None
    name: str | None = None
    arguments: str | None = None
    output: str | None = None
    error: Any = None
    agent_response_id: str | None = None
    server_label: str | None = None
    tools: list[ListedTool] | None = None
    approval_request_id: str | None = None
    approve: bool | None = None
    reason: str | None = None

    @property
    def words(self) -> str:
        return "\n".join(filter(None, (part.words for part in self.content or ())))

    def fault(self) -> str | None:
        """What keeps a client from creating this item, if anything."""
        if self.type not in _REQUIRED:
            return f"An item's type must be one of: {', '.join(_REQUIRED)}."
        missing = [name for name in _REQUIRED[self.type] if getattr(self, name) is None]
        return f"A {self.type} needs '{missing[0]}'." if missing else None
