"""A tool call's arguments, as they arrive in fragments."""

import re

from antiphon.wire.nesting import is_object

_STRUCTURE = re.compile(r'\\.?|["{}]', re.DOTALL)


class Arguments:
    """Follows nesting, so that a call can run the moment that its object closes."""

    def __init__(self) -> None:
        self.closed = False
        self._fragments: list[str] = []
        self._depth = 0
        self._in_string = False
        self._escaped = False

    def feed(self, fragment: str) -> str:
        """Take the fragment up to the object's end, and return what follows that."""
        if self.closed or not fragment:
            return fragment
        start, end, self._escaped = int(self._escaped), len(fragment), False
        for match in _STRUCTURE.finditer(fragment, start):
            mark = match[0]
            if mark == "\\":
                self._escaped = True
            elif mark == '"':
                self._in_string = not self._in_string
            elif not self._in_string and mark in "{}":
                self._depth += 1 if mark == "{" else -1
                if self._depth == 0:
                    self.closed, end = True, match.end()
                    break
        self._fragments.append(fragment[:end])
        return fragment[end:]

    @property
    def text(self) -> str:
        return "".join(self._fragments)

    def value(self) -> str | None:
        """The JSON object, or None if the text is not one. No text at all means no arguments."""
        text = self.text.strip()
        if text in ("", "null"):
            return "{}"
        return text if is_object(text) else None
