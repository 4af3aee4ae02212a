"""Catching tool calls that a front model writes as text."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from antiphon.backends.arguments import Arguments
from antiphon.wire.tools import FunctionTool

_MARKERS = ("<tool_call", "<function", "[TOOL_CALLS]", "<|python_tag|>", "<|tool_call", "to=functions.")


class Leak(NamedTuple):
    name: str
    arguments: str


class Stray(NamedTuple):
    """Call syntax, or JSON, that fits no one tool."""

    text: str


class LeakFilter:
    """Passes text on until call syntax starts, the same way however the stream is cut.

    What follows a marker or a call is syntax or invention, and is only searched for further calls.
    """

    def __init__(self, tools: list[FunctionTool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        self._openers = [
            *_MARKERS,
            *(f"{lead}{name}(" for name in self._tools for lead in ("", "functions.")),
        ]
        self._opener = re.compile("|".join([r'\{\s*"', *map(re.escape, self._openers)]))
        self._held = ""
        self._object: Arguments | None = None
        self._lead = ""
        """The syntax before the current object, which may name its tool."""
        self._muted = False

    def feed(self, delta: str) -> Iterator[str | Leak | Stray]:
        self._held += delta
        while self._held:
            if self._object:
                self._held = self._object.feed(self._held)
                if self._object.closed:
                    yield self._close(self._object)
            elif self._muted:
                lead, brace, rest = self._held.partition("{")
                self._lead, self._held, self._object = (
                    self._lead + lead,
                    brace + rest,
                    Arguments() if brace else None,
                )
            elif match := self._opener.search(self._held):
                yield self._take(match.start())
                self._muted = not match[0].startswith("{")
                self._object = None if self._muted else Arguments()
            else:
                yield self._take(self._safe())
                return

    def flush(self) -> Iterator[str | Stray]:
        yield self._take(len(self._held))
        if rest := self._lead + (self._object.text if self._object else ""):
            yield Stray(rest)
        self._object, self._lead, self._muted = None, "", False

    def _take(self, count: int) -> str:
        taken, self._held = self._held[:count], self._held[count:]
        return taken

    def _safe(self) -> int:
        """How much of the held text cannot be the start of an opener."""
        if brace := re.search(r"\{\s{0,40}\Z", self._held):
            return brace.start()
        starts = range(max(0, len(self._held) - max(map(len, self._openers))), len(self._held))
        opening = (at for at in starts if any(opener.startswith(self._held[at:]) for opener in self._openers))
        return next(opening, len(self._held))

    def _close(self, found: Arguments) -> Leak | Stray:
        lead, self._lead, self._object = self._lead, "", None
        if (text := found.value()) and (leak := self._fit(msgspec.json.decode(text), lead)):
            self._muted = True
            return leak
        return Stray(lead + found.text)

    def _fit(self, value: dict[str, Any], lead: str) -> Leak | None:
        named = [name for name in self._tools if name in re.findall(r"[\w-]+", lead)]
        if isinstance(name := value.get("name"), str) and name in self._tools:
            named, value = [name], value.get("arguments", value.get("parameters", {}))
        elif len(value) == 1 and (key := next(iter(value))) in self._tools and isinstance(value[key], dict):
            named, value = [key], value[key]
        fitting = [name for name in named or self._tools if _takes(self._tools[name], value)]
        return Leak(fitting[0], msgspec.json.encode(value).decode()) if len(fitting) == 1 else None


def _takes(tool: FunctionTool, arguments: Any) -> bool:
    schema = tool.parameters or {}
    required, known = schema.get("required") or (), schema.get("properties") or ()
    return (
        isinstance(arguments, dict)
        and all(key in arguments for key in required)
        and all(key in known for key in arguments)
    )
