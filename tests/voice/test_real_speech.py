"""Recorded speech through the real detector, transcriber and voice."""

import wave
from pathlib import Path

import pytest

from antiphon.speech import RATE, Format, audio
from tests.support.backend import WAIT_ALL, spawn
from tests.support.backend import call as tool
from tests.support.voice import voice_live
from tests.voice.conftest import AGENTS
from tests.voice.test_agents import SUPPORT, asked

CARDS = Path("/usr/share/pocketsphinx/test/data/cards")

pytestmark = [
    pytest.mark.model,
    pytest.mark.timeout(300),
    pytest.mark.skipif(not CARDS.is_dir(), reason="needs Debian's pocketsphinx-testdata"),
]


def recording(name):
    with wave.open(str(CARDS / name)) as file:
        return file.readframes(file.getnframes()) + bytes(2 * RATE)


async def test_a_caller_hears_a_lead_in_and_then_a_teams_answer(start, backend, play):
    play(
        ["Good morning.", ["Let me check.", tool("support", input="What are they worth?")]],
        expert=[[spawn("a"), WAIT_ALL], "Those cards are worth a lot."],
        a=["Nineteen."],
    )
    async with voice_live(await start(f"{AGENTS}[voice]")) as call:
        await call.update(tools=[SUPPORT], input_audio_sampling_rate=RATE)
        await call.play(recording("003.wav"))
        assert (await call.reply(), asked(backend, "expert")) == ("Good morning.", [])
        await call.play(recording("005.wav"))
        await call.response()
        await call.response()
        assert "spades" in asked(backend, "scripted")[1].last.lower()
        # What was spoken is checked by having it transcribed.
        await call.update(turn_detection=None)
        await call.play(audio.encode(audio.decode(call.audio, "pcm16"), 24_000, Format("pcm16", RATE)))
        await call.send("input_audio_buffer.commit")
        heard = (await call.until("conversation.item.input_audio_transcription.completed"))[
            "transcript"
        ].lower()
    assert ("let me check" in heard, "worth a lot" in heard) == (True, True), heard
