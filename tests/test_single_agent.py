import asyncio
import json

import aiohttp
import openai
import pytest

from antiphon.server import sse
from tests.support.backend import call, finish, hang, until
from tests.support.client import LOOKUP, answer, of_type, outputs, user

SCHEMA = {"type": "json_schema", "name": "n", "schema": {"type": "object"}, "strict": True}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}


async def test_settings_reach_the_backend_and_are_echoed(client, backend):
    backend.script = {"root": ["Hello there."]}
    response = await client.create(
        "Hi",
        instructions="Be kind.",
        temperature=0.5,
        top_p=0.9,
        max_output_tokens=99,
        metadata={"a": "b"},
        reasoning={"effort": "low"},
    )
    body = backend.turns[0].body
    assert body["messages"] == [{"role": "system", "content": "Be kind."}, user("Hi")]
    assert (body["temperature"], body["top_p"], body["max_tokens"], body["reasoning_effort"]) == (
        0.5,
        0.9,
        99,
        "low",
    )
    assert (answer(response), response.status, response.metadata) == ("Hello there.", "completed", {"a": "b"})
    assert response.output[0].agent is None


async def test_the_stable_sdk_streams_with_its_helper(client, backend):
    backend.script = {"root": [[{"reasoning": "hm"}, "One two.", call("lookup", key="k")]]}
    async with client.sdk.responses.stream(model="scripted", input="Hi", tools=[LOOKUP]) as stream:
        response = await stream.get_final_response()
    assert response.output_text == "One two."
    assert [item.type for item in response.output] == ["reasoning", "message", "function_call"]


async def test_text_streams_before_the_model_has_finished(client, backend):
    seen = []
    backend.script = {"root": [["First", until(lambda: seen), " second"]]}
    async for event in await client.responses.create(model="scripted", input="Hi", stream=True):
        if event.type == "response.output_text.delta":
            seen.append(event.delta)
    assert seen == ["First", " second"]


async def test_images_reach_the_backend_from_messages_and_tool_outputs(client, backend):
    backend.script = {"root": [call("lookup"), "A cat."]}
    first = await client.create([user([{"type": "input_text", "text": "What?"}, IMAGE])], tools=[LOOKUP])
    output = outputs(first)[0] | {"output": [IMAGE]}
    await client.create([output], tools=[LOOKUP], previous_response_id=first.id)
    sent = {"type": "image_url", "image_url": {"url": IMAGE["image_url"], "detail": "low"}}
    assert backend.turns[0].last == [{"type": "text", "text": "What?"}, sent]
    assert backend.turns[1].last[-1] == sent


async def test_a_conversation_continues_without_inheriting_instructions(client, backend):
    backend.script = {"root": ["One.", "Two.", "Three."]}
    response = await client.create("a", instructions="Old.")
    for text in "bc":
        response = await client.create(text, previous_response_id=response.id)
    assert [message["content"] for message in backend.turns[2].messages] == ["a", "One.", "b", "Two.", "c"]


async def test_item_references_stand_for_stored_items(client, backend):
    backend.script = {"root": ["One.", "Two."]}
    first = await client.create("a")
    await client.create([user("a"), {"type": "item_reference", "id": first.output[0].id}, user("b")])
    assert backend.turns[1].messages[1]["content"] == "One."


async def test_stored_responses_are_retrieved_and_deleted(client, backend):
    backend.script = lambda turn: "Kept."
    response = await client.stream()
    assert (await client.responses.retrieve(response.id)).to_dict() == response.to_dict()
    later = await client.create(previous_response_id=response.id)
    await client.responses.delete(response.id)
    for gone in (response, await client.create(store=False)):
        with pytest.raises(openai.NotFoundError):
            await client.responses.retrieve(gone.id)
    with pytest.raises(openai.BadRequestError, match="no longer stored"):
        await client.create(previous_response_id=later.id)


@pytest.mark.parametrize(
    ("choice", "sent", "offered"),
    [
        ("required", "required", ["lookup", "other"]),
        (
            {"type": "function", "name": "other"},
            {"type": "function", "function": {"name": "other"}},
            ["lookup", "other"],
        ),
        (
            {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "other"}]},
            None,
            ["other"],
        ),
        ("none", None, []),
    ],
)
async def test_tool_choice(client, backend, choice, sent, offered):
    backend.script = {"root": ["Fine."]}
    await client.create(tools=[LOOKUP, LOOKUP | {"name": "other"}], tool_choice=choice)
    body = backend.turns[0].body
    assert body.get("tool_choice") == sent
    assert [tool["function"]["name"] for tool in body.get("tools", [])] == offered


async def test_one_call_at_a_time_is_enforced(client, backend):
    backend.script = {"root": [[call("lookup", key="a"), call("lookup", key="b")]]}
    response = await client.create(tools=[LOOKUP], parallel_tool_calls=False)
    assert [json.loads(item.arguments) for item in response.output] == [{"key": "a"}]


async def test_a_schema_goes_to_the_backend(client, backend):
    backend.script = {"root": ['{"a":1}']}
    assert answer(await client.stream(text={"format": SCHEMA})) == '{"a":1}'
    assert backend.turns[0].body["response_format"]["json_schema"]["schema"] == {"type": "object"}


async def test_with_tools_a_last_call_writes_the_formatted_answer(client, backend):
    backend.script = {"root": ["It is one.", '{"a":1}']}
    response = await client.stream(text={"format": SCHEMA}, tools=[LOOKUP])
    draft, formatted = backend.turns
    assert "response_format" not in draft.body
    assert "tools" not in formatted.body
    assert "It is one." in formatted.text
    assert [item.content[0].text for item in response.output] == ['{"a":1}']


async def test_reasoning_can_be_shown_as_a_summary(client, backend):
    backend.script = {"root": [[{"reasoning": "Think."}, "Done."]]}
    response = await client.stream(reasoning={"summary": "auto"})
    assert of_type(response, "reasoning")[0].summary[0].text == "Think."


async def test_a_cut_answer_is_incomplete_and_stays_in_context(client, backend):
    backend.script = {"root": [["Half", finish("length")], "Rest."]}
    response = await client.stream()
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    await client.create("More.", previous_response_id=response.id)
    assert backend.turns[1].messages[1]["content"] == "Half"


async def test_an_unknown_tool_goes_back_to_the_model_a_bounded_number_of_times(client, backend):
    backend.script = {"root": [call("nope"), "Sorry.", *[call("nope")] * 3]}
    assert answer(await client.create(tools=[LOOKUP])) == "Sorry."
    assert "no such tool" in backend.turns[1].last
    with pytest.raises(openai.InternalServerError, match="unusable calls"):
        await client.create(tools=[LOOKUP])


async def test_a_quiet_stream_sends_keep_alives(client, backend, monkeypatch):
    monkeypatch.setattr(sse, "KEEP_ALIVE_SECONDS", 0.01)
    backend.script = hang
    async with client.responses.with_streaming_response.create(model="m", input="Hi", stream=True) as raw:
        async with asyncio.timeout(5):
            assert (
                await anext(line async for line in raw.iter_lines() if line.startswith(":")) == ": keep-alive"
            )


async def test_names_resolve_to_aliases_then_the_stand_in_then_the_backend(start, backend):
    backend.script = lambda turn: turn.body["model"]
    alias = '[models.fast]\nname = "real-fast"'
    client = await start(alias)
    assert [model.id async for model in client.sdk.models.list()] == ["fast", "scripted"]
    for asked, ran in (("fast", "real-fast"), ("anything", "anything"), (openai.omit, "anything")):
        if asked is openai.omit:
            with pytest.raises(openai.BadRequestError, match="fast, scripted"):
                await client.create(model=asked)
        else:
            response = await client.create(model=asked)
            assert answer(response) == response.model == ran
    client = await start(alias, model="chosen")
    assert (await client.create(model="gpt-6")).model == "chosen"
    assert (await client.create(model="fast")).model == "real-fast"


async def test_a_proxy_that_speaks_http_1_0_gets_an_unchunked_stream(client, backend):
    backend.script = {"root": ["Hello there."]}
    body = {"model": "scripted", "input": "Hi", "stream": True}
    async with (
        aiohttp.ClientSession(version=aiohttp.HttpVersion10) as session,
        session.post(f"{client.url}/v1/responses", json=body) as reply,
    ):
        frames = (await reply.text()).removesuffix("\n\n").split("\n\n")
    assert all(frame.startswith("event: response.") for frame in frames)
    assert frames[-1].startswith("event: response.completed")
