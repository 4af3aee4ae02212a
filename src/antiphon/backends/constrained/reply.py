"""Reading a constrained reply while it is being written."""

import json
import re
from collections.abc import Callable
from typing import Any

import msgspec

from antiphon.backends.arguments import Arguments
from antiphon.backends.base import Sink

_OPENING = re.compile(r'\s*\{\s*"(answer)"\s*:\s*"|\s*\{\s*"calls"\s*:\s*\[')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\["\\/bfnrt]|\\u(?!d[89ab])[0-9a-f]{4}|\\ud[89ab][0-9a-f]{2}(?:\\u[0-9a-f]{4}|(?=[^\\]|\\[^u])))*',
    re.IGNORECASE,
)
"""As much of a JSON string as can be decoded without what follows."""
_LONGEST_OPENING = 100


class Reply:
    """A sink for the model's JSON. It streams the answer's text, or hands over each call as it closes."""

    def __init__(self, sink: Sink, on_call: Callable[[str, str | None], None]) -> None:
        self._sink = sink
        self._on_call = on_call
        self._read: Callable[[], None] = self._opening
        self._unread = ""
        self._call: Arguments | None = None

    def text(self, delta: str) -> None:
        self._unread += delta
        self._read()

    def reasoning(self, delta: str) -> None:
        self._sink.reasoning(delta)

    def remember(self, key: str, value: Any) -> None:
        self._sink.remember(key, value)

    def call(self, name: str, arguments: str | None) -> None:
        self._on_call(name, arguments)

    def end(self) -> None:
        if self._read == self._opening:
            self._verbatim()

    def _opening(self) -> None:
        if match := _OPENING.match(self._unread):
            self._unread = self._unread[match.end() :]
            self._read = self._answer if match[1] else self._calls
            self._read()
        elif len(self._unread) > _LONGEST_OPENING:  # The backend ignored the schema.
            self._read = self._verbatim
            self._read()

    def _verbatim(self) -> None:
        self._sink.text(self._unread)
        self._unread = ""

    def _answer(self) -> None:
        match = _WHOLE_CHARACTERS.match(self._unread)
        if match and match[0]:
            self._unread = self._unread[match.end() :]
            self._sink.text(json.loads(f'"{match[0]}"', strict=False).encode(errors="replace").decode())

    def _calls(self) -> None:
        while self._unread:
            if self._call is None:
                _, brace, rest = self._unread.partition("{")
                self._unread = brace + rest
                if not brace:
                    return
                self._call = Arguments()
            self._unread = self._call.feed(self._unread)
            if self._call.closed:
                call, self._call = self._call.value(), None
                for name, arguments in msgspec.json.decode(call or '{"":0}').items():
                    valid = isinstance(arguments, dict)
                    self._on_call(name, msgspec.json.encode(arguments).decode() if valid else None)
