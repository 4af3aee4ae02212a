"""Background responses."""

import asyncio
from collections import Counter

import openai
import pytest

from tests.support import toolserver
from tests.support.backend import WAIT_ALL, call, hang, spawn, until
from tests.support.client import LOOKUP, answer, check_stream, of_type, outputs, team
from tests.support.command import served
from tests.support.postgres import on_both_databases


async def follow(client, response_id, after=openai.omit):
    return [
        event
        async for event in await client.responses.retrieve(response_id, stream=True, starting_after=after)
    ]


@on_both_databases
async def test_it_runs_without_its_client_and_streams_from_any_point(client, backend):
    go = asyncio.Event()
    backend.script = {"root": [[spawn("a"), WAIT_ALL], "All done."], "a": [[until(go.is_set), "A."]]}
    queued = await client.create(background=True, **team())
    assert queued.status == "queued"
    await until(lambda: backend.of("a"))()
    with pytest.raises(openai.BadRequestError, match="not finished"):
        await client.create(previous_response_id=queued.id)
    assert (await client.responses.retrieve(queued.id)).status == "in_progress"
    go.set()
    events = await follow(client, queued.id)
    assert answer(check_stream(events)) == answer(await client.responses.retrieve(queued.id)) == "All done."
    for after in range(len(events) + 1):
        assert await follow(client, queued.id, after) == events[after + 1 :]


@on_both_databases
async def test_it_pauses_for_a_function_and_is_continued(client, backend):
    backend.script = {"root": [call("lookup"), "Done."]}
    paused = await client.stream(tools=[LOOKUP], background=True)
    response = await client.stream(
        outputs(paused), tools=[LOOKUP], background=True, previous_response_id=paused.id
    )
    assert answer(response) == "Done."


@on_both_databases
async def test_cancel_stops_the_backend_and_can_be_repeated(client, backend):
    backend.script = lambda _: ["Half", hang]
    queued = await client.create(background=True)
    await until(lambda: backend.open)()
    for _ in range(2):
        assert (await client.responses.cancel(queued.id)).status == "cancelled"
    await until(lambda: not backend.open)()
    assert check_stream(await follow(client, queued.id)).status == "cancelled"


@on_both_databases
async def test_a_foreground_response_can_be_cancelled_but_not_streamed_again(client, backend):
    backend.script = hang
    stream = await client.responses.create(input="Go.", stream=True)
    created = await anext(stream)
    assert (await client.responses.cancel(created.response.id)).status == "cancelled"
    assert check_stream([created] + [event async for event in stream]).status == "cancelled"
    with pytest.raises(openai.BadRequestError, match="background"):
        await follow(client, created.response.id)


@on_both_databases
async def test_deleting_it_stops_it(client, backend):
    backend.script = hang
    queued = await client.create(background=True)
    await until(lambda: backend.open)()
    await client.responses.delete(queued.id)
    await until(lambda: not backend.open)()
    with pytest.raises(openai.NotFoundError):
        await follow(client, queued.id)


@on_both_databases
async def test_it_fails_clearly_if_what_it_continues_is_gone_after_a_restart(start, backend):
    backend.script = {"root": ["One.", hang]}
    client = await start()
    first = await client.create()
    queued = await client.create(background=True, previous_response_id=first.id)
    await until(lambda: backend.open)()
    await client.responses.delete(first.id)
    assert first.id in check_stream(await follow(await start(), queued.id)).error.message


@pytest.mark.parametrize("signal", ["kill", "terminate"])
async def test_it_carries_on_after_the_server_dies(backend, tmp_path, signal):
    backend.script = {
        "root": [[spawn("done"), spawn("cut"), spawn("thinking"), spawn("calling"), WAIT_ALL], "All in."],
        "done": ["Finished early."],
        "cut": [["Half", hang], "A whole answer."],
        "thinking": [[{"reasoning": "Hmm"}, hang], "Thought."],
        "calling": [call("kit__sleep", seconds=60), "Unsure."],
    }
    tools = [{"type": "mcp", "server_label": "kit", "require_approval": "never"}]
    async with toolserver.Tools().serving() as kit:
        (tmp_path / "config").write_text(f'[mcp.kit]\nurl = "{kit.url}"')
        options = "--backend", backend.url, "--config", tmp_path / "config"
        async with served(*options) as client:
            stream = await client.responses.create(
                input="Go.", tools=tools, background=True, stream=True, **team(4)
            )
            seen, awaited = [], {"Half", "Hmm", '"author": "/root/done"', "mcp_call_arguments.done"}
            while awaited:
                seen.append(await anext(stream))
                awaited = {each for each in awaited if each not in seen[-1].to_json()}
            await until(lambda: kit.calls)()
            getattr(client.process, signal)()
            await client.process.wait()
        async with served(*options) as client:
            rest = await follow(client, seen[0].response.id, seen[-1].sequence_number)
    response = check_stream(seen + rest)
    assert answer(response) == "All in."
    calls = Counter(turn.agent.rpartition("/")[2] for turn in backend.turns)
    assert calls == {"root": 2, "done": 1, "cut": 2, "thinking": 2, "calling": 2}
    assert "Half" not in backend.of("cut")[1].text
    assert (kit.calls, "outcome unknown" in backend.of("calling")[1].results[0]) == (["sleep"], True)
    assert [item.status for item in of_type(response, "message", "/root/cut")] == ["incomplete", "completed"]
    assert response.usage.by_agent["/root/done"]["input_tokens"] == 10
