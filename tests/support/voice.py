"""Scripted speech, and calls through the official SDKs.

Speech here is a tone whose pitch stands for the words, so tests need no model and no recording.
"""

import asyncio
import base64
import io
import json
import wave
from contextlib import asynccontextmanager

import numpy as np
from aiohttp import web
from azure.ai.voicelive.aio import connect
from azure.core.credentials import AzureKeyCredential
from openai._models import validate_type
from openai.types.realtime import RealtimeServerEvent

from antiphon.speech.vad import FRAME
from tests.support.backend import serve

MS_PER_CHARACTER = 20


class ToneVad:
    def __init__(self):
        self._tail = np.zeros(0, np.float32)

    def feed(self, samples):
        audio = np.concatenate([self._tail, samples])
        whole = len(audio) // FRAME * FRAME
        self._tail = audio[whole:]
        return [float(np.abs(frame).mean() > 0.05) for frame in audio[:whole].reshape(-1, FRAME)]


class SpeechServer:
    """OpenAI's two audio routes."""

    def __init__(self):
        self.phrases = []
        self.heard = []
        """The form of each transcription."""
        self.spoken = []
        self.voices = []

    def tone(self, words, ms=300, rate=24_000):
        if words not in self.phrases:
            self.phrases.append(words)
        pitch = 200 * (1 + self.phrases.index(words))
        return (
            (8000 * np.sin(np.arange(rate * ms // 1000) * 2 * np.pi * pitch / rate)).astype("<i2").tobytes()
        )

    async def _transcribe(self, request):
        form = await request.post()
        self.heard.append(form)
        with wave.open(io.BytesIO(form["file"].file.read())) as file:
            audio = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        frames = audio[: len(audio) // 800 * 800].reshape(-1, 800).astype(float)
        pitches = [
            round(np.abs(np.fft.rfft(frame)).argmax() / 10) for frame in frames if np.abs(frame).mean() > 3000
        ]
        return web.json_response(
            {"text": " ".join(self.phrases[pitch - 1] for pitch in dict.fromkeys(pitches))}
        )

    async def _speak(self, request):
        body = await request.json()
        self.spoken.append(body["input"])
        self.voices.append(body["voice"])
        return web.Response(body=b"\x00\x10" * 24 * MS_PER_CHARACTER * len(body["input"]))

    @asynccontextmanager
    async def serving(self):
        routes = [
            web.post("/v1/audio/transcriptions", self._transcribe),
            web.post("/v1/audio/speech", self._speak),
        ]
        async with serve(routes) as url:
            self.config = (
                f'[voice]\nstt_url = "{url}/v1"\ntts_url = "{url}/v1"\ntts = {{ en = "amy", ja = "aoi" }}\n'
            )
            yield self


def silence(ms):
    return bytes(48 * ms)


class Call:
    """Reads in the background, so that a test can wait for events while it speaks."""

    def __init__(self, send, receive, speech):
        self.events = []
        self.speech = speech
        self._send = send
        self._unread = asyncio.Queue()
        self.reader = asyncio.create_task(self._read(receive))

    async def _read(self, receive):
        try:
            while True:
                self.events.append(await receive())
                self._unread.put_nowait(self.events[-1])
        except Exception as error:
            self._unread.put_nowait(error)

    async def send(self, kind, **fields):
        await self._send({"type": kind, **fields})

    async def until(self, kind):
        """The next event of a kind. An error on the way fails the test."""
        while True:
            event = await self._unread.get()
            if isinstance(event, Exception):
                raise event
            if event["type"] == kind:
                return event
            assert event["type"] != "error", event

    async def update(self, **session):
        await self.send("session.update", session=session)
        return (await self.until("session.updated"))["session"]

    async def play(self, audio):
        await self.send("input_audio_buffer.append", audio=base64.b64encode(audio).decode())

    async def say(self, words, then=600):
        await self.play(self.speech.tone(words) + silence(then))

    async def write(self, text, **response):
        await self.add(role="user", content=[{"type": "input_text", "text": text}])
        await self.send("response.create", response=response)

    async def add(self, **item):
        await self.send("conversation.item.create", item={"type": "message"} | item)

    async def response(self):
        return (await self.until("response.done"))["response"]

    async def reply(self):
        """The words of the next response."""
        return words_of(await self.response())

    async def settle(self):
        """Wait until the server has handled all that was sent, and has had a moment to act on it."""
        await self.update()
        await asyncio.sleep(0.15)

    def of(self, kind):
        return [event for event in self.events if event["type"] == kind]

    @property
    def kinds(self):
        """The types of the events, with repeats left out."""
        kinds = [event["type"] for event in self.events]
        return [kind for kind, before in zip(kinds, [None, *kinds], strict=False) if kind != before]

    @property
    def audio(self):
        return b"".join(
            base64.b64decode(event["delta"]) for event in self.events if event["type"].endswith("audio.delta")
        )


def words_of(response):
    parts = [part for item in response["output"] for part in item.get("content", ())]
    return "".join(part.get("transcript") or part.get("text") or "" for part in parts)


@asynccontextmanager
async def _calling(send, receive, speech):
    call = Call(send, receive, speech)
    try:
        yield call
    finally:
        call.reader.cancel()


@asynccontextmanager
async def voice_live(client, speech=None, key="unused", **options):
    options = options or {"model": "scripted"}
    async with connect(endpoint=client.url, credential=AzureKeyCredential(key), **options) as connection:

        async def receive():
            return (await connection.recv()).as_dict()

        async with _calling(connection.send, receive, speech) as call:
            yield call


@asynccontextmanager
async def realtime(sdk, speech=None):
    async with sdk.realtime.connect(model="scripted") as connection:

        async def receive():
            event = json.loads(await connection.recv_bytes())
            validate_type(type_=RealtimeServerEvent, value=event)
            return event

        async with _calling(lambda event: connection.send_raw(json.dumps(event)), receive, speech) as call:
            yield call
