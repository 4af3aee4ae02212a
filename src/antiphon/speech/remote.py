"""Transcription and speech from a server with OpenAI's audio API."""

import aiohttp
import msgspec

from antiphon.backends.base import present
from antiphon.backends.endpoint import Endpoint
from antiphon.speech import audio
from antiphon.speech.base import Heard, Samples, SpeechError

_PCM_RATE = 24_000


class _Transcription(msgspec.Struct):
    text: str


class RemoteTranscriber:
    def __init__(self, endpoint: Endpoint, model: str) -> None:
        self._endpoint = endpoint
        self._model = model

    async def transcribe(self, samples: Samples, language: str | None, hint: str | None) -> Heard:
        form = aiohttp.FormData(present(model=self._model, language=language, prompt=hint))
        form.add_field("file", audio.as_wav(samples), filename="turn.wav", content_type="audio/wav")
        body = await self._endpoint.exchange("audio/transcriptions", form())
        try:
            return Heard(msgspec.json.decode(body, type=_Transcription).text.strip(), language)
        except msgspec.DecodeError as error:
            raise SpeechError(f"The transcription server's answer is unreadable: {error}.") from None


class RemoteSpeaker:
    def __init__(self, endpoint: Endpoint, model: str, voice: str) -> None:
        self._endpoint = endpoint
        self._fields = {"model": model, "voice": voice, "response_format": "pcm"}

    async def speak(self, text: str, speed: float, due: float) -> tuple[Samples, int]:
        body = await self._endpoint.exchange("audio/speech", self._fields | {"input": text, "speed": speed})
        return audio.decode(body[: len(body) // 2 * 2], "pcm16"), _PCM_RATE
