"""Voice Live sessions: turns, settings, items and mistakes."""

import base64

import pytest

from antiphon.speech import Format, audio
from antiphon.voice import conversation
from tests.support.backend import call as tool
from tests.support.backend import hang, refuse, until
from tests.support.client import LOOKUP
from tests.support.voice import MS_PER_CHARACTER, silence, voice_live

SEMANTIC = {"type": "azure_semantic_vad"}


async def test_a_spoken_turn(call, play, backend):
    play(["Hi there. Nice day!"])
    await call.play(silence(1000))
    await call.say("Hello.")
    response = await call.response()
    assert call.kinds[1:] == [
        *(f"input_audio_buffer.{stage}" for stage in ("speech_started", "speech_stopped", "committed")),
        "conversation.item.input_audio_transcription.completed",
        *("conversation.item.created", "response.created", "response.output_item.added"),
        *("conversation.item.created", "response.content_part.added"),
        *("response.audio_transcript.delta", "response.audio.delta") * 2,
        *("response.audio.done", "response.audio_transcript.done", "response.content_part.done"),
        *("response.output_item.done", "response.done"),
    ]
    assert call.events[1]["audio_start_ms"] == pytest.approx(600, abs=40)
    assert call.events[2]["audio_end_ms"] == pytest.approx(1800, abs=40)
    assert (backend.turns[0].last, call.speech.spoken) == ("Hello.", ["Hi there.", "Nice day!"])
    assert (response["status"], response["usage"]["total_tokens"]) == ("completed", 15)


async def test_work_begins_in_the_silence_and_shows_only_after_it(call, play, backend):
    play([["Guessed. More", hang], ["Sure. ", tool("lookup")]])
    await call.update(tools=[LOOKUP])
    await call.say("One.", then=100)
    await until(lambda: call.speech.spoken)()
    await call.say("Two.", then=100)
    await until(lambda: len(call.speech.spoken) == 2 and not backend.open)()
    await call.settle()
    assert not any(kind.startswith(("response", "conversation")) for kind in call.kinds)
    await call.play(silence(500))
    assert (await call.reply()).strip() == "Sure."
    assert ([turn.last for turn in backend.turns], len(call.speech.heard)) == (["One.", "One. Two."], 2)


@pytest.mark.parametrize(("words", "waits"), [("Book a table.", False), ("Book a table and", True)])
async def test_semantic_detection_waits_after_an_unfinished_sentence(call, backend, words, waits):
    backend.script = lambda _: "Done."
    await call.update(turn_detection=SEMANTIC)
    await call.say(words, then=1200)
    await call.settle()
    assert bool(call.of("input_audio_buffer.speech_stopped")) != waits
    await call.play(silence(400))
    await until(lambda: call.of("response.done"))()


async def test_manual_turns(call, play, backend):
    play(["Hi."])
    await call.update(turn_detection=None, modalities=["text"])
    await call.say("Lost.")
    await call.send("input_audio_buffer.clear")
    await call.say("Hello.")
    await call.send("input_audio_buffer.commit")
    await call.send("response.create")
    assert (await call.reply(), backend.turns[0].last, call.audio) == ("Hi.", "Hello.", b"")
    assert call.of("response.text.done")[0]["text"] == "Hi."


@pytest.mark.parametrize(
    ("settings", "form"),
    [
        ({"input_audio_sampling_rate": 16_000}, Format("pcm16", 16_000)),
        ({"input_audio_format": "g711_ulaw"}, Format("ulaw", 8000)),
        ({"input_audio_format": "g711_alaw"}, Format("alaw", 8000)),
    ],
)
async def test_input_formats(call, play, backend, settings, form):
    play(["Hi."])
    await call.update(**settings)
    await call.play(
        audio.encode(audio.decode(call.speech.tone("Hello.") + silence(700), "pcm16"), 24_000, form)
    )
    await call.response()
    assert backend.turns[0].last == "Hello."


@pytest.mark.parametrize(
    ("encoding", "codes", "levels"),
    [("ulaw", b"\x00\x80\xfe", [-32124, 32124, 8]), ("alaw", b"\x2a\xaa\xd5", [-32256, 32256, 8])],
)
def test_g711_follows_the_standards_tables(encoding, codes, levels):
    assert list(audio.decode(codes, encoding) * 32768) == levels
    every = audio.decode(bytes(range(256)), encoding)
    assert list(audio.decode(audio.encode(every, 8000, Format(encoding, 8000)), encoding)) == list(every)


async def test_language_and_voice_are_chosen_per_session(call, play):
    play(["はい。どうぞ。", "Hi."])
    voice = {"type": "azure-standard", "name": "ja-JP-NanamiNeural"}
    session = await call.update(
        voice=voice, input_audio_transcription={"model": "azure-speech", "language": "ja-JP"}
    )
    assert session["input_audio_transcription"]["model"] == "openai/whisper-base"
    await call.say("もしもし。")
    await call.response()
    assert (call.speech.heard[0]["language"], call.speech.voices) == ("ja", ["aoi", "aoi"])
    await call.update(voice="ko-KR-SunHiNeural", input_audio_noise_reduction={"type": "near_field"})
    await call.settle()
    assert [event["warning"]["param"] for event in call.of("warning")] == [
        "session.input_audio_noise_reduction",
        "session.voice",
    ]


async def test_a_function_call(call, play, backend):
    play([["Checking.", tool("lookup", key="k")], "It is 7."])
    await call.update(tools=[LOOKUP])
    await call.write("Look k up.")
    made = await call.until("response.function_call_arguments.done")
    await call.add(type="function_call_output", call_id=made["call_id"], output="7")
    await call.send("response.create")
    assert [await call.reply(), await call.reply()] == ["Checking.", "It is 7."]
    assert (made["name"], made["arguments"], backend.turns[1].results) == ("lookup", '{"key": "k"}', ["7"])


async def test_a_response_has_options_of_its_own(call, play, backend):
    play(["Aside.", "Hi."])
    message = {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Welcome!"}]}
    await call.send("response.create", response={"pre_generated_assistant_message": message})
    assert (await call.reply(), len(call.audio)) == ("Welcome!", 48 * MS_PER_CHARACTER * 8)
    await call.write("Hm?", conversation="none", instructions="Classify.", metadata={"a": "b"})
    assert (await call.response())["metadata"] == {"a": "b"}
    await call.send("response.create")
    await call.response()
    aside, plain = backend.turns
    assert [text in plain.text for text in ("Welcome!", "Aside.", "Classify.")] == [True, False, False]
    assert aside.messages[0]["content"] == "Classify."


async def test_items_are_placed_extended_fetched_and_deleted(call, play, backend):
    play(["Hi."])
    for name in "ab":
        await call.add(id=name, role="user", content=[{"type": "input_text", "text": name}])
    recording = {"type": "input_audio", "audio": base64.b64encode(call.speech.tone("c")).decode()}
    await call.send(
        "conversation.item.create",
        item={"type": "message", "role": "user", "content": [recording]},
        previous_item_id="root",
    )
    await call.send("input_text.delta", id="b", delta="!")
    await call.send("conversation.item.delete", item_id="a")
    await call.send("conversation.item.retrieve", item_id="b")
    assert (await call.until("conversation.item.retrieved"))["item"]["content"][0]["text"] == "b!"
    await call.send("response.create")
    await call.response()
    assert backend.turns[0].last == "c\nb!"


async def test_a_failed_or_cancelled_response_leaves_the_session_working(call, play, backend):
    play([refuse(400), ["Well, ", hang], "Hi."])
    await call.write("One.")
    assert "boom" in (await call.response())["status_details"]["error"]["message"]
    await call.write("Two.")
    await until(lambda: backend.open)()
    await call.send("response.cancel")
    assert (await call.response())["status_details"]["reason"] == "client_cancelled"
    await until(lambda: not backend.open)()
    await call.write("Three.")
    assert await call.reply() == "Hi."


@pytest.mark.parametrize(
    ("kind", "fields", "code"),
    [
        ("input_audio_buffer.append", {"audio": "not base64!"}, "invalid_value"),
        ("input_audio_buffer.append", {"audio": "AAAA"}, "invalid_value"),
        ("input_audio_buffer.append", {}, "missing_required_parameter"),
        ("input_audio_buffer.commit", {}, "input_audio_buffer_commit_empty"),
        ("response.cancel", {}, "response_cancel_not_active"),
        ("response.create", {"response": {"invoke_input": {}}}, "unsupported_parameter"),
        ("conversation.item.delete", {"item_id": "x"}, "item_delete_invalid_item_id"),
        (
            "conversation.item.create",
            {"item": {"type": "function_call_output", "call_id": "x", "output": ""}},
            "invalid_tool_call_id",
        ),
        ("session.avatar.connect", {}, "invalid_event"),
        ("session.update", {"session": {"type": "realtime"}}, "invalid_session_update_message"),
        *(
            (
                "session.update",
                {"session": {"tools": [{"type": "foundry_agent", "agent_name": "support"} | more]}},
                "agent_not_found",
            )
            for more in ({"agent_name": "nobody"}, {"agent_version": "9"}, {"project_name": "other"})
        ),
    ],
)
async def test_a_mistake_gets_an_error_with_its_event_id(call, play, kind, fields, code):
    play(["Hi."])
    await call.send(kind, event_id="mine", **fields)
    error = (await call.until("error"))["error"]
    assert (error["code"], error["event_id"]) == (code, "mine")
    await call.write("Hello.")
    assert await call.reply() == "Hi."


async def test_buffers_and_history_are_bounded(call, play, backend, monkeypatch):
    play(["Hi."])
    monkeypatch.setattr(conversation, "MOST_ITEMS", 3)
    await call.update(turn_detection=None, input_audio_format="g711_ulaw")
    for _ in range(2):
        await call.play(bytes(8000 * 200))
    assert (await call.until("error"))["error"]["code"] == "input_audio_buffer_full"
    for text in "123":
        await call.add(role="user", content=[{"type": "input_text", "text": text}])
    await call.write("4")
    await call.response()
    assert backend.turns[0].last == "2\n3\n4"


async def test_text_needs_no_speech_models(start, play):
    play(["Hi."])
    async with voice_live(await start()) as call:
        await call.update(modalities=["text"])
        await call.write("Hello.")
        assert await call.reply() == "Hi."
