"""Every other interface, one request at a time, on a small and a large input."""

import json
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from bench import servers
from bench.load import head, history, request, respond, row, session
from bench.script import job
from bench.servers import Server

Work = Callable[[], Awaitable[object]]
SECONDS = 1.5
CONFIG = "".join(
    f"[mcp.{name}]\ncommand = {json.dumps([sys.executable, '-m', 'bench.echo', str(size)])}\n"
    for name, size in (("small", 100), ("large", 100_000))
)


def team(large: bool, **more: Any) -> dict[str, Any]:
    padding, children, tokens = (300_000, 24, 700) if large else (300, 2, 30)
    return request(job(padding, children=children, tokens=tokens), children, **more)


async def until(socket: aiohttp.ClientWebSocketResponse, kind: str) -> None:
    async for message in socket:
        if kind in message.data[:100]:
            return
        if '"error"' in message.data[:20]:
            raise RuntimeError(message.data)


@asynccontextmanager
async def streamed(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    body = team(large)
    yield lambda: respond(http, server, body)


@asynccontextmanager
async def not_streamed(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    body = team(large, stream=False)
    yield lambda: respond(http, server, body)


@asynccontextmanager
async def background(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    body = team(large, background=True)
    yield lambda: respond(http, server, body)


@asynccontextmanager
async def websocket(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    async def work() -> None:
        await socket.send_str(create)
        await until(socket, "response.completed")

    create = json.dumps({"type": "response.create"} | team(large))
    async with http.ws_connect(f"{server.url}/v1/responses", max_msg_size=0) as socket:
        yield work


@asynccontextmanager
async def retrieval(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    async def work() -> None:
        async with http.get(url, raise_for_status=True) as reply:
            await reply.read()

    url = f"{server.url}/v1/responses/{(await respond(http, server, team(large)))['id']}"
    yield work


@asynccontextmanager
async def replay(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    body = request(history(3000 if large else 6, job(0, tokens=30)), store=False)
    yield lambda: respond(http, server, body)


@asynccontextmanager
async def team_replay(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    body = team(large, store=False)
    output = (await respond(http, server, body))["output"]
    turns = [{"role": "user", "content": text} for text in (body["input"], job(0, tokens=30))]
    yield lambda: respond(http, server, body | {"input": [turns[0], *output, turns[1]]})


@asynccontextmanager
async def chain(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    body = request(job(tokens=30))
    for _ in range(200 if large else 2):
        body["previous_response_id"] = (await respond(http, server, body))["id"]
    yield lambda: respond(http, server, body)


@asynccontextmanager
async def mcp(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    label = "large" if large else "small"
    tools = [{"type": "mcp", "server_label": label, "require_approval": "never"}]
    body = request(job(300, tool=f"{label}__echo", calls=16 if large else 1), tools=tools)
    yield lambda: respond(http, server, body)


@asynccontextmanager
async def voice_text(http: aiohttp.ClientSession, server: Server, large: bool) -> AsyncIterator[Work]:
    async def work() -> None:
        async with http.ws_connect(f"{server.url}/voice-live/realtime?model=scripted") as socket:
            await socket.send_json({"type": "session.update", "session": {"modalities": ["text"]}})
            for _ in range(300 if large else 3):
                await socket.send_json({"type": "conversation.item.create", "item": item})
                await socket.send_json({"type": "response.create"})
                await until(socket, "response.done")

    item = {"role": "user", "content": [{"type": "input_text", "text": job(100, tokens=30)}]}
    yield work


SHARED = (streamed, not_streamed, retrieval, replay, chain)
OWN = (websocket, background, team_replay, mcp, voice_text)


async def cost(server: Server, work: Work) -> tuple[float, float]:
    """Milliseconds of the server's CPU, and of waiting."""
    await work()
    count, cpu, began = 0, server.cpu(children=False), time.monotonic()
    while time.monotonic() < began + SECONDS:
        await work()
        count += 1
    return (server.cpu(children=False) - cpu) * 1000 / count, (time.monotonic() - began) * 1000 / count


async def main(only: str) -> None:
    head("Interface", "Input", "CPU, ms", "Wall, ms", "agentic-api CPU, ms", "Ratio")
    async with (
        servers.model() as model,
        servers.antiphon(model, CONFIG) as ours,
        servers.agentic_api(model) as theirs,
        session() as http,
    ):
        for case in (each for each in SHARED + OWN if only in each.__name__):
            for large in (False, True):
                costs = []
                for server in (ours, theirs) if case in SHARED else (ours,):
                    async with case(http, server, large) as work:
                        costs.append(await cost(server, work))
                peer = (costs[1][0], costs[0][0] / costs[1][0]) if costs[1:] else ("", "")
                row(case.__name__.replace("_", " "), "large" if large else "small", *costs[0], *peer)
