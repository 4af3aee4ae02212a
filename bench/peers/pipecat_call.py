"""Plays recordings to a Pipecat pipeline with its default turn strategy.

It reads its task as JSON, and prints the milliseconds from each one's end of speech to the first audio.
"""

import asyncio
import base64
import json
import sys
import time
from pathlib import Path

from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import InputAudioRawFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.piper.tts import PiperTTSService
from pipecat.services.whisper.stt import WhisperSTTService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.workers.runner import WorkerRunner

CHUNK = 640


class Microphone(BaseInputTransport):
    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)


class Loudspeaker(BaseOutputTransport):
    def __init__(self, params):
        super().__init__(params)
        self.times = []

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        self.times.append(time.monotonic())
        return True


async def converse(microphone, loudspeaker, clips):
    clock, figures = time.monotonic(), []

    async def play(audio):
        nonlocal clock
        for start in range(0, len(audio), CHUNK):
            clock += 0.02
            await asyncio.sleep(clock - time.monotonic())
            chunk = audio[start : start + CHUNK].ljust(CHUNK, b"\0")
            await microphone.push_audio_frame(InputAudioRawFrame(chunk, 16_000, 1))

    for audio, end in clips:
        ended = clock + end
        await play(base64.b64decode(audio))
        while not (later := [at for at in loudspeaker.times if at > ended]) and clock < ended + 15:
            await play(bytes(CHUNK))
        figures += [(at - ended) * 1000 for at in later[:1]]
        await play(bytes(2 * 32_000))
    return figures


async def main(task):
    logger.remove()
    params = TransportParams(audio_in_enabled=True, audio_out_enabled=True)
    microphone, loudspeaker, voice = Microphone(params), Loudspeaker(params), Path(task["voice"])
    context = LLMContextAggregatorPair(
        LLMContext(), user_params=LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer())
    )
    stages = [
        microphone,
        WhisperSTTService(settings=WhisperSTTService.Settings(model=task["whisper"]), compute_type="int8"),
        context.user(),
        OpenAILLMService(
            settings=OpenAILLMService.Settings(model="small-talk"),
            base_url=f"{task['backend']}/v1",
            api_key="none",
        ),
        PiperTTSService(settings=PiperTTSService.Settings(voice=voice.stem), download_dir=voice.parent),
        loudspeaker,
        context.assistant(),
    ]
    worker = PipelineWorker(
        Pipeline(stages), params=PipelineParams(audio_in_sample_rate=16_000), enable_rtvi=False
    )
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await asyncio.sleep(3)
    await converse(microphone, loudspeaker, task["clips"][:1])  # A warm-up.
    print(json.dumps(await converse(microphone, loudspeaker, task["clips"])))
    await runner.cancel()
    await running


asyncio.run(main(json.load(sys.stdin)))
