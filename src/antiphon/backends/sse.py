"""Reading a backend's server-sent events."""

import re
from abc import ABC, abstractmethod
from typing import Any

import msgspec

from antiphon.backends.base import Finish, Sink

UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)
"""What decoding a backend's JSON can raise."""

_LONGEST_LINE = 32 * 2**20
_OVERFLOW = re.compile(
    rb"context[ _](?:length|size|window|limit)|(?:prompt|input) (?:is )?too long|maximum model length"
    rb"|exceeds the maximum number of tokens|maximum prompt length",
    re.IGNORECASE,
)
"""How servers say, in a message or a code, that a prompt does not fit."""


class StreamError(Exception):
    """One attempt failed: the backend reported an error, or sent what its API does not allow."""

    def __init__(
        self, message: str, status: int = 502, *, overflow: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.overflow = overflow
        self.status = status


class Reader(ABC):
    """Turns the bytes of one response into calls on a sink. Subclasses know one API's events.

    Text that arrives together is passed on together, as soon as its bytes are used up.
    """

    def __init__(self, sink: Sink) -> None:
        self.sink = sink
        self.emitted = False
        """Whether the sink has been given output, after which the call cannot be repeated unseen."""
        self._partial = bytearray()
        self._text: list[str] = []
        self._reasoning: list[str] = []

    @abstractmethod
    def event(self, data: bytes) -> None:
        """Handle the JSON of one event. Raises `StreamError` or `msgspec.DecodeError`."""

    @abstractmethod
    def finish(self) -> Finish:
        """The stream has ended. Raises `StreamError` if it should not have."""

    def feed(self, data: bytes) -> None:
        """Raises `StreamError`. Model APIs put each event's JSON on one line, so lines are events."""
        *lines, rest = data.split(b"\n")
        if lines and self._partial:
            lines[0] = bytes(self._partial) + lines[0]
            self._partial.clear()
        self._partial += rest
        if len(self._partial) > _LONGEST_LINE:
            raise StreamError("it sent an event of more than 32 MiB")
        try:
            for line in lines:
                if line.startswith(b"data:"):
                    if len(line) > 16 or line[5:].strip() not in (b"[DONE]", b""):
                        self.event(line[5:])
                elif line.startswith(b"error:"):  # Older builds of llama.cpp.
                    raise reported(line[6:])
        except UNREADABLE as error:
            raise StreamError(f"it sent an unreadable event ({error})") from None
        self.flush()

    def text(self, delta: str) -> None:
        if self._reasoning:
            self.flush()
        self._text.append(delta)

    def reasoning(self, delta: str) -> None:
        if self._text:
            self.flush()
        self._reasoning.append(delta)

    def call(self, name: str, arguments: str | None) -> None:
        self.flush()
        self.emitted = True
        self.sink.call(name, arguments)

    def remember(self, key: str, value: Any) -> None:
        self.flush()
        self.emitted = True
        self.sink.remember(key, value)

    def flush(self) -> None:
        if self._text:
            self.emitted = True
            self.sink.text("".join(self._text))
            self._text.clear()
        elif self._reasoning:
            self.emitted = True
            self.sink.reasoning("".join(self._reasoning))
            self._reasoning.clear()


def reported(body: bytes) -> StreamError:
    """The error in a body of any of the shapes that backends use."""
    try:
        error: Any = msgspec.json.decode(body)
    except UNREADABLE:
        error = body.decode(errors="replace")
    if isinstance(error, list) and error:
        error = error[0]
    while isinstance(error, dict) and (inner := error.get("error")) and not error.get("message"):
        error = inner
    status = 502
    if isinstance(error, dict):
        status = error["code"] if error.get("code") in (400, 429) else status
        error = error.get("message") or error.get("detail") or error
    return StreamError(" ".join(str(error).split())[:1000], status, overflow=bool(_OVERFLOW.search(body)))
