"""Voice latency, with real detection, transcription and speech, and recordings played in real time."""

import asyncio
import base64
import json
import statistics
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from antiphon.config import Voice
from antiphon.speech import piper, whisper_convert
from bench import servers
from bench.load import head, row
from bench.recordings import Recording, recordings

CHUNK_MS = 20
CHUNK = 32 * CHUNK_MS
CONFIG = '[voice]\n[agents.expert]\nmodel = "expert"\n'
TOOL = {"type": "foundry_agent", "agent_name": "expert"}


class Call:
    """Sends audio, or silence, at the pace of a microphone, and notes when events come."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self.socket = socket
        self.times: dict[str, list[float]] = defaultdict(list)
        self.playing_until = 0.0
        self._queued = bytearray()
        self._clock = time.monotonic()
        """When the first sample that is not yet sent enters the microphone."""

    async def send(self) -> None:
        while True:
            await asyncio.sleep(self._clock + CHUNK_MS / 1000 - time.monotonic())
            chunk, self._clock = self._queued[:CHUNK].ljust(CHUNK, b"\0"), self._clock + CHUNK_MS / 1000
            del self._queued[:CHUNK]
            await self.socket.send_json(
                {"type": "input_audio_buffer.append", "audio": base64.b64encode(chunk).decode()}
            )

    async def receive(self) -> None:
        voiced = set()
        async for message in self.socket:
            event, now = message.json(), time.monotonic()
            if event["type"] == "error":
                raise RuntimeError(event)
            self.times[event["type"]].append(now)
            if event["type"] == "response.audio.delta":
                self.playing_until = max(now, self.playing_until) + len(event["delta"]) * 0.75 / 48_000
                if event["response_id"] not in voiced:
                    voiced.add(event["response_id"])
                    self.times["first audio"].append(now)

    async def say(self, recording: Recording) -> tuple[float, float]:
        """Return, once the speech is over, when it truly began and ended."""
        start = self._clock + len(self._queued) / 32_000
        self._queued += recording.audio
        await asyncio.sleep(start + recording.end - time.monotonic())
        return start + recording.onset, start + recording.end

    async def after(self, kind: str, moment: float, skip: int = 0) -> float:
        async with asyncio.timeout(30):
            while len(later := [at for at in self.times[kind] if at > moment]) <= skip:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        return later[skip]

    async def finish(self, moment: float, *, hear_out: bool = False) -> None:
        await self.after("response.done", moment)
        await asyncio.sleep(max(0.2, self.playing_until - time.monotonic() if hear_out else 0))


@asynccontextmanager
async def calling(server: servers.Server, query: str, **settings: Any) -> AsyncIterator[Call]:
    async with (
        aiohttp.ClientSession() as http,
        http.ws_connect(f"{server.url}/voice-live/realtime?{query}") as socket,
    ):
        session = {
            "input_audio_sampling_rate": 16_000,
            "input_audio_transcription": {"language": "en"},
        } | settings
        await socket.send_json({"type": "session.update", "session": session})
        call = Call(socket)
        async with asyncio.TaskGroup() as group:
            tasks = group.create_task(call.send()), group.create_task(call.receive())
            yield call
            for task in tasks:
                task.cancel()


async def turns(
    server: servers.Server, query: str, clips: list[Recording], *, hear_out: bool = False, **settings: Any
) -> dict[str, list[float]]:
    """Milliseconds, for each turn."""
    figures = defaultdict(list)
    async with calling(server, query, **settings) as call:
        for clip in clips:
            talked_over = call.playing_until > time.monotonic() + clip.onset + 0.5
            onset, end = await call.say(clip)
            stopped = await call.after("input_audio_buffer.speech_stopped", end)
            audio = last = await call.after("first audio", stopped)
            if "tools" in settings:
                last = await call.after("first audio", stopped, skip=1)
            await call.finish(last, hear_out=hear_out)
            for name, moment in (("first", audio), ("last", last)):
                figures[f"{name} from end"].append((moment - end) * 1000)
                figures[f"{name} from stopped"].append((moment - stopped) * 1000)
            if talked_over:
                started = await call.after("input_audio_buffer.speech_started", onset - 0.5)
                late_audio = [at for at in call.times["response.audio.delta"] if started < at < stopped]
                figures["barge-in"].append((max([started, *late_audio]) - onset) * 1000)
    return figures


async def pipecat(model: servers.Server, clips: list[Recording]) -> list[float]:
    task = {
        "backend": model.url,
        "whisper": str(whisper_convert.fetch(Voice().stt)),
        "voice": str(piper.fetch(Voice().tts["en"])),
        "clips": [[base64.b64encode(clip.audio).decode(), clip.end] for clip in clips],
    }
    command = servers.peer("pipecat") / "python", servers.ROOT / "bench/peers/pipecat_call.py"
    process = await asyncio.create_subprocess_exec(*command, stdin=-1, stdout=-1)
    return list(json.loads((await process.communicate(json.dumps(task).encode()))[0]))


def show(name: str, times: list[float], ratio: float | str = "") -> None:
    row(name, statistics.median(times), max(times), len(times), ratio)


async def latency(model: servers.Server, server: servers.Server, clips: list[Recording]) -> None:
    median = statistics.median
    head("Measure", "Median, ms", "Worst, ms", "Turns", "Ratio")
    peer = await pipecat(model, clips)
    chat = await turns(server, "model=small-talk", clips)
    show("Pipecat: end of speech to first audio", peer)
    show(
        "Small talk: end of speech to first audio",
        chat["first from end"],
        median(chat["first from end"]) / median(peer),
    )
    show("Small talk: `speech_stopped` to first audio", chat["first from stopped"])
    show("Barge-in: onset of speech to `speech_started` and the last audio", chat["barge-in"])
    handed = await turns(server, "model=hand-over", clips[::2], tools=[TOOL])
    direct = await turns(server, "agent-name=expert", clips[::2])
    show("Lead-in: end of speech to first audio", handed["first from end"])
    show("Lead-in: `speech_stopped` to first audio", handed["first from stopped"])
    show("Agent session: `speech_stopped` to the answer", direct["first from stopped"])
    late = handed["last from stopped"]
    show(
        "Agent as a tool: `speech_stopped` to the answer",
        late,
        median(late) / median(direct["first from stopped"]),
    )


async def capacity(server: servers.Server, clips: list[Recording]) -> None:
    async def caller(number: int) -> list[float]:
        await asyncio.sleep(number * 2.3 % 7)
        own = (clips[number % len(clips) :] + clips)[:5]
        return (await turns(server, "model=small-talk", own, hear_out=True))["first from end"]

    head("Calls at once", "End of speech to first audio: median, ms", "95th percentile, ms")
    for count in (4, 8, 12, 16):
        times = [each for call in await asyncio.gather(*map(caller, range(count))) for each in call]
        row(count, statistics.median(times), statistics.quantiles(times, n=20)[-1])


async def main(only: str) -> None:
    clips = recordings()
    async with servers.model() as model, servers.antiphon(model, CONFIG) as server:
        if only in "latency":
            await latency(model, server, clips)
            print()
        if only in "capacity":
            await capacity(server, clips)
