"""Word error rate of live turns, beside plain decoding of each whole recording with the full window."""

import asyncio
import base64
import re
from collections.abc import Iterator

import aiohttp
import jiwer
import numpy as np
from faster_whisper import WhisperModel

from antiphon.config import Voice
from antiphon.speech import audio, whisper_convert
from bench import servers
from bench.load import head, row
from bench.recordings import recordings

SPELLED = dict(enumerate("zero one two three four five six seven eight nine ten".split()))  # noqa: SIM905


def normal(text: str) -> str:
    text = re.sub(r"\b(10|\d)\b", lambda match: SPELLED[int(match[0])], text.lower().replace("mr.", "mister"))
    return " ".join(re.findall(r"[\w']+", text))


def conditions() -> Iterator[tuple[str, list[bytes]]]:
    """The recordings as they are, and made harder."""
    clean = [np.frombuffer(clip.audio, "<i2").astype(float) for clip in recordings()]
    noise = np.random.default_rng(0).normal
    for name, change in {
        "as recorded": lambda each: each,
        "quiet (-20 dB)": lambda each: each / 10,
        "noise at 20 dB": lambda each: each + noise(0, each.std() / 10, len(each)),
        "noise at 10 dB": lambda each: each + noise(0, each.std() / 3.16, len(each)),
    }.items():
        yield name, [change(each).clip(-32768, 32767).astype("<i2").tobytes() for each in clean]


async def live(server: servers.Server, clip: bytes) -> tuple[str, bool]:
    """What the server heard, and whether it answered. The audio goes in pieces of 20 ms."""
    session = {
        "input_audio_sampling_rate": 16_000,
        "modalities": ["text"],
        "input_audio_transcription": {"language": "en"},
    }
    stream, heard = bytes(16_000) + clip + bytes(32_000), []
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(f"{server.url}/voice-live/realtime?model=scripted") as socket,
    ):
        await socket.send_json({"type": "session.update", "session": session})
        for start in range(0, len(stream), 640):
            await socket.send_json(
                {
                    "type": "input_audio_buffer.append",
                    "audio": base64.b64encode(stream[start : start + 640]).decode(),
                }
            )
        answered = False
        try:
            while True:
                event = await asyncio.wait_for(socket.receive_json(), 0.7 if answered else 5)
                heard += [event["transcript"]] if event["type"].endswith("transcription.completed") else []
                answered = answered or event["type"] == "response.done"
        except TimeoutError:
            return " ".join(heard), answered


async def main(only: str) -> None:
    plain = WhisperModel(str(whisper_convert.fetch(Voice().stt)), compute_type="int8")
    truth = [normal(clip.words) for clip in recordings()]
    head("Recordings", "Full window, WER %", "Live, WER %", "Turns answered")
    async with servers.model() as model, servers.antiphon(model, "[voice]") as server:
        for name, clips in conditions():
            options = {"language": "en", "beam_size": 1, "without_timestamps": True, "temperature": 0}
            whole = [
                "".join(each.text for each in plain.transcribe(audio.decode(clip, "pcm16"), **options)[0])
                for clip in clips
            ]
            heard, answered = zip(*[await live(server, clip) for clip in clips], strict=True)
            rates = [100 * jiwer.wer(truth, list(map(normal, texts))) for texts in (whole, heard)]
            row(name, *rates, f"{sum(answered)} of {len(clips)}")
