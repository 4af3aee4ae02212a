"""The limit on how deeply JSON may nest, which keeps every later step clear of the stack's end."""

import gc
from typing import Any

import msgspec

DEEPEST = 128


def is_too_deep(data: bytes | str) -> bool:
    """Raises `msgspec.DecodeError`, if it has to look closely."""
    brackets = (
        data.count("[") + data.count("{") if isinstance(data, str) else data.count(b"[") + data.count(b"{")
    )
    if brackets <= DEEPEST:
        return False
    try:
        level: list[Any] = [msgspec.json.decode(data)]
    except RecursionError:
        return True
    for _ in range(DEEPEST):
        if not (level := gc.get_referents(*level)):  # The members of every list and dict, in one call.
            return False
    return any(isinstance(node, dict | list) for node in level)


def is_object(text: str) -> bool:
    """Whether this is a JSON object that can be decoded anywhere."""
    try:
        return not is_too_deep(text) and isinstance(msgspec.json.decode(text), dict)
    except (msgspec.DecodeError, UnicodeError):
        return False
