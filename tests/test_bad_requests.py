import json

import aiohttp
import openai
import pytest

from antiphon.config import ConfigError
from antiphon.server import serving
from tests.support.backend import WAIT, call, spawn
from tests.support.client import BETA, LOOKUP, answer, of_type, outputs, user

TEAM = {"multi_agent": {"enabled": True}}


async def post(client, body, path="responses", beta=BETA):
    async with (
        aiohttp.ClientSession() as session,
        session.post(f"{client.url}/v1/{path}", data=body, headers={"OpenAI-Beta": beta}) as response,
    ):
        error = (await response.json())["error"]
    assert error.keys() == {"message", "type", "param", "code"}
    return response.status, error


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b'{"input":"\xff"}', b'{"input":"\\ud800"}', b'{"input":' + b"[" * 99999],
    ids=range(6),
)
async def test_malformed_json(client, body):
    assert (await post(client, body))[0] == 400


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": None}, "input"),
        ({"input": 5}, "input"),
        ({"input": [{"role": "robot", "content": "x"}]}, "input[0].role"),
        ({"input": [{"type": "computer_call"}]}, "input[0].type"),
        ({"input": [user([{"type": "input_file", "file_id": "f"}])]}, "input[0].content[0].type"),
        ({"input": [user([{"type": "input_image", "file_id": "f"}])]}, "input[0].content[0].image_url"),
        ({"input": [{"type": "function_call_output", "call_id": "c", "output": ""}]}, "input[0].call_id"),
        ({"temperature": "hot"}, "temperature"),
        ({"temprature": 1}, "temprature"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"prompt": {"id": "p"}}, "prompt"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"previous_response_id": "resp_nope"}, "previous_response_id"),
        ({"tools": [{"type": "code_interpreter"}]}, "tools[0].type"),
        ({"tools": [LOOKUP, LOOKUP]}, "tools[1].name"),
        ({"tools": [LOOKUP | {"async": True}]}, "tools[0].async"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": {"type": "function", "name": "ghost"}}, "tool_choice"),
        ({"multi_agent": {}}, "multi_agent.enabled"),
        (
            {"multi_agent": {"enabled": True, "max_concurrent_subagents": 0}},
            "multi_agent.max_concurrent_subagents",
        ),
        (TEAM | {"reasoning": {"summary": "auto"}}, "reasoning.summary"),
        (TEAM | {"max_tool_calls": 3}, "max_tool_calls"),
        (TEAM | {"tools": [LOOKUP | {"name": "wait_agent"}]}, "tools[0].name"),
    ],
)
async def test_the_field_at_fault_is_named(client, backend, fields, param):
    status, error = await post(client, json.dumps({"model": "m", "input": "Hi", "stream": True} | fields))
    assert (status, error["param"]) == (400, param)
    assert backend.turns == []


async def test_only_an_enabled_team_needs_the_beta_header(client, backend):
    status, error = await post(client, json.dumps({"model": "m", "input": "Hi"} | TEAM), beta="other=v1")
    assert status == 400
    assert BETA in error["message"]
    backend.script = {"root": ["Fine."]}
    assert answer(await client.create(multi_agent={"enabled": False})) == "Fine."


async def test_an_unknown_route_has_the_same_shape(client):
    assert (await post(client, b"{}", path="nope"))[0] == 404


async def test_a_bad_continuation_changes_nothing(client, backend):
    backend.script = {"root": [[spawn("a"), WAIT], "Done."], "a": [[call("lookup"), call("lookup")], "A."]}
    first = await client.team(tools=[LOOKUP])
    one, two = outputs(first)
    for given, message in (
        ([one], f"No tool output found for function call {two['call_id']}"),
        ([one, two, one], "already has an output"),
        ([one, two, one | {"call_id": "ghost"}], "No tool call found"),
    ):
        with pytest.raises(openai.BadRequestError, match=message):
            await client.team(given, tools=[LOOKUP], previous_response_id=first.id)
    with pytest.raises(openai.BadRequestError, match="must stay enabled"):
        await client.create([one, two], tools=[LOOKUP], previous_response_id=first.id)
    assert answer(await client.team([two, one], tools=[LOOKUP], previous_response_id=first.id)) == "Done."


async def test_tampered_or_repeated_sealed_text_is_refused(client, backend):
    backend.script = {"root": [[spawn("a"), WAIT], "Done."], "a": ["A."]}
    response = await client.team()
    log = json.dumps([user("Go."), *(item.to_dict() for item in response.output)])
    mail = of_type(response, "agent_message")[0]
    for sealed in (mail.content[0].encrypted_content, json.loads(response.output[0].arguments)["message"]):
        for changed in (sealed[:-4], sealed + "!", sealed[:20] + "AB"[sealed[20] == "A"] + sealed[21:]):
            with pytest.raises(openai.BadRequestError, match="could not be verified"):
                await client.team(json.loads(log.replace(sealed, changed)))
    with pytest.raises(openai.BadRequestError, match="more than once"):
        await client.team([*json.loads(log), mail])


async def test_what_a_backend_cannot_do_is_refused(start):
    client = await start('profile = "p"\n[profiles.p]\nimages = false\nforced_tool_choice = false')
    with pytest.raises(openai.BadRequestError, match="does not read images"):
        await client.create([user([{"type": "input_image", "image_url": "data:,"}])])
    with pytest.raises(openai.BadRequestError, match="cannot force"):
        await client.create(tools=[LOOKUP], tool_choice="required")


async def test_a_public_address_is_refused(client):
    with pytest.raises(ConfigError, match="--host"):
        await serving(client.engine, "0.0.0.0", 0).__aenter__()
