"""Faults that users of other voice systems met, C1 to C14."""

import asyncio
import random

import numpy as np
import pytest

from antiphon.voice.clauses import Clauses, speakable
from antiphon.voice.leaks import Leak, LeakFilter
from antiphon.wire.tools import FunctionTool
from tests.support.backend import call as tool
from tests.support.backend import hang, until
from tests.support.client import LOOKUP
from tests.support.voice import MS_PER_CHARACTER, SpeechServer, silence, voice_live
from tests.voice.test_agents import ASK, SUPPORT, asked

LONG = " ".join(f"word{number:02}" for number in range(15)) + "."
"""About two seconds of speech."""
TRUNCATING = {"type": "server_vad", "auto_truncate": True}


def said_by_assistant(turn):
    return [message["content"] for message in turn.messages if message["role"] == "assistant"]


@pytest.mark.parametrize(("words", "replies"), [("", ["Ten."]), ("Thanks.", ["Welcome.", "Ten."])])
async def test_c1_a_result_during_speech_is_told_once_after_the_turn(call, play, backend, words, replies):
    play([ASK, "Welcome."], expert=[[until(lambda: call.of("input_audio_buffer.speech_started")), "Ten."]])
    await call.update(tools=[SUPPORT])
    await call.write("The limit?")
    await call.response()
    await call.say(words, then=0)
    await call.until("response.foundry_agent_call.completed")
    await call.settle()
    assert call.audio == b""
    await call.play(silence(600))
    assert [await call.reply() for _ in replies] == replies
    await call.settle()
    assert len(call.of("response.done")) == 1 + len(replies)
    assert not any("Ten." in turn.text for turn in asked(backend, "scripted"))


async def test_c2_a_quick_answer_waits_for_the_lead_in(call, play):
    done = until(lambda: call.of("response.foundry_agent_call.completed"))
    play([["Let me see.", ASK, done, "One moment."]], expert=["Ten."])
    await call.update(tools=[SUPPORT])
    await call.write("The limit?")
    assert [await call.reply(), await call.reply()] == ["Let me see. One moment.", "Ten."]
    assert [kind for kind in call.kinds if kind in ("response.created", "response.done")] == [
        "response.created",
        "response.done",
    ] * 2


async def test_c3_barge_in_keeps_the_call_and_its_result(call, play, backend):
    play([[LONG, ASK, hang], "Yes?", "Fine."], expert=[[until(lambda: call.of("response.done")), "Ten."]])
    await call.update(tools=[SUPPORT])
    await call.write("The limit?")
    await call.until("response.foundry_agent_call.in_progress")
    await call.say("Wait.")
    assert (await call.response())["status_details"]["reason"] == "turn_detected"
    assert [await call.reply(), await call.reply()] == ["Yes?", "Ten."]
    await call.write("Thanks.")
    await call.response()
    assert (backend.turns[-1].results, len(asked(backend, "expert"))) == (["Ten."], 1)


async def test_c4_an_interrupted_answer_shows_as_unfinished(call, play, backend):
    play([ASK, "Yes?"], expert=[LONG])
    await call.update(tools=[SUPPORT], turn_detection=TRUNCATING)
    await call.write("The limit?")
    await call.until("response.audio.done")
    await asyncio.sleep(0.3)
    await call.say("Wait.")
    await call.until("conversation.item.truncated")
    assert await call.reply() == "Yes?"
    turn = backend.turns[-1]
    assert (turn.results, "interrupted" in turn.last) == ([LONG], True)
    assert said_by_assistant(turn)[-1].startswith("word00")
    assert "word14" not in said_by_assistant(turn)[-1]


async def test_an_answer_of_which_nothing_was_heard_is_told_again(call, play):
    play([[LONG, ASK], "Yes?"], expert=["Ten."])
    await call.update(tools=[SUPPORT])
    await call.write("The limit?")
    assert [await call.reply(), await call.reply()] == [LONG, "Ten."]
    await call.say("Wait.")
    assert [await call.reply(), await call.reply()] == ["Yes?", "Ten."]


@pytest.mark.parametrize(("more", "prompt"), [("Two.", "One.\nTwo."), ("", "One.")])
async def test_c5_a_stale_reply_never_starts_over_the_user(call, play, backend, more, prompt):
    play([[until(lambda: len(call.of("input_audio_buffer.speech_started")) == 2), "Stale."], "Fresh."])
    await call.say("One.")
    await until(lambda: backend.open)()
    await call.say(more, then=0)
    await call.settle()
    assert call.audio == b""
    await call.play(silence(600))
    assert (await call.reply(), backend.turns[-1].last) == ("Fresh.", prompt)


@pytest.mark.parametrize("offset", [60_000, 300])
async def test_c6_the_context_holds_only_heard_words(call, play, backend, offset):
    play([LONG, "Yes?"])
    await call.write("Count.")
    item = (await call.response())["output"][0]
    await asyncio.sleep(0.4)
    await call.say("Wait.", then=0)
    await call.send("conversation.item.truncate", item_id=item["id"], content_index=0, audio_end_ms=offset)
    await call.play(silence(600))
    await call.response()
    (heard,) = said_by_assistant(backend.turns[-1])
    assert heard == "word00 word01" if offset == 300 else LONG[:-7].startswith(heard)


async def test_c7_truncating_at_zero(call, play, backend):
    play([LONG, "Hi."])
    await call.write("Count.")
    item = (await call.response())["output"][0]
    await call.send("conversation.item.truncate", item_id=item["id"], content_index=0, audio_end_ms=0)
    await call.write("Hello?")
    assert (await call.reply(), said_by_assistant(backend.turns[-1])) == ("Hi.", [])


async def test_c8_parallel_results_give_one_answer(call, play, backend):
    play([[tool("lookup"), tool("lookup")], [until(lambda: call.of("error")), "Both."]])
    await call.update(tools=[LOOKUP])
    await call.write("Two things.")
    for number, item in enumerate((await call.response())["output"]):
        await call.add(type="function_call_output", call_id=item["call_id"], output=str(number))
        await call.send("response.create", event_id=f"ask{number}")
    error = (await call.until("error"))["error"]
    assert (error["code"], error["event_id"]) == ("conversation_already_has_active_response", "ask1")
    assert (await call.reply(), backend.turns[-1].results) == ("Both.", ["0", "1"])


@pytest.mark.parametrize("loudness", [0, 300, 3000])
@pytest.mark.parametrize("detection", [{"type": "server_vad"}, None])
async def test_c9_silence_and_noise_are_no_turn(start, backend, loudness, detection):
    """With the real detector."""
    noise = np.random.default_rng(0).normal(0, loudness, 24_000 * 30).astype("<i2").tobytes()
    async with SpeechServer().serving() as speech, voice_live(await start(speech.config)) as call:
        await call.update(turn_detection=detection)
        await call.play(noise)
        if detection is None:
            await call.send("input_audio_buffer.commit")
            assert (await call.until("conversation.item.input_audio_transcription.completed"))[
                "transcript"
            ] == ""
        await call.settle()
    assert (speech.heard, backend.turns, call.of("input_audio_buffer.speech_started")) == ([], [], [])


def chunkings(text):
    chance = random.Random(0)
    yield [text]
    yield list(text)
    for _ in range(50):
        cuts = sorted(chance.sample(range(len(text)), 3))
        yield [text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


def voiced(chunks):
    clauses = Clauses()
    whole = [clause for chunk in chunks for clause in clauses.feed(chunk)] + [clauses.flush()]
    assert "".join(whole) == "".join(chunks)
    return list(filter(None, map(speakable, whole)))


@pytest.mark.parametrize(
    ("syntax", "called"),
    [
        ('{"input": "a. {b}"}', True),
        ('```json\n{ "name": "ask", "arguments": {"input": "a. {b}"}}\n```', True),
        ('<tool_call>{"ask": {"input": "a. {b}"}}</tool_call> It is ten.', True),
        ('functions.ask({"input": "a. {b}"})', True),
        ('ask(input="a. b")', False),
        ('{"key": "fits two tools"}', False),
        ('{"input": "cut o', False),
    ],
)
def test_c10_call_syntax_is_never_voiced(syntax, called):
    keys = {"ask": "input", "get": "key", "put": "key"}
    tools = [
        FunctionTool(name, None, {"properties": {key: {}}, "required": [key]}) for name, key in keys.items()
    ]
    for chunks in chunkings(f"I will ask {{them}}. {syntax}"):
        leaks = LeakFilter(tools)
        pieces = [piece for chunk in chunks for piece in leaks.feed(chunk)] + list(leaks.flush())
        assert voiced([piece for piece in pieces if isinstance(piece, str)]) == ["I will ask {them}."]
        assert [piece for piece in pieces if isinstance(piece, Leak)] == [
            ("ask", '{"input":"a. {b}"}')
        ] * called


async def test_c10_a_call_written_as_text_is_made(call, play):
    play(['Let me check.\n{"input": "What is the limit?"}'], expert=["Ten."])
    await call.update(tools=[SUPPORT])
    await call.write("The limit?")
    await call.response()
    await call.response()
    assert call.speech.spoken == ["Let me check.", "Ten."]


@pytest.mark.parametrize(
    ("text", "clauses"),
    [
        (
            "**Set** `max_size` to _ten_. See [the docs](http://a.b/c).",
            ["Set max_size to ten.", "See the docs."],
        ),
        ("# Steps\n1. Open it.\n- Shut it! 🎉\n---\n", ["Steps", "1. Open it.", "Shut it!"]),
        (
            "Dr. Lee read 98.6 at 3.15 today. It costs 5. Fine",
            ["Dr. Lee read 98.6 at 3.15 today.", "It costs 5.", "Fine"],
        ),
        ("はい。確認しますので、少々お待ちください！", ["はい。", "確認しますので、少々お待ちください！"]),
        ("让我查一下吧，请稍等。好吗？", ["让我查一下吧，", "请稍等。", "好吗？"]),
        ("확인해 보겠습니다. 잠시만요!", ["확인해 보겠습니다.", "잠시만요!"]),
    ],
)
def test_c11_c12_speech_is_plain_and_the_same_for_every_split(text, clauses):
    assert all(voiced(chunks) == clauses for chunks in chunkings(text))


async def test_c12_a_stream_that_rests_on_a_decimal_point(call, play):
    play([["It is 98.", lambda _: asyncio.sleep(0.1), {"content": "6 now."}]])
    await call.write("How warm?")
    await call.response()
    assert call.speech.spoken == ["It is 98.6 now."]


@pytest.mark.parametrize(
    ("name", "bytes_per_ms"),
    [("pcm16", 48), ("pcm16_16000hz", 32), ("pcm16_8000hz", 16), ("g711_ulaw", 8), ("g711_alaw", 8)],
)
async def test_c13_a_second_is_a_second_in_every_format(call, play, backend, name, bytes_per_ms):
    play([LONG, "Hi."])
    await call.update(output_audio_format=name)
    await call.write("Count.")
    item = (await call.response())["output"][0]
    assert len(call.audio) == len(LONG) * MS_PER_CHARACTER * bytes_per_ms
    await call.send("conversation.item.truncate", item_id=item["id"], content_index=0, audio_end_ms=1000)
    await call.write("Stop.")
    await call.response()
    assert said_by_assistant(backend.turns[-1]) == [LONG[:48]]


async def test_c14_a_filler_does_not_interrupt_but_one_real_word_does(call, play, backend):
    play([[LONG, " ", {"content": " And"}, hang], "Yes?"])
    await call.update(turn_detection={"type": "azure_semantic_vad", "remove_filler_words": True})
    await call.write("Count.")
    await call.until("response.audio.delta")
    await call.say("Hmm.")
    await call.settle()
    assert (call.of("input_audio_buffer.speech_started"), call.of("response.done"), len(backend.turns)) == (
        [],
        [],
        1,
    )
    await call.say("Wait.")
    assert (await call.response())["status"] == "cancelled"
    assert (await call.reply(), "Hmm" in backend.turns[-1].text) == ("Yes?", False)
