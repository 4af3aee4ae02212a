"""Audio formats."""

import io
import wave

import numpy as np
import soxr
from numpy.typing import NDArray

from antiphon.speech.base import RATE, Format, Samples


class _Companding:
    """One of G.711's two laws, as tables in both directions."""

    def __init__(self, levels: NDArray[np.int64]) -> None:
        self.levels = levels.astype(np.int16)
        order = np.argsort(levels)
        borders = (levels[order][1:] + levels[order][:-1]) / 2
        self.codes = order[np.searchsorted(borders, np.arange(-32768, 32768), "right")].astype(np.uint8)


def _ulaw() -> NDArray[np.int64]:
    code = np.arange(256) ^ 0xFF
    size = ((8 * (code & 15) + 132) << (code >> 4 & 7)) - 132
    return np.asarray(np.where(code & 128, -size, size), np.int64)


def _alaw() -> NDArray[np.int64]:
    code = np.arange(256) ^ 0x55
    segment, step = code >> 4 & 7, 16 * (code & 15) + 8
    size = np.where(segment, (step + 256) << np.maximum(segment - 1, 0), step)
    return np.where(code & 128, size, -size)


_LAWS = {"ulaw": _Companding(_ulaw()), "alaw": _Companding(_alaw())}


def decode(data: bytes, encoding: str) -> Samples:
    law = _LAWS.get(encoding)
    levels = law.levels[np.frombuffer(data, np.uint8)] if law else np.frombuffer(data, "<i2")
    return levels.astype(np.float32) / np.float32(32768)


def encode(samples: Samples, rate: int, target: Format) -> bytes:
    if rate != target.rate:
        samples = soxr.resample(samples, rate, target.rate)
    levels = np.clip(np.rint(samples * 32768), -32768, 32767).astype(np.int32)
    law = _LAWS.get(target.encoding)
    return (law.codes[levels + 32768] if law else levels.astype("<i2")).tobytes()


def as_wav(samples: Samples) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(encode(samples, RATE, Format("pcm16", RATE)))
    return buffer.getvalue()


class Intake:
    """Turns a stream in some format into samples at `RATE`. Of several channels it keeps the first."""

    def __init__(self, source: Format, channels: int = 1) -> None:
        self._encoding = source.encoding
        self._channels = channels
        # Better filters hold back tens of milliseconds, which every turn would then wait for.
        self._resampler = (
            soxr.ResampleStream(source.rate, RATE, 1, quality="LQ") if source.rate != RATE else None
        )

    def feed(self, data: bytes, *, last: bool = False) -> Samples:
        samples = np.ascontiguousarray(decode(data, self._encoding)[:: self._channels])
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
            if last:
                self._resampler.clear()
        return samples
