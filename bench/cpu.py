"""Server CPU for each run: streamed, and stored in SQLite."""

import asyncio
import statistics
from typing import NamedTuple

from bench import servers
from bench.load import cpu_ms, head, request, respond, row, session
from bench.script import job
from bench.servers import Server


class Workload(NamedTuple):
    name: str
    children: int
    tokens: int
    runs: int
    at_once: int = 16
    padding: int = 2000
    pace: float = 0

    @property
    def prompt(self) -> str:
        return job(self.padding, children=self.children, tokens=self.tokens, pace=self.pace)


WORKLOADS = [
    Workload("team", 3, 200, 160),
    Workload("wide", 64, 50, 16, at_once=4),
    Workload("long", 3, 200, 160, padding=160_000),
    Workload("plain", 0, 500, 320),
    Workload("paced", 3, 200, 100, at_once=100, pace=0.02),
]


async def measure(launch: servers.Launch, work: Workload, rounds: int = 1) -> float:
    body = request(work.prompt, work.children)

    async def run() -> None:
        output = (await respond(http, server, body))["output"]
        texts = [item["content"][0]["text"] for item in output if item.get("role") == "assistant"]
        if [len(text.split()) for text in texts] != [work.tokens] * (work.children + 1):
            raise RuntimeError(f"wrong output: {str(output)[:2000]}")

    async with launch as server, session(Authorization="Bearer sk-benchmark") as http:
        return await cpu_ms(server, run, work.runs, work.at_once, rounds)


async def agents_sdk(model: Server, work: Workload) -> float:
    """It is a library, so its cost is that of the user's own process."""
    command = servers.peer("openai-agents") / "python", servers.ROOT / "bench/peers/agents_team.py"
    process = await asyncio.create_subprocess_exec(*command, model.url, stdin=-1, stdout=-1)
    return float((await process.communicate(work.prompt.encode()))[0])


async def main(only: str) -> None:
    head("Workload", "Antiphon, ms", "agentic-api, ms", "Ratio", "openai-agents, ms", "LiteLLM, ms")
    async with servers.model() as model:
        for work in WORKLOADS:
            if only in work.name:
                # In turns, so that a drift in the machine's speed falls on both.
                pairs = [
                    (
                        await measure(servers.antiphon(model), work),
                        await measure(servers.agentic_api(model), work),
                    )
                    for _ in range(3)
                ]
                ours, theirs = map(statistics.median, zip(*pairs, strict=True))
                library = await agents_sdk(model, work) if work.name == "team" else ""
                proxy = (
                    await measure(servers.litellm(model), work._replace(runs=32))
                    if work.name == "plain"
                    else ""
                )
                row(work.name, ours, theirs, ours / theirs, library, proxy)
