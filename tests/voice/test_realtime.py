"""The OpenAI dialect. Every event is checked against the SDK's types."""

import agents
import pytest
from agents.realtime import RealtimeAgent, RealtimeRunner
from websockets import InvalidStatus

from tests.support import toolserver
from tests.support.backend import call as tool
from tests.support.voice import realtime, silence
from tests.voice.test_agents import ASK, SUPPORT


async def test_a_conversation_with_an_agent_tool(client, speech, play):
    play([["Let me check.", ASK], "Bye."], expert=["Ten."])
    async with realtime(client.sdk, speech) as call:
        output = {"format": {"type": "audio/pcmu"}, "voice": "marin"}
        session = await call.update(type="realtime", tools=[SUPPORT], audio={"output": output})
        await call.say("The limit?")
        assert [await call.reply(), await call.reply()] == ["Let me check.", "Ten."]
        await call.write("Thanks.", output_modalities=["text"])
        assert await call.reply() == "Bye."
    assert session["audio"]["output"] == output | {"speed": 1}
    assert call.kinds[4:8] == [
        "input_audio_buffer.committed",
        "conversation.item.added",
        "conversation.item.input_audio_transcription.completed",
        "conversation.item.done",
    ]
    assert "foundry" not in str(call.events)


async def test_mcp_events_and_an_idle_caller(start, speech, play):
    play([tool("kit__search", q="tea"), "Still there?"])
    async with toolserver.Tools().serving() as kit:
        client = await start(f'[mcp.kit]\nurl = "{kit.url}"\n{speech.config}')
        async with realtime(client.sdk, speech) as call:
            listening = {"input": {"turn_detection": {"type": "server_vad", "idle_timeout_ms": 5000}}}
            await call.update(
                tools=[{"type": "mcp", "server_label": "kit", "require_approval": "never"}], audio=listening
            )
            await call.write("Find tea.")
            await call.until("response.mcp_call.completed")
            await call.play(silence(5100))
            await call.until("input_audio_buffer.timeout_triggered")
            assert await call.reply() == "Still there?"


async def test_a_client_secret_carries_its_session(client, play, backend):
    play(["Hi."])
    preset = {"type": "realtime", "instructions": "Be terse.", "output_modalities": ["text"]}
    secret = await client.sdk.realtime.client_secrets.create(session=preset)
    async with realtime(client.sdk.with_options(api_key=secret.value)) as call:
        await call.write("Hello.")
        assert (await call.reply(), backend.turns[0].messages[0]["content"]) == ("Hi.", "Be terse.")
    with pytest.raises(InvalidStatus, match="401"):
        async with realtime(client.sdk.with_options(api_key=secret.value + "0")):
            pass


async def test_the_agents_sdks_realtime_runner(client, speech, play, backend):
    @agents.function_tool
    def lookup(key: str) -> str:
        return "7"

    play([tool("lookup", key="k"), "It is seven.", "Bye."])
    config = {
        "url": f"{client.url.replace('http', 'ws')}/v1/realtime?model=scripted",
        "api_key": "unused",
        "initial_model_settings": {"model_name": "scripted"},
    }
    turns, heard = iter(["Thanks."]), 0
    async with await RealtimeRunner(RealtimeAgent("front", tools=[lookup])).run(
        model_config=config
    ) as session:
        await session.send_audio(speech.tone("Look k up.") + silence(600))
        async for event in session:
            assert event.type != "error", event
            heard += event.type == "audio"
            if event.type == "audio_end":
                if not (words := next(turns, None)):
                    break
                await session.send_message(words)
    assert (speech.spoken, backend.turns[1].results, heard > 0) == (["It is seven.", "Bye."], ["7"], True)
