"""Whatever a client or a backend sends, the server answers, logs no error and goes on.

FUZZ_INPUTS is the number of inputs over all tests, and FUZZ_SEED chooses them.
"""

import asyncio
import json
import logging
import os
from contextlib import asynccontextmanager, suppress
from random import Random
from typing import NamedTuple

import aiohttp
import pytest
from aiohttp import web
from msgspec.json import encode

from antiphon.server import websocket
from antiphon.speech import vad
from tests.support import seeds
from tests.support.backend import WAIT_ALL, call, serve, spawn, until
from tests.support.client import BETA, LOOKUP, TERMINAL, user
from tests.support.mutate import Mutator
from tests.support.toolserver import Tools
from tests.support.voice import SpeechServer, ToneVad

INPUTS = int(os.environ.get("FUZZ_INPUTS", 1600))
SEED = os.environ.get("FUZZ_SEED", "0")
SHARE = INPUTS // 8
"""What each of the eight fuzzers sends."""
HANG_SECONDS = 30
EVENTS_PER_CALL = 10

pytestmark = pytest.mark.timeout(60 + SHARE)


@pytest.fixture
def random(request):
    return Random(f"{SEED} {request.node.name}")


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(headers={"OpenAI-Beta": BETA}) as http:
        yield http


@pytest.fixture
def trial(caplog):
    """A context that gives a list for the inputs, and shows them if they hang or are logged as an error."""
    caplog.set_level(logging.ERROR)

    @asynccontextmanager
    async def trial(*inputs):
        sent = list(inputs)
        try:
            async with asyncio.timeout(HANG_SECONDS):
                yield sent
            assert not caplog.records
        except Exception as error:
            error.add_note(f"Sent: {sent}")
            raise

    return trial


def improvise(turn):
    """A model that uses what it is offered once, and then answers."""
    offered = [tool["function"]["name"] for tool in turn.body.get("tools", ())]
    thought = {"reasoning_content": "Hm."}
    if turn.roles[-1] == "tool" or not offered:
        return "Done."
    if "spawn_agent" in offered and turn.last == "Split.":
        note = call("send_message", target="a", message="Hurry.")
        return [thought, spawn("a"), spawn("b", fork_turns="none"), note, call("list_agents"), WAIT_ALL]
    tools = [name for name in offered if not name.endswith(("_agent", "_agents", "_message", "_task"))]
    return [thought, "One moment.", *(call(name, q="tea", query="tea", input="a") for name in tools[:1])]


@pytest.fixture
async def server(start, backend, monkeypatch):
    """Every URL that it knows is that of a mock, in case a mutant asks for tools or speech."""

    def reply(turn):
        backend.turns.clear()
        return improvise(turn)

    backend.script, backend.strict = reply, False
    monkeypatch.setattr(vad, "Vad", ToneVad)
    async with Tools().serving() as kit, SpeechServer().serving() as speech:
        yield await start(
            f'{speech.config}[mcp.kit]\nurl = "{kit.url}"\n'
            '[web_search]\nserver = "kit"\ntool = "search"\nargument = "q"\n'
            '[agents.expert]\nmodel = "scripted"\nmulti_agent = true\n'
        )


async def post(http, server, body, path="responses"):
    """The status, and the response or error that the reply ends in."""
    async with http.post(f"{server.url}/v1/{path}", data=body) as reply:
        data = await reply.read()
    if reply.content_type == "text/event-stream":
        events = [json.loads(line[6:].decode()) for line in data.split(b"\n") if line.startswith(b"data: ")]
        assert [event["sequence_number"] for event in events] == list(range(len(events)))
        assert [event for event in events if event["type"] in TERMINAL] == [events[-1]]
        return reply.status, events[-1]["response"]
    return reply.status, json.loads(data.decode())


async def send_requests(http, server, trial, random, corpus, paths):
    mutator = Mutator(random, corpus)
    for _ in range(SHARE):
        body, path = mutator.message(random.choice(corpus)), random.choice(paths)
        async with trial(path, body):
            status, found = await post(http, server, body, path)
            assert status == 200 or (400 <= status < 500 and found["error"]["message"]), found
    await settle(server, trial)


async def settle(server, trial):
    async with trial():
        await until(lambda: not server.engine.runs)()


def requests():
    return [{"model": "scripted", "store": False} | seed for seed in seeds.REQUESTS]


async def test_requests(http, server, trial, random):
    paths = ["responses"] * 8 + ["responses/compact", "responses/input_tokens"]
    await send_requests(http, server, trial, random, requests(), paths)


async def test_replayed_logs(http, server, trial, random):
    corpus = []
    for request in requests():
        if isinstance(request["input"], str):
            request |= {"input": [user(request["input"])]}
        for _ in range(2):
            status, response = await post(http, server, encode(request | {"store": True}))
            assert (status, response["status"]) == (200, "completed"), response
            given = seeds.answers(response["output"]) or [user("Go on.")]
            request = request | {"input": request["input"] + response["output"] + given}
            corpus += [request] * (8 if "multi_agent" in request else 1)
        references = [{"type": "item_reference", "id": item["id"]} for item in response["output"]]
        corpus.append(request | {"input": given, "previous_response_id": response["id"]})
        corpus.append(request | {"input": references + given})
    await send_requests(http, server, trial, random, corpus, ["responses"] * 9 + ["responses/compact"])


class Wire:
    """A WebSocket that sends bytes as they are, and keeps what it reads."""

    def __init__(self, socket):
        self.socket = socket
        self.events = []

    async def send(self, data):
        try:
            await self.socket.send_str(data.decode())
        except UnicodeDecodeError:
            await self.socket.send_bytes(data)

    async def until(self, condition):
        """The first event that meets the condition. Raises `ConnectionError` if the client is refused."""
        async for message in self.socket:
            self.events.append(json.loads(message.data, parse_int=str))  # Echoes may be too long for `int`.
            if condition(self.events[-1]):
                return self.events[-1]
        assert self.socket.close_code == aiohttp.WSCloseCode.POLICY_VIOLATION
        raise ConnectionError

    def having(self, kind):
        return [event for event in self.events if event["type"] == kind]


@asynccontextmanager
async def wired(http, url):
    async with http.ws_connect(url, max_msg_size=0) as socket:
        yield Wire(socket)


async def begin_team(wire):
    """The id of a response that waits for a function's output, and that output."""
    request = {"model": "scripted", "input": "Hi.", "multi_agent": seeds.TEAM, "tools": [LOOKUP]}
    await wire.send(encode({"type": "response.create", "store": False} | request))
    done = await wire.until(lambda event: event["type"] == "response.function_call_arguments.done")
    item = (await wire.until(lambda event: event.get("item", {}).get("id") == done["item_id"]))["item"]
    return wire.events[0]["response"]["id"], seeds.answers([item])


def socket_events(response_id, owed):
    return [
        {"type": "response.inject", "response_id": response_id, "input": owed},
        {"type": "response.steer", "previous_response_id": response_id, "input": [user("Stop.")]},
        {"type": "response.create", "previous_response_id": response_id, "input": owed, "generate": True},
    ]


async def test_the_responses_socket(http, server, trial, random, monkeypatch):
    for name in ("LINGER_SECONDS", "LINGER_SECONDS_ONCE_INJECTING"):
        monkeypatch.setattr(websocket, name, 0.01)
    creates = [{"type": "response.create", "stream_id": random.choice((None, "a"))} | r for r in requests()]
    mutator = Mutator(random, creates + socket_events("resp_1", []))
    last = {"type": "response.create", "input": "Hi.", "generate": False, "store": False, "user": "last"}
    for _ in range(SHARE):
        async with trial() as sent, wired(http, f"{server.url}/v1/responses") as wire:
            corpus = socket_events(*await begin_team(wire)) if random.random() < 0.4 else creates
            sent.append(mutator.message(random.choice(corpus)))
            with suppress(ConnectionError):
                await wire.send(sent[0])
                await wire.send(encode(last | {"model": "last"}))
                await wire.until(lambda e: e["type"] in TERMINAL and e["response"]["model"] == "last")
                await until(lambda: not server.engine.running)()
    await settle(server, trial)


async def test_bytes_that_are_not_utf8_are_never_echoed(http, client):
    async with wired(http, f"{client.url}/v1/responses") as wire:
        await wire.send(b'{"type": "response.steer", "previous_response_id": "r", "input": "\xff"}')
        assert (await wire.until(bool))["error"]["code"] == "invalid_json"


async def catch_up(wire):
    """Wait until all that was sent has been handled, and every response has ended."""
    await wire.send(b'{"type": "none", "event_id": "last"}')
    await wire.until(lambda event: event["type"] == "error" and event["error"]["event_id"] == "last")
    while len(wire.having("response.created")) > len(wire.having("response.done")):
        await wire.until(lambda event: event["type"] == "response.done")


@pytest.mark.parametrize("route", seeds.DIALECTS)
async def test_a_voice_socket(http, server, trial, random, route):
    def any_event(wire):
        items = [{"id": "first"}, *(event["item"] for event in wire.events if "item" in event)]
        return random.choice(seeds.voice_events(route, random.choice(items[-3:])))

    mutator = Mutator(random, seeds.voice_events(route, {"id": "first"}))
    opening = {"type": "session.update", "session": {"modalities": ["text"]}}
    for _ in range(SHARE // EVENTS_PER_CALL):
        model = random.choice(("scripted", "scripted", "expert"))
        async with trial(model) as sent, wired(http, f"{server.url}{route}?model={model}") as wire:
            await wire.send(encode(opening))
            for _ in range(EVENTS_PER_CALL):
                for data in (encode(any_event(wire)), mutator.message(any_event(wire))):
                    sent.append(data)
                    await wire.send(data)
                await catch_up(wire)
    await settle(server, trial)


def as_stream(events):
    events = events if isinstance(events, list) else [events]
    return b"".join(b"event: e\ndata: %b\n\n" % encode(event) for event in events)


class Reply(NamedTuple):
    data: bytes
    split: int = 0
    status: int = 200
    retry_after: str = ""

    async def send(self, request):
        headers = {"Content-Type": "text/event-stream", "Retry-After": self.retry_after}
        response = web.StreamResponse(status=self.status, headers=headers)
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(self.data[: self.split])
            await asyncio.sleep(0)
            await response.write(self.data[self.split :])
        return response


def any_reply(random, mutator, corpus):
    seed, roll = random.choice(corpus), random.random()
    if roll < 0.1:
        pause = mutator.data(random.choice((b"1.5", b"Wed, 21 Oct 2015 07:28:00 GMT")))
        body = mutator.message(random.choice(seeds.FAILURES))
        return Reply(body, 0, random.choice((400, 429, 500)), repr(pause)[2:-1])
    data = mutator.data(as_stream(seed)) if roll < 0.25 else as_stream(mutator.document(seed))
    return Reply(data, random.randint(0, len(data)))


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
async def test_a_backends_stream(http, start, trial, random, api):
    corpus, waiting = seeds.streams(api), []
    mutator, plain = Mutator(random, corpus), Reply(as_stream(corpus[0]))
    once_fatal = [
        Reply(plain.data.replace(b'_tokens":9', b'_tokens":%d' % 10**400)),
        Reply(b"", status=429, retry_after="Wed, 21 Oct 20015 07:28:00 GMT"),
    ]

    async def reply(request):
        return await (waiting.pop() if waiting else plain).send(request)

    async with serve([web.post("/v1/{path:.+}", reply)]) as url:
        server = await start(f'api = "{api}"\nretries = 0', url=f"{url}/v1")
        for _ in range(SHARE):
            waiting.append(once_fatal.pop() if once_fatal else any_reply(random, mutator, corpus))
            request = {
                "model": "scripted",
                "input": "Hi. " * 600,  # Long enough for the backend's count to correct the estimate.
                "tools": seeds.STREAM_TOOLS,
                "multi_agent": seeds.TEAM | {"enabled": random.random() < 0.8},
                "stream": random.random() < 0.5,
                "store": random.random() < 0.1,
            }
            async with trial(*waiting):
                status, found = await post(http, server, encode(request))
                assert status in (200, 400, 429, 502), found
                assert not waiting
