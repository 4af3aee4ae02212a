"""Ask a question aloud, and save the spoken answer: python examples/call.py question.wav answer.wav

The question is 16-bit mono. Start `antiphon serve --config examples/voice.toml` first.
"""

import asyncio
import base64
import sys
import wave

from azure.ai.voicelive.aio import connect
from azure.core.credentials import AzureKeyCredential


async def main(question: wave.Wave_read, answer: wave.Wave_write) -> None:
    rate = question.getframerate()
    speech_then_silence = question.readframes(question.getnframes()) + bytes(2 * rate)
    answer.setparams((1, 2, 24_000, 0, "NONE", ""))
    async with connect(
        endpoint="http://127.0.0.1:8700", credential=AzureKeyCredential("unused"), model="default"
    ) as call:
        tools = [{"type": "foundry_agent", "agent_name": "support"}]
        await call.session.update(session={"input_audio_sampling_rate": rate, "tools": tools})
        await call.input_audio_buffer.append(audio=base64.b64encode(speech_then_silence).decode())
        async for event in call:
            if event.type == "error":
                sys.exit(event.error.message)
            elif event.type.endswith(("transcription.completed", "audio_transcript.done")):
                print(event.transcript)
            elif event.type == "response.audio.delta":
                answer.writeframes(event.delta)
            # After a call to the agent, its answer comes in a second response.
            elif event.type == "response.done" and all(i.type == "message" for i in event.response.output):
                return


with wave.open(sys.argv[1]) as question, wave.open(sys.argv[2], "wb") as answer:
    asyncio.run(main(question, answer))
