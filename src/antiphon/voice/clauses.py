"""Cutting streamed text into pieces to speak, the same way however the stream itself is cut."""

import re

_CLOSERS = r"""["'”’)\]*_`]*"""
_BREAK = re.compile(
    rf"(?P<stop>[.!?…]+{_CLOSERS}(?=\s))|(?P<wide>[。！？．\n])|(?P<pause>[,;:]{_CLOSERS}(?=\s)|[、，；：])|(?<=\s)(?=\S)"
)
_NOT_A_STOP = re.compile(
    r"(?:\b(?:Mr|Mrs|Ms|Dr|Prof|St|Jr|Sr|vs|e\.g|i\.e|approx|No|[A-HJ-Z])|^\W*\d{1,2})\.\Z"
)
"""Abbreviations, initials and the numbers of a list."""
_PROBABLE_STOP = re.compile(rf"[^\d\s.][.!?]{_CLOSERS}\Z")

_PAUSE_AFTER = (16, 60)
_SPACE_AFTER = (110, 220)
_ANYWHERE_AFTER = 300
"""Lengths in bytes, which follow speaking time across scripts better than characters do. The first clause
is kept shorter than later ones, since the caller waits for it."""

_MARKUP = [
    (re.compile(r"```\w*|</?[A-Za-z|][^<>\s]*>|\]\([^)]*\)?"), ""),
    (re.compile(r"^\s*(?:#+|>+|[-+•]\s|[-=:| ]{3,}$)"), ""),
    (re.compile(r"[*`~\[\]\U0001f000-\U0001faff\u2600-\u27bf\ufe0f]|(?<![^\W_])_+|_+(?![^\W_])"), ""),
    (re.compile(r"[\s|]+"), " "),
]


class Clauses:
    def __init__(self) -> None:
        self._text = ""
        self._later = False

    def feed(self, delta: str) -> list[str]:
        """The clauses that are now whole. Joined, all clauses give back the text."""
        text, start, clauses = self._text + delta, 0, []
        while end := self._first_break(text[start : start + _ANYWHERE_AFTER + 1]):
            clauses.append(text[start : start + end])
            self._later = self._later or bool(speakable(clauses[-1]))
            start += end
        self._text = text[start:]
        return clauses

    @property
    def probable(self) -> str | None:
        """The rest, if it looks like a whole sentence. Only what follows it would tell for sure."""
        return (
            self._text if _PROBABLE_STOP.search(self._text) and not _NOT_A_STOP.search(self._text) else None
        )

    def flush(self) -> str:
        rest, self._text = self._text, ""
        self._later = self._later or bool(speakable(rest))
        return rest

    def _first_break(self, text: str) -> int:
        for match in _BREAK.finditer(text):
            clause = text[: match.end()]
            if match.lastgroup == "stop":
                fits = not _NOT_A_STOP.search(clause)
            elif match.lastgroup == "wide":
                fits = not (match[0] == "．" and clause[-2:-1].isdigit())
            else:
                fits = (
                    len(clause.encode()) >= (_PAUSE_AFTER if match.lastgroup else _SPACE_AFTER)[self._later]
                )
            if fits:
                return match.end()
        return _ANYWHERE_AFTER if len(text) > _ANYWHERE_AFTER else 0


def speakable(clause: str) -> str:
    """The clause without Markdown, or nothing if it has no words."""
    for pattern, replacement in _MARKUP:
        clause = pattern.sub(replacement, clause)
    return clause.strip() if any(map(str.isalnum, clause)) else ""
