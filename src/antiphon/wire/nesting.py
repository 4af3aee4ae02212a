"""The limit on how deeply JSON may nest, which keeps every later step clear of the stack's end."""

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
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node if type(node) is list else ())
            if type(child) in (dict, list)
        ]
        if not level:
            return False
    return True


def is_object(text: str) -> bool:
    """Whether this is a JSON object that can be decoded anywhere."""
    try:
        return not is_too_deep(text) and isinstance(msgspec.json.decode(text), dict)
    except (msgspec.DecodeError, UnicodeError):
        return False
