"""Transcription with Whisper on CTranslate2."""

import re
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import ctranslate2
import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from tokenizers import Tokenizer

from antiphon.speech.base import RATE, Heard, Samples
from antiphon.speech.whisper_convert import fetch
from antiphon.speech.workers import Workers

FULL_WINDOW = 30 * RATE
_SHORTEST_WINDOW = 8 * RATE
_MARGIN = 2 * RATE
_LEAST_LOG_PROBABILITY = -0.8
_SURE_OF_LANGUAGE = 0.7
_LOOP = re.compile(r"(\b\w.{5,}?)\W+\1\W+\1|(.{2,5}?)\2{4}", re.IGNORECASE)


class Whisper:
    """Whisper pads all audio to 30 s, and most of its time goes into the padding.

    This pads far less, and goes back to the full window when the result looks unsure or starts to loop.
    Loading blocks, and raises `ModelError`.
    """

    def __init__(self, source: str, workers: Workers, likely: list[str]) -> None:
        folder = fetch(source)
        self._workers = workers
        self._likely = likely
        self._model = ctranslate2.models.Whisper(
            str(folder), compute_type="int8", intra_threads=workers.threads, inter_threads=workers.lanes
        )
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._features = FeatureExtractor(self._model.n_mels)
        self.decode(np.zeros(RATE, np.float32), _SHORTEST_WINDOW, None, None)

    async def transcribe(self, samples: Samples, language: str | None, hint: str | None) -> Heard:
        texts = []
        for piece in _pieces(samples):
            window = min(FULL_WINDOW, max(_SHORTEST_WINDOW, len(piece) + _MARGIN))
            for size in dict.fromkeys((window, FULL_WINDOW)):
                heard, sure = await self._workers.run(
                    partial(self.decode, piece, size, language, hint), time.monotonic()
                )
                if sure:
                    break
            texts.append(heard.text)
            language = heard.language
        return Heard(" ".join(filter(None, texts)), language)

    def decode(
        self, audio: Samples, window: int, language: str | None, hint: str | None
    ) -> tuple[Heard, bool]:
        """What was said, and whether that can be trusted."""
        features = self._features(np.pad(audio, (0, window - len(audio))))[None, :, : window // 320 * 2]
        encoded = self._model.encode(ctranslate2.StorageView.from_array(np.ascontiguousarray(features)))
        prompt = (
            ["<|startofprev|>", *self._tokenizer.encode(f" {hint}", add_special_tokens=False).tokens[-100:]]
            if hint
            else []
        )
        prompt.append("<|startoftranscript|>")
        if not self._model.is_multilingual:
            language = "en"
        else:
            if self._tokenizer.token_to_id(f"<|{language}|>") is None:
                language = self._detect(encoded)
            prompt += f"<|{language}|>", "<|transcribe|>"
        most = 12 + len(audio) * 12 // RATE
        (result,) = self._model.generate(
            encoded,
            [[*prompt, "<|notimestamps|>"]],
            beam_size=1,
            max_length=min(448, 2 * (most + len(prompt))),  # It writes no more than half of this.
            return_scores=True,
        )
        tokens = result.sequences_ids[0]
        text = self._tokenizer.decode(tokens).strip()
        sure = len(tokens) < most and result.scores[0] > _LEAST_LOG_PROBABILITY and not _LOOP.search(text)
        # It describes sounds in brackets, which are nobody's words.
        return Heard(re.sub(r"\[.*?\]|\(.*?\)|♪", "", text).strip(), language), sure

    def _detect(self, encoded: Any) -> str:
        """A word or two is often taken for another language, so those that have a voice get the doubt."""
        ranked = [(token[2:-2], chance) for token, chance in self._model.detect_language(encoded)[0]]
        likely = (code for code, chance in ranked if chance > _SURE_OF_LANGUAGE or code in self._likely)
        return str(next(likely, ranked[0][0]))


def _pieces(audio: Samples) -> Iterator[Samples]:
    """Cut long audio at the quietest tenth of a second near the end of each window."""
    while len(audio) > FULL_WINDOW:
        loudness = np.square(audio[20 * RATE : FULL_WINDOW]).reshape(-1, RATE // 10).sum(axis=1)
        cut = 20 * RATE + int(loudness.argmin()) * RATE // 10 + RATE // 20
        yield audio[:cut]
        audio = audio[cut:]
    yield audio
