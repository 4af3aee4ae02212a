import pytest

from antiphon.speech import vad
from tests.support.voice import SpeechServer, ToneVad, voice_live

AGENTS = """
[agents.support]
model = "expert"
description = "Knows the product."
multi_agent = true
project = "shop"
[agents.billing]
model = "clerk"
"""


@pytest.fixture
async def speech(monkeypatch):
    monkeypatch.setattr(vad, "Vad", ToneVad)
    async with SpeechServer().serving() as speech:
        yield speech


@pytest.fixture
async def client(start, speech):
    return await start(AGENTS + speech.config)


@pytest.fixture
async def call(client, speech):
    async with voice_live(client, speech) as call:
        await call.until("session.created")
        yield call


@pytest.fixture
def play(backend):
    """Script the replies of each model, or of a subagent by its name."""

    def play(scripted=(), **others):
        replies = {name: iter(moves) for name, moves in {"scripted": scripted, **others}.items()}
        backend.script = lambda turn: next(replies[turn.agent[6:] or turn.body["model"]])

    return play
