"""Responses over a WebSocket, and injected tool outputs."""

import asyncio
import random
from collections import Counter

import pytest
from websockets import ConnectionClosed

from antiphon.server import outbox, websocket
from tests.support.backend import WAIT_ALL, call, hang, refuse, spawn, until
from tests.support.client import LOOKUP, TERMINAL, answer, of_type
from tests.support.sockets import TEAM, connected

ASK = call("lookup", key="k")


@pytest.fixture
async def socket(client):
    async with connected(client) as socket:
        yield socket


async def test_an_inject_resumes_its_agent_while_others_work(socket, client, backend):
    backend.script = {
        "root": [[spawn("a"), spawn("b"), WAIT_ALL], "Done.", "Again."],
        "a": [ASK, "A."],
        "b": [[until(lambda: len(backend.of("a")) == 2), "B."]],
    }
    await socket.create(tools=[LOOKUP], **TEAM)
    await socket.inject(*await socket.call())
    response = await socket.response()
    assert answer(response) == "Done."
    assert backend.of("a")[1].results == ["found"]
    assert of_type(response, "function_call_output") == []
    assert answer(await client.team("More.", previous_response_id=response.id)) == "Again."
    assert (await client.responses.input_items.list(response.id)).data[0].output == "found"


async def test_a_late_inject_returns_its_input_and_later_responses_wait_longer(socket, backend):
    backend.script = {"root": [ASK, ASK, "Done."]}
    await socket.create(tools=[LOOKUP], store=False, **TEAM)
    response_id, call_id = await socket.call()
    await socket.response()
    await socket.inject(response_id, call_id)
    failed = await socket.next()
    assert (failed.error.code, failed.sequence_number) == (
        "response_already_completed",
        len(socket.events) - 1,
    )
    returned = [item.to_dict() for item in failed.input]
    await socket.create(returned, tools=[LOOKUP], store=False, previous_response_id=response_id, **TEAM)
    pending = await socket.call()
    await asyncio.sleep(2 * websocket.LINGER_SECONDS)
    await socket.inject(*pending)
    assert answer(await socket.response()) == "Done."
    assert backend.turns[-1].results == ["found", "found"]


async def test_bad_injects_are_acknowledged_in_order_and_change_nothing(socket, client, backend):
    backend.script = {"root": [[ASK, ASK], "Done."]}
    await socket.create(tools=[LOOKUP], **TEAM)
    (response_id, first), (_, second) = await socket.call(), await socket.call()
    async with connected(client) as other:
        await other.inject(response_id, first, output="foreign")
        assert (await other.next()).error.code == "response_not_found"
    await socket.inject(response_id, first, "call_unknown", output="partial")
    await socket.inject(response_id, first, first, output="twice")
    await socket.inject(response_id, first)
    await socket.inject(response_id, first, output="duplicate")
    await socket.inject(response_id, second)
    await socket.response()
    acks = [event for event in socket.events if event.type.startswith("response.inject.")]
    told = [(ack.error.code, ack.input[0].output) if hasattr(ack, "error") else "ok" for ack in acks]
    refused = [("invalid_input", output) for output in ("partial", "twice", "duplicate")]
    assert told == [*refused[:2], "ok", refused[2], "ok"]
    assert backend.turns[-1].results == ["found", "found"]


async def test_a_malformed_inject_closes_the_socket(socket):
    await socket.send("response.inject", response_id="resp_1", input=[{"type": "function_call_output"}])
    event = await socket.next()
    assert (event.status, event.error.param) == (400, "input[0].call_id")
    with pytest.raises(ConnectionClosed):
        await socket.next()


@pytest.mark.parametrize(
    ("kind", "fields", "code"),
    [
        ("response.create", {"stream_id": "a b"}, "invalid_stream_id"),
        (
            "response.create",
            {"input": "Go.", "previous_response_id": "resp_1"},
            "previous_response_not_found",
        ),
        ("response.create", {"input": "Go.", "background": True}, "unsupported_parameter"),
        ("response.create", {"input": 7}, "invalid_type"),
        ("response.cancel", {}, "unsupported_value"),
        ("response.steer", {"previous_response_id": "resp_1", "input": "Stop."}, "steering_not_supported"),
    ],
)
async def test_other_mistakes_leave_it_open(socket, backend, kind, fields, code):
    backend.script = {"root": ["Hi."]}
    await socket.send(kind, **fields)
    assert (await socket.next()).error.code == code
    await socket.create()
    assert answer(await socket.response()) == "Hi."


async def test_a_failure_is_a_nested_error_then_a_failed_response(socket, backend):
    backend.script = refuse(400)
    await socket.create()
    assert (await socket.response()).status == "failed"
    assert socket.events[-2].error.code == "backend_rejected_request"


async def test_lanes_run_side_by_side_and_each_in_order(socket, backend):
    def asked():
        return [turn.last for turn in backend.turns]

    backend.script = lambda turn: [until(lambda: "b1" in asked()), turn.last]
    for text in ("a1", "a2", "b1"):
        await socket.send("response.create", input=text, stream_id=text[0])
    ended = [await socket.until(*TERMINAL) for _ in range(3)]
    assert asked()[2] == "a2"
    assert sorted((event.stream_id, answer(event.response)) for event in ended) == [
        ("a", "a1"),
        ("a", "a2"),
        ("b", "b1"),
    ]
    assert all(event.stream_id for event in socket.events)


async def test_an_unstored_response_can_be_continued_on_its_connection_only(socket, client, backend):
    backend.script = {"root": ["Two.", "Three."]}
    await socket.create("First.", store=False, generate=False)
    prepared = await socket.response()
    assert (prepared.output, backend.turns) == ([], [])
    async with connected(client) as other:
        await other.create(previous_response_id=prepared.id)
        assert (await other.next()).error.code == "previous_response_not_found"
    await socket.create("Second.", previous_response_id=prepared.id)
    await client.create("Third.", previous_response_id=(await socket.response()).id)
    assert [word in backend.turns[-1].text for word in ("First.", "Second.", "Two.")] == [True] * 3


async def test_closing_cancels_the_backends_calls(client, backend):
    backend.script = hang
    async with connected(client) as socket:
        await socket.create()
        created = await socket.next()
        await until(lambda: backend.open)()
    await until(lambda: not (backend.open or client.engine.running))()
    assert (await client.responses.retrieve(created.response.id)).status == "cancelled"


async def test_a_slow_reader_is_cut_off_and_delays_nobody(client, backend, monkeypatch):
    monkeypatch.setattr(outbox, "MOST_BYTES", 2**18)

    async def flood(turn):
        for _ in range(4000):
            await turn.delta(content="x" * 2**14)
            await asyncio.sleep(0)
        await hang(turn)

    backend.script = lambda turn: "Hi." if turn.last == "Hello." else flood
    async with connected(client, max_queue=1) as socket:
        await socket.create()
        stream = await client.responses.create(model="scripted", input="Go.", stream=True)
        await until(lambda: len(backend.turns) == 2)()
        assert answer(await client.stream("Hello.")) == "Hi."
        await until(lambda: not backend.open)()
        with pytest.raises(ConnectionClosed, match="unread"):
            await socket.until(*TERMINAL)
        assert [event async for event in stream][-1].code == "client_too_slow"


@pytest.mark.timeout(300)
async def test_injects_that_race_completion_are_each_used_once(client, backend, monkeypatch):
    backend.script = lambda turn: " ".join(turn.results) or [ASK, ASK]
    acks = Counter()

    async def race(socket, seed):
        chance = random.Random(seed)
        for name in ("LINGER_SECONDS", "LINGER_SECONDS_ONCE_INJECTING"):
            monkeypatch.setattr(websocket, name, chance.uniform(0, 0.02))
        options = {"tools": [LOOKUP], "store": chance.random() < 0.5, **TEAM}
        await socket.create(**options)
        calls = [await socket.call(), await socket.call()]
        for response_id, call_id in chance.sample(calls, 2):
            await asyncio.sleep(chance.choice([0, chance.uniform(0, 0.004), chance.uniform(0, 0.02)]))
            await socket.inject(response_id, call_id, output=call_id)
        kinds = (*TERMINAL, "response.inject.created", "response.inject.failed")
        events = [await socket.until(*kinds) for _ in range(3)]
        assert [event.sequence_number for event in socket.events] == list(range(len(socket.events)))
        (response,) = (event.response for event in events if event.type in TERMINAL)
        returned = [event.input[0].to_dict() for event in events if event.type == "response.inject.failed"]
        acks[len(returned)] += 1
        if returned:
            await socket.create(returned, previous_response_id=response.id, **options)
            response = await socket.response()
        assert answer(response).split() == [call_id for _, call_id in calls]

    async def racer(seeds):
        async with connected(client) as socket:
            for seed in seeds:
                await race(socket, seed)

    await asyncio.gather(*(racer(range(first, 1000, 4)) for first in range(4)))
    assert len(backend.turns) == 2000
    assert min(acks[0], acks[1], acks[2]) > 0, acks
