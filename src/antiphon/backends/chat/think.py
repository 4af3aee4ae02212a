"""Reasoning that a model writes inline, between think tags."""

from collections.abc import Callable

_OPEN, _CLOSE = "<think>", "</think>"


class ThinkTags:
    """Splits a stream into reasoning and text, the same way however it is cut into pieces.

    Only a tag at the very start opens reasoning, so an answer may quote one.
    """

    def __init__(
        self, text: Callable[[str], None], reasoning: Callable[[str], None], *, opened: bool
    ) -> None:
        self.passing = False
        """Whether all that follows is plain text."""
        self._text = text
        self._reasoning = reasoning
        self._thinking = opened
        self._at_start = True
        self._held = ""

    def feed(self, delta: str) -> None:
        self._held += delta
        if self._at_start:
            start = self._held.lstrip()
            if start.startswith(_OPEN):
                self._thinking, self._held = True, start.removeprefix(_OPEN)
            elif _OPEN.startswith(start) and len(self._held) < 1000:
                return
            self._at_start = False
        if self._thinking:
            thought, closed, rest = self._held.partition(_CLOSE)
            if not closed:
                cut = thought.rfind("<", -len(_CLOSE))
                if cut >= 0 and _CLOSE.startswith(thought[cut:]):
                    thought, rest = thought[:cut], thought[cut:]
            if thought:
                self._reasoning(thought)
            self._thinking, self._held = not closed, rest
        if not self._thinking:
            self.passing = True
            self.release()

    def release(self) -> None:
        """Give up what looked like the beginning of a tag."""
        if self._held:
            (self._reasoning if self._thinking else self._text)(self._held)
            self._held = ""
