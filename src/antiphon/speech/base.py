"""What speech engines have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeAlias

from antiphon.wire.errors import ApiError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Samples: TypeAlias = "NDArray[np.float32]"
RATE = 16_000
"""Samples a second, in all audio that is listened to."""


class Format(NamedTuple):
    encoding: Literal["pcm16", "ulaw", "alaw"]
    rate: int

    @property
    def bytes_per_ms(self) -> int:
        return self.rate // 1000 * (2 if self.encoding == "pcm16" else 1)


class Heard(NamedTuple):
    text: str
    language: str | None = None


class SpeechError(ApiError):
    def __init__(self, message: str) -> None:
        super().__init__(message, status=503, code="speech_unavailable")


class Transcriber(Protocol):
    async def transcribe(self, samples: Samples, language: str | None, hint: str | None) -> Heard:
        """Raises `ApiError`."""


class Speaker(Protocol):
    async def speak(self, text: str, speed: float, due: float) -> tuple[Samples, int]:
        """The audio and its rate. It is needed at the monotonic time `due`. Raises `ApiError`."""
