"""Sending requests, checking their answers, and printing tables."""

import asyncio
import statistics
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
import msgspec

from bench.servers import Server

HEADERS = {"OpenAI-Beta": "responses_multi_agent=v1", "Content-Type": "application/json"}


def session(**headers: str) -> aiohttp.ClientSession:
    connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=600)
    return aiohttp.ClientSession(connector=connector, timeout=timeout, headers=HEADERS | headers)


def request(prompt: Any, slots: int = 0, **more: Any) -> dict[str, Any]:
    team = {"multi_agent": {"enabled": True, "max_concurrent_subagents": slots}} if slots else {}
    return {"model": "scripted", "input": prompt, "stream": True, "store": True} | team | more


def history(count: int, last: str) -> list[dict[str, str]]:
    """A conversation of 400-byte messages."""
    roles = ("user", "assistant")
    earlier = [{"role": roles[at % 2], "content": f"Message {at:6}. " * 25} for at in range(count)]
    return [*earlier, {"role": "user", "content": last}]


async def metric(http: aiohttp.ClientSession, server: Server, name: str) -> int:
    async with http.get(f"{server.url}/metrics") as reply:
        lines = (await reply.text()).splitlines()
    return round(sum(float(line.split()[-1]) for line in lines if line.startswith(name)))


async def respond(http: aiohttp.ClientSession, server: Server, body: dict[str, Any]) -> dict[str, Any]:
    """The response, which must have completed."""
    async with http.post(f"{server.url}/v1/responses", data=msgspec.json.encode(body)) as reply:
        data = await reply.read()
    if reply.content_type == "text/event-stream":
        last = next(line for line in reversed(data.rsplit(b"\n", 8)) if line.startswith(b"data: {"))
        data = last.removeprefix(b"data: ")
    found = msgspec.json.decode(data)
    response: dict[str, Any] = found.get("response") or found
    if response.get("status") != "completed":
        raise RuntimeError(data[:1000])
    return response


async def repeat(work: Callable[[], Awaitable[object]], times: int, at_once: int) -> None:
    tickets = iter(range(times))

    async def worker() -> None:
        for _ in tickets:
            await work()

    await asyncio.gather(*(worker() for _ in range(at_once)))


async def cpu_ms(
    server: Server, work: Callable[[], Awaitable[object]], times: int, at_once: int, rounds: int = 3
) -> float:
    """The server's CPU for each piece of work: the median of some rounds, after a warm-up."""
    await repeat(work, min(times, at_once), at_once)
    costs = []
    for _ in range(rounds):
        before = server.cpu()
        await repeat(work, times, at_once)
        costs.append((server.cpu() - before) * 1000 / times)
    return statistics.median(costs)


def head(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    shown = (
        f"{cell:,.{2 if cell < 10 else 1 if cell < 100 else 0}f}" if isinstance(cell, float) else str(cell)
        for cell in cells
    )
    print("| " + " | ".join(shown) + " |", flush=True)
