"""Telling speech from everything else, with the Silero model that faster-whisper ships."""

import numpy as np
from faster_whisper.vad import get_vad_model

from antiphon.speech.base import Samples

FRAME = 512
_OVERLAP = 64


class Vad:
    """Follows one stream, which may arrive in pieces of any size."""

    def __init__(self) -> None:
        self._session = get_vad_model().session
        self._state = {name: np.zeros((1, 1, 128), np.float32) for name in "hc"}
        self._tail = np.zeros(_OVERLAP, np.float32)

    def feed(self, samples: Samples) -> list[float]:
        """The probability of speech in each frame that these samples complete."""
        audio = np.concatenate([self._tail, samples])
        count = (len(audio) - _OVERLAP) // FRAME
        self._tail = audio[count * FRAME :]
        if not count:
            return []
        frames = np.lib.stride_tricks.sliding_window_view(audio, FRAME + _OVERLAP)[::FRAME]
        chances, *state = self._session.run(None, {"input": np.ascontiguousarray(frames), **self._state})
        self._state = dict(zip("hc", state, strict=True))
        return list(chances.ravel().tolist())
