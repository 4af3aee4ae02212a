"""Real speech at 16 kHz, from Debian's `pocketsphinx-testdata` (CMU Sphinx, with LibriVox readings)."""

import re
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np

FOLDER = Path("/usr/share/pocketsphinx/test/data")


class Recording(NamedTuple):
    words: str
    audio: bytes
    onset: float
    end: float
    """Seconds to the first and the last 10 ms that come within 25 dB of the loudest."""


def recordings() -> list[Recording]:
    if not FOLDER.is_dir():
        raise SystemExit("Install the recordings: apt-get install pocketsphinx-testdata")
    found = []
    for index in (FOLDER / "cards/cards.transcription", FOLDER / "librivox/transcription"):
        for words, name in re.findall(r"<s> (.*?) +</s> \((.*)\)", index.read_text()):
            with wave.open(str(index.with_name(f"{name}.wav"))) as file:
                audio = file.readframes(file.getnframes())
            power = np.frombuffer(audio[: len(audio) // 320 * 320], "<i2").reshape(-1, 160).var(axis=1)
            loud = np.flatnonzero(power > power.max() / 10**2.5)
            found.append(Recording(words, audio, loud[0] / 100, (loud[-1] + 1) / 100))
    return found
