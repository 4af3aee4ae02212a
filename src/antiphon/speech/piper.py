"""Speech with Piper."""

import json
import re
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import platformdirs
from piper_tts import PiperConfig, PiperVoice, SynthesisConfig

from antiphon import hub
from antiphon.speech.base import Samples
from antiphon.speech.workers import Workers

_PAUSE_SECONDS = 0.12


def fetch(name: str) -> Path:
    """`name` is an ONNX file, or a voice such as `en_US-ljspeech-medium`. Raises `ModelError`."""
    if (path := Path(name).expanduser()).is_file():
        return path
    if not (match := re.fullmatch(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)", name)):
        raise hub.ModelError(f"'{name}' is neither a file nor a Piper voice such as en_US-ljspeech-medium")
    locale, language, speaker, quality = match.groups()
    within = f"{language}/{locale}/{speaker}/{quality}"

    def make(target: Path) -> None:
        folder = hub.download("rhasspy/piper-voices", [f"{within}/{name}.onnx*"]) / within
        if not folder.is_dir():
            raise hub.ModelError(f"rhasspy/piper-voices has no voice '{name}'")
        target.symlink_to(folder)

    return hub.cached(f"{name}.piper", make) / f"{name}.onnx"


class Piper:
    """Loading blocks, and raises `ModelError`."""

    def __init__(self, name: str, workers: Workers) -> None:
        path = fetch(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = workers.threads
        # Idle threads that spin would take the cores from the transcriber.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._workers = workers
        self._voice = PiperVoice(
            config=PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes())),
            session=onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"]),
            download_dir=platformdirs.user_cache_path("antiphon"),
        )
        self._synthesize("Ready.", 1)

    async def speak(self, text: str, speed: float, due: float) -> tuple[Samples, int]:
        return await self._workers.run(
            partial(self._synthesize, text, speed), due
        ), self._voice.config.sample_rate

    def _synthesize(self, text: str, speed: float) -> Samples:
        config = self._voice.config
        chunks = self._voice.synthesize(text, SynthesisConfig(length_scale=config.length_scale / speed))
        pause = np.zeros(int(config.sample_rate * _PAUSE_SECONDS / speed), np.float32)
        return np.concatenate([*(chunk.audio_float_array for chunk in chunks), pause])
