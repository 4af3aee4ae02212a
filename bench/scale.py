"""How cost grows with the job, and what a user waits for before any work."""

import asyncio
import sqlite3
import statistics
import sys
import time
from contextlib import closing
from typing import Any

import aiohttp

from bench import servers
from bench.load import cpu_ms, head, history, metric, request, respond, row, session
from bench.script import job
from bench.servers import Server

TEAMS = 1000


async def crowd(model: Server) -> None:
    body = request(job(children=3, tokens=200, pace=0.02), 3)
    launch = servers.antiphon(model, backend_settings=f"max_concurrent = {4 * TEAMS}")
    async with launch as server, session() as http:
        runs = asyncio.gather(*(respond(http, server, body) for _ in range(TEAMS)), return_exceptions=True)
        memory = running = 0
        while not runs.done():
            memory = max(memory, server.memory())
            running = max(running, await metric(http, server, "antiphon_running_responses"))
            await asyncio.wait([runs], timeout=0.2)
    failed = sum(isinstance(outcome, Exception) for outcome in runs.result())
    row(f"{TEAMS:,} paced teams", f"{running:,} at once, {memory / 1e6:.0f} MB at most, {failed} failed")


async def growth(model: Server) -> None:
    def team(size: int) -> dict[str, Any]:
        return request(job(children=size, tokens=50, until="all"), size)

    def replay(size: int) -> dict[str, Any]:
        return request(history(size, job(0, tokens=50)), 3, store=False)

    async def cost(body: dict[str, Any], times: int) -> float:
        return await cpu_ms(server, lambda: respond(http, server, body), times, 1)

    async with servers.antiphon(model) as server, session() as http:
        for name, body, size in (("agents", team, 40), ("items of history", replay, 1000)):
            small, large = await cost(body(size), 40), await cost(body(10 * size), 4)
            figures = f"{small:.1f} ms, then {large:.0f} ms: {large / small:.1f} times"
            row(f"CPU for {size:,} and {10 * size:,} {name}", figures)


async def storage(model: Server) -> None:
    def size() -> int:
        with closing(sqlite3.connect(server.folder / "antiphon.db")) as database:
            return database.execute("SELECT sum(pgsize) FROM dbstat").fetchone()[0]

    async with servers.antiphon(model) as server, session() as http:
        sizes, previous = [size()], None
        for _ in range(300):
            body = request(job(tokens=200), previous_response_id=previous)
            previous = (await respond(http, server, body))["id"]
            sizes.append(size())
    small, large = (sizes[count] - sizes[0] for count in (30, 300))
    figures = f"{small / 1e3:,.0f} KB, then {large / 1e3:,.0f} KB: {large / small:.1f} times"
    row("Storage for a chain of 30 and 300 responses", figures)


async def first_token(model: Server) -> None:
    async def wait(http: aiohttp.ClientSession, url: str, body: dict[str, Any]) -> float:
        began, arrived = time.perf_counter(), 0.0
        async with http.post(url, json=body) as reply:
            async for line in reply.content:
                if not arrived and b"w0x" in line:
                    arrived = time.perf_counter()
        return (arrived - began) * 1000

    prompt = job(tokens=3, delay=0.02, pace=0.005)
    chat = {"model": "scripted", "stream": True, "messages": [{"role": "user", "content": prompt}]}
    async with servers.antiphon(model) as server, session() as http:
        added = [
            await wait(http, f"{server.url}/v1/responses", request(prompt, 3))
            - await wait(http, f"{model.url}/v1/chat/completions", chat)
            for _ in range(100)
        ]
    row("Added time to first token", f"{statistics.median(added):.1f} ms")


async def start_up(model: Server) -> None:
    helped, ready = [], []
    for _ in range(7):
        began = time.perf_counter()
        command = sys.executable, "-m", "antiphon", "--help"
        await (await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)).wait()
        helped.append(time.perf_counter() - began)
        async with servers.antiphon(model) as server:
            ready.append(server.ready_seconds)
    row("`antiphon --help`", f"{statistics.median(helped) * 1000:.0f} ms")
    row("`antiphon serve` listens, on a new database", f"{statistics.median(ready) * 1000:.0f} ms")


async def main(only: str) -> None:
    head("Measure", "Result")
    async with servers.model() as model:
        for measure in (crowd, growth, storage, first_token, start_up):
            if only in measure.__name__:
                await measure(model)
