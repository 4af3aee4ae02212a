"""Identifiers. Each carries what is needed to find or place the thing that it names."""

import re
import secrets
import time

_OWN = re.compile(r"[a-z]+_[0-9a-f]{44}")
_ITEM = re.compile(r"[a-z]+_(?:[0-9]+n[0-9]+x)?([0-9a-f]{44})[0-9a-f]+")
_CALL = re.compile(r"[a-z]+_([0-9]{1,9})n([0-9]{1,9})x[0-9a-f]{16,}")


def new_id(prefix: str) -> str:
    """An unguessable id. Its leading timestamp makes ids sort by age and keeps index inserts local."""
    return f"{prefix}_{time.time_ns() // 1_000_000:012x}{secrets.token_hex(16)}"


def earliest_id(prefix: str, moment: float) -> str:
    """What sorts before every id made since a Unix time."""
    return f"{prefix}_{int(moment * 1000):012x}"


def is_own_id(text: str) -> bool:
    return _OWN.fullmatch(text) is not None


def item_id(prefix: str, response_id: str, index: int, *, given: bool = False) -> str:
    """The id of a response's output item, or of an input item that it was `given`."""
    return f"{prefix}_{response_id[5:]}{'0' if given else ''}{index:x}"


def response_of_item(identifier: str) -> str | None:
    """The id of the response that made an item, if the item is one of ours."""
    match = _ITEM.fullmatch(identifier)
    return f"resp_{match[1]}" if match else None


def new_call_id(step: int, position: int) -> str:
    """The id of the call at `position` among those that an agent's model call number `step` made."""
    return f"call_{step}n{position}x{secrets.token_hex(8)}"


def hosted_call_id(prefix: str, step: int, position: int, response_id: str, index: int) -> str:
    """The items of hosted tools have no `call_id`, so their own id does both jobs."""
    return f"{prefix}_{step}n{position}x{response_id[5:]}{index:x}"


def place_of_call(call_id: str) -> tuple[int, int]:
    """The step and position in a call id; zeros for an id from elsewhere."""
    match = _CALL.fullmatch(call_id)
    return (int(match[1]), int(match[2])) if match else (0, 0)
