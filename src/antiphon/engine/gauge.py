"""How full a model's window is, judged without its tokenizer."""

import msgspec

from antiphon.backends.base import Prompt
from antiphon.team.records import Entry, Input, Part

BYTES_PER_TOKEN = 3.5
_IMAGE_TOKENS = 1000
_FRAMING_TOKENS = 5


def tokens_in(entry: Entry) -> int:
    if not entry.tokens:
        if isinstance(entry, Input):
            parts = entry.parts
        else:
            parts = [entry.text, *(part for result in entry.results.values() for part in result)]
            if entry.calls:  # Only then does reasoning go back to the model.
                parts += [thought.text for thought in entry.thoughts] + [
                    call.arguments for call in entry.calls
                ]
        entry.tokens = sum(map(_tokens, parts))
    return entry.tokens


def _tokens(part: Part) -> int:
    if not isinstance(part, str):
        return _IMAGE_TOKENS
    return _FRAMING_TOKENS + int(len(part if part.isascii() else part.encode()) / BYTES_PER_TOKEN)


class Gauge:
    """Estimates from bytes, and corrects itself upward from the backend's counts.

    A lower count is ignored, since it may come from a backend that cut the prompt without a word.
    """

    def __init__(self) -> None:
        self.scale = 1.0
        self._fixed: int | None = None

    def size(self, prompt: Prompt) -> float:
        if self._fixed is None:
            self._fixed = _tokens(prompt.system) + int(
                len(msgspec.json.encode(prompt.tools)) / BYTES_PER_TOKEN
            )
        return self.scale * (self._fixed + sum(map(tokens_in, prompt.entries)))

    def size_of(self, entries: list[Entry]) -> float:
        return self.scale * sum(map(tokens_in, entries))

    def correct(self, estimate: float, counted: int) -> None:
        if counted > estimate > 500:  # In a short prompt, the template's own tokens would skew the ratio.
            self.scale = min(4.0, self.scale * counted / estimate)
