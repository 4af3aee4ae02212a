"""Two servers, each a process of its own, on one Postgres."""

import asyncio
import signal
import time
from contextlib import AsyncExitStack

import openai
import pytest

from tests.support.backend import WAIT_ALL, call, hang, spawn, until
from tests.support.client import LOOKUP, answer, check_stream, of_type, outputs, team, user
from tests.support.command import antiphon, served
from tests.support.plain_http import readiness, until_readiness
from tests.support.postgres import on_postgres

pytestmark = [on_postgres, pytest.mark.timeout(120)]


@pytest.fixture
async def node(backend, database_url):
    """Start a node. It sends its name as the model's, so the backend can tell who is calling."""
    async with AsyncExitStack() as stack:
        yield lambda name: stack.enter_async_context(
            served("--backend", backend.url, "--db", database_url, "--model", name)
        )


def callers(turns):
    return [turn.body["model"] for turn in turns]


async def read_to(stream, text):
    events = [await anext(stream)]
    while getattr(events[-1], "delta", None) != text:
        events.append(await anext(stream))
    return events


async def resume(client, seen):
    after = seen[-1].sequence_number
    stream = await client.responses.retrieve(seen[0].response.id, stream=True, starting_after=after)
    return seen + [event async for event in stream]


async def half_done_team(client, backend, *, rest=hang, second_try="Whole."):
    """Start a background team, and read until one subagent has finished and another is in mid-sentence."""
    go = asyncio.Event()
    backend.script = {
        "root": [[spawn("quick"), spawn("slow"), WAIT_ALL], "All in."],
        "quick": ["Early."],
        "slow": [[until(go.is_set), "Half", rest], second_try],
    }
    stream = await client.responses.create(input="Go.", background=True, stream=True, **team())
    seen = [await anext(stream)]
    while '"author": "/root/quick"' not in seen[-1].to_json():
        seen.append(await anext(stream))
    go.set()
    async with stream:
        return seen + await read_to(stream, "Half")


def check_taken_over(events, backend):
    """Node b finished what node a began, and repeated only the model call that was cut."""
    response = check_stream(events)
    assert answer(response) == "All in."
    assert [item.content[0].text for item in of_type(response, "message", "/root/slow")] == ["Half", "Whole."]
    assert [callers(backend.of(name)) for name in ("root", "quick", "slow")] == [
        ["a", "b"],
        ["a"],
        ["a", "b"],
    ]


async def test_nodes_start_together_and_continue_each_others_work(node, backend):
    a, b = await asyncio.gather(node("a"), node("b"))
    assert [await readiness(each) for each in (a, b)] == ["ok", "ok"]
    backend.script = {
        "root": [[spawn("finder", "Find the key."), WAIT_ALL], "Done."] * 2,
        "finder": [call("lookup"), "Found."] * 2,
    }
    for store in (True, False):
        paused = await a.team(tools=[LOOKUP], store=store)
        log = [] if store else [user("Go."), *(item.to_dict() for item in paused.output)]
        previous = paused.id if store else openai.omit
        done = await b.team(log + outputs(paused), tools=[LOOKUP], store=store, previous_response_id=previous)
        assert answer(done) == "Done."
        assert "Find the key." in backend.of("finder")[-1].text
    assert callers(backend.of("finder")) == ["a", "b"] * 2


async def test_the_other_node_streams_and_cancels_and_takes_over_on_sigterm(node, backend):
    a, go = await node("a"), asyncio.Event()
    seen = await half_done_team(a, backend)
    script, backend.script = backend.script, lambda _: ["One", until(go.is_set), " two", hang]
    async with await a.responses.create(input="Count.", background=True, stream=True) as stream:
        counted = await read_to(stream, "One")
    b, counting = await node("b"), counted[0].response.id

    stream = await b.responses.retrieve(counting, stream=True, starting_after=counted[-1].sequence_number)
    go.set()
    counted += await read_to(stream, " two")
    assert (await b.responses.cancel(counting)).status == "cancelled"
    assert check_stream(counted + [event async for event in stream]).status == "cancelled"
    await until(lambda: backend.open == 1)()
    assert callers([backend.turns.pop()]) == ["a"]

    backend.script = script
    a.process.terminate()
    check_taken_over(await resume(b, seen), backend)
    assert await a.process.wait() == 0
    assert b'"level":"error"' not in a.log + b.log


async def test_a_killed_nodes_run_is_completed_by_the_other(node, backend, record_property):
    a = await node("a")
    seen = await half_done_team(a, backend)
    b = await node("b")
    a.process.kill()
    killed = time.monotonic()
    check_taken_over(await resume(b, seen), backend)
    record_property("takeover_seconds", round(time.monotonic() - killed, 1))


async def test_a_node_that_wakes_from_a_pause_writes_nothing(node, backend):
    a, paused, woken = await node("a"), asyncio.Event(), asyncio.Event()
    rest, second_try = [until(paused.is_set), " and stale", hang], [until(woken.is_set), "Whole."]
    seen = await half_done_team(a, backend, rest=rest, second_try=second_try)
    b = await node("b")
    a.process.send_signal(signal.SIGSTOP)
    paused.set()
    await until(lambda: len(backend.of("slow")) == 2)()
    a.process.send_signal(signal.SIGCONT)
    await until(lambda: backend.open == 1)()  # Node a has found its write refused, and has hung up.
    assert await readiness(a) == "ok"
    woken.set()
    events = await resume(a, seen)
    check_taken_over(events, backend)
    assert await resume(b, seen[:1]) == events

    b.process.kill()
    backend.script = lambda _: "Back at work."
    assert answer(await a.stream(background=True)) == "Back at work."


async def test_a_restart_of_postgres_loses_nothing(node, backend, postgres):
    (a, b), down = await asyncio.gather(node("a"), node("b")), asyncio.Event()
    backend.script = lambda turn: (
        "Before." if turn.last == "Quick." else ["Half", until(down.is_set), " way."]
    )
    before = await a.create("Quick.")
    streams = [
        await client.responses.create(input="Go.", stream=True, background=background)
        for client, background in ((a, True), (b, True), (a, False))
    ]
    heads = [await read_to(stream, "Half") for stream in streams]
    with postgres.stopped():
        down.set()
        assert await readiness(a) == "the database is down"
    assert await b.responses.retrieve(before.id) == before
    for head, stream in zip(heads, streams, strict=True):
        response = check_stream(head + [event async for event in stream])
        assert answer(response) == answer(await b.responses.retrieve(response.id)) == "Half way."
    assert answer(await b.stream("Quick.", background=True)) == "Before."
    for client in (a, b):
        await until_readiness(client, "ok")


async def test_nodes_must_be_given_the_seal_key(database_url, monkeypatch):
    monkeypatch.delenv("ANTIPHON_SEAL_KEY")
    outcome = await antiphon("serve", "--port", 0, "--backend", "http://127.0.0.1:1/v1", "--db", database_url)
    assert (outcome.status, "ANTIPHON_SEAL_KEY" in outcome.err) == (2, True)
