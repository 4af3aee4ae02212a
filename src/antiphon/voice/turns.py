"""Where a caller's turn begins and ends, by the sound and by the words."""

import enum
import re

from antiphon.voice.settings import TurnDetection

FRAME_MS = 32
_LONGEST_TURN_MS = 120_000
_HYSTERESIS = 0.15

_HESITATIONS = r"u+[hm]+|h+m+|m+|m+-?h+m+|[ae]+[hr]+m*|huh|えー*っ?と?|あのー*|うー+ん|んー*|음+|어+|嗯+|呃+"
_NODS = r"uh-huh|oh+|yeah|yep|yes|ok|okay|right|sure|i see|うん|はい|ええ|네|응|예|对|好|哦"
_ONLY_HESITATION = re.compile(rf"\W*(?:(?:{_HESITATIONS})(?:\W+|\Z))*", re.IGNORECASE)
_ONLY_FILLER = re.compile(rf"\W*(?:(?:{_NODS}|{_HESITATIONS})(?:\W+|\Z))*", re.IGNORECASE)
_UNFINISHED = re.compile(
    r"(?:[,;:、，…—-]|\.\.\.|(?:\b(?:and|but|or|because|if|the|an?|my|your|of|um+|uh+)|けど|ので|から|ですが|えっと"
    r"|그리고|는데|然后|但是|因为)[.。]?)\s*\Z",
    re.IGNORECASE,
)


def is_filler(words: str, *, during_reply: bool) -> bool:
    """A nod such as "yeah" is no turn while the other side speaks, but is an answer once it has stopped."""
    return len(words) < 40 and bool((_ONLY_FILLER if during_reply else _ONLY_HESITATION).fullmatch(words))


def is_unfinished(words: str) -> bool:
    """Transcribers close a sentence that sounds finished with a mark."""
    return bool(words) and (words[-1].isalnum() or bool(_UNFINISHED.search(words[-40:])))


class Edge(enum.Enum):
    START = enum.auto()
    RESUME = enum.auto()
    """Speech goes on after a pause."""
    END = enum.auto()


class Detector:
    """Follows the probability of speech, frame by frame. Its clock is the audio's, in milliseconds."""

    def __init__(self, now: int) -> None:
        self.now = now
        self.start: int | None = None
        """When the current turn's speech began."""
        self.voiced_until = now
        self.extra_ms = 0
        """How much longer than usual the present silence must last."""
        self._run = 0
        """How long the latest stretch of speech has lasted."""

    @property
    def silence_ms(self) -> int:
        return self.now - self.voiced_until

    def step(self, chance: float, settings: TurnDetection) -> Edge | None:
        self.now += FRAME_MS
        voiced = chance >= (max(settings.threshold - _HYSTERESIS, 0.01) if self._run else settings.threshold)
        self._run = self._run + FRAME_MS if voiced else 0
        if self.start is None:
            if not voiced or self._run < settings.speech_duration_ms:
                return None
            self.start, self.voiced_until = self.now - self._run, self.now
            return Edge.START
        if self.now - self.start >= _LONGEST_TURN_MS:
            return Edge.END
        if voiced:
            self.voiced_until, self.extra_ms = self.now, 0
            return Edge.RESUME if self._run == FRAME_MS else None
        # The model's verdict trails the sound by about a frame.
        return (
            Edge.END if self.silence_ms + FRAME_MS >= settings.silence_duration_ms + self.extra_ms else None
        )

    def reset(self) -> None:
        self.start, self.extra_ms, self._run = None, 0, 0
