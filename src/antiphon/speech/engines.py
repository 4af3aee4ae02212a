"""The configured speech engines, each loaded once, off the event loop."""

import asyncio
import importlib
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import Any, TypeVar

from antiphon.backends.endpoint import Endpoint
from antiphon.config import Backend, Voice, secret
from antiphon.speech.base import Format, Speaker, SpeechError, Transcriber
from antiphon.speech.workers import Workers

T = TypeVar("T")


class Speech:
    """Nothing is imported or fetched until it is needed. Its coroutines raise `ApiError`."""

    def __init__(self, settings: Voice) -> None:
        self.settings = settings
        self.installed = find_spec("faster_whisper") is not None
        self._workers = Workers()
        self._loading: dict[str, asyncio.Task[Any]] = {}
        self._stt = _endpoint(settings.stt_url, settings.stt_api_key_env, "stt")
        self._tts = _endpoint(settings.tts_url, settings.tts_api_key_env, "tts")

    async def warm_up(self, voices: Iterable[str]) -> None:
        await self.ready()
        await self.transcriber()
        for voice in voices:
            await self.speaker(voice)

    async def ready(self) -> None:
        """Afterwards this package's modules can be imported at no cost."""
        if not self.installed:
            raise SpeechError("Audio needs the extra 'voice', which this server does not have installed.")

        def load() -> None:
            importlib.import_module("antiphon.speech.remote")
            importlib.import_module("antiphon.speech.vad").Vad()

        await self._once("the speech libraries", load)

    async def transcriber(self) -> Transcriber:
        def load() -> Transcriber:
            if self._stt:
                from antiphon.speech.remote import RemoteTranscriber

                return RemoteTranscriber(self._stt, self.settings.stt)
            from antiphon.speech.whisper import Whisper

            return Whisper(self.settings.stt, self._workers, list(self.settings.tts))

        await self.ready()
        return await self._once(f"the transcriber {self.settings.stt}", load)

    async def speaker(self, voice: str) -> Speaker:
        def load() -> Speaker:
            if self._tts:
                from antiphon.speech.remote import RemoteSpeaker

                return RemoteSpeaker(self._tts, self.settings.tts_model, voice)
            from antiphon.speech.piper import Piper

            return Piper(voice, self._workers)

        await self.ready()
        return await self._once(f"the voice {voice}", load)

    async def say(self, text: str, voice: str, speed: float, target: Format, due: float) -> bytes:
        samples, rate = await (await self.speaker(voice)).speak(text, speed, due)
        from antiphon.speech.audio import encode

        return await asyncio.to_thread(encode, samples, rate, target)

    async def _once(self, name: str, load: Callable[[], T]) -> T:
        if name not in self._loading:
            self._loading[name] = asyncio.create_task(asyncio.to_thread(load))
        task = self._loading[name]
        try:
            loaded: T = await asyncio.shield(task)
        except Exception as error:  # The runtimes raise types of their own.
            self._loading.pop(name, None)
            raise SpeechError(f"Cannot load {name}: {str(error).rstrip('.')}.") from error
        return loaded

    async def aclose(self) -> None:
        self._workers.close()
        for endpoint in (self._stt, self._tts):
            if endpoint:
                await endpoint.close()


def _endpoint(url: str | None, key_env: str | None, kind: str) -> Endpoint | None:
    key = secret(key_env, f"'voice.{kind}_api_key_env'") if key_env else None
    return Endpoint(Backend(url, idle_timeout=60), key) if url else None
