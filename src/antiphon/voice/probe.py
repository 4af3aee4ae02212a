"""Trying a front model: does it hand the right questions to an agent, and how fast?"""

import asyncio
import time
from typing import Any

import msgspec
from msgspec import Struct

from antiphon.config import LOCAL, Table
from antiphon.engine import Engine
from antiphon.speech import Speech
from antiphon.voice.dialect import Dialect
from antiphon.voice.line import Line
from antiphon.voice.session import Session
from antiphon.wire.errors import ApiError


class Cases(Table):
    delegate: list[str] = []
    """Questions that only the agent can answer."""
    answer: list[str] = []
    """Small talk."""
    instructions: str | None = None
    description: str | None = None


BUILT_IN = Cases(
    delegate=[
        "How many devices can I connect on the basic plan?",
        "What do I have to do to get a refund?",
        "My export stops at ten thousand rows. Is that a limit?",
        "How do I move my account to another region?",
    ],
    answer=["Hello!", "Thanks, that helps a lot.", "How are you today?", "Goodbye, have a nice evening."],
    description="Answers every question about the product: its plans, limits, billing and procedures.",
)


class Trial(Struct):
    """One turn. Times are seconds from the question to the first text."""

    delegated: bool = False
    wrote_call_as_text: bool = False
    first_reaction: float | None = None
    lead_in: float | None = None
    final_answer: float | None = None


async def try_turn(
    engine: Engine, speech: Speech, model: str, settings: dict[str, Any], question: str
) -> Trial:
    """Put one question to a new text session. Raises `ApiError`."""
    events: asyncio.Queue[tuple[float, dict[str, Any]]] = asyncio.Queue()
    session = Session(
        Line(engine, speech, LOCAL, Dialect(), lambda event: events.put_nowait((time.monotonic(), event)))
    )
    item = {"role": "user", "content": [{"type": "input_text", "text": question}]}
    try:
        await session.open(model, settings | {"modalities": ["text"]})
        began = time.monotonic()
        await session.handle(msgspec.json.encode({"type": "conversation.item.create", "item": item}))
        await session.handle('{"type":"response.create"}')
        script = session.floor.reply.script if session.floor.reply else None
        trial, first_words = Trial(), None
        while True:
            at, event = await events.get()
            if event["type"] == "error":
                raise ApiError(event["error"]["message"])
            if event["type"] == "response.text.delta" and first_words is None:
                first_words = at - began
                trial.first_reaction = trial.first_reaction or first_words
            elif event["type"] == "response.done":
                if event["response"]["status"] == "failed":
                    raise ApiError(event["response"]["status_details"]["error"]["message"])
                if trial.delegated or all(each["type"] == "message" for each in event["response"]["output"]):
                    trial.final_answer, trial.wrote_call_as_text = first_words, bool(script and script.leaked)
                    return trial
                trial.delegated, trial.lead_in, first_words = True, first_words, None
    finally:
        session.close()
