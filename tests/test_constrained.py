"""Tool use through output that follows a schema."""

import json

import pytest

from tests.support.client import LOOKUP, answer, of_type, outputs


def reply(**body):
    """One character at a time, so that every escape is cut somewhere."""
    return [{"content": character} for character in json.dumps(body)]


def spawns(*names):
    return reply(calls=[{"spawn_agent": {"task_name": name, "message": "work"}} for name in names])


def callable_tools(turn):
    schema = turn.body["response_format"]["json_schema"]["schema"]
    calls = schema["anyOf"][0]["properties"].get("calls", {"items": {"anyOf": []}})
    return [each["required"][0] for each in calls["items"]["anyOf"]]


@pytest.fixture
async def client(start):
    return await start('profile = "small"\n[profiles.small]\ntool_mode = "constrained"\nflat_teams = true')


async def test_an_answer_streams_as_plain_text(client, backend):
    text = 'A "quote", a \\, a\nline and 😀.'
    backend.script = {"root": [reply(answer=text)]}
    assert answer(await client.stream(tools=[LOOKUP])) == text
    assert "tools" not in backend.turns[0].body


@pytest.mark.parametrize(("required", "shown"), [(["key"], '{"key":"..."}'), (True, "{}")])
async def test_a_lone_agent_is_shown_a_call(client, backend, required, shown):
    backend.script = {"root": [reply(answer="Fine.")]}
    await client.stream(tools=[LOOKUP | {"parameters": LOOKUP["parameters"] | {"required": required}}])
    assert backend.turns[0].messages[0]["content"].endswith(f'{{"calls":[{{"lookup":{shown}}}]}}')


async def test_a_flat_team_spawns_once_and_waits_for_all(client, backend):
    backend.script = {
        "root": [spawns("a", "b"), reply(answer="Both.")],
        "a": [reply(answer="Apples.")],
        "b": [reply(answer="Bananas.")],
    }
    assert answer(await client.team(tools=[LOOKUP])) == "Both."
    first, *later = backend.turns
    assert callable_tools(first) == ["spawn_agent", "lookup"]
    assert [callable_tools(turn) for turn in later] == [["lookup"]] * 3
    assert all(turn.messages[:2] == first.messages for turn in later)


async def test_a_repeated_call_is_ruled_out(client, backend):
    lookup = reply(calls=[{"lookup": {"key": "k"}}])
    backend.script = {"root": [lookup, lookup, reply(answer="Found.")]}
    paused = await client.stream(tools=[LOOKUP])
    response = await client.stream(outputs(paused), tools=[LOOKUP], previous_response_id=paused.id)
    assert (answer(response), of_type(response, "function_call")) == ("Found.", [])
    assert callable_tools(backend.turns[-1]) == []
    assert 'Result of lookup{"key":"k"}: found' in backend.turns[-1].last


async def test_text_from_a_backend_that_ignores_the_schema_is_kept(client, backend):
    backend.script = {"root": ["Plain words."]}
    assert answer(await client.stream(tools=[LOOKUP])) == "Plain words."
