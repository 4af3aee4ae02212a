"""What a team costs in model calls, uncached prompt and waiting."""

import time

from bench import servers
from bench.load import head, request, respond, row, session
from bench.script import job

DELAY, STAGGER, TOKENS, PACE = 0.3, 0.4, 100, 0.01


async def measure(
    launch: servers.Launch, model: servers.Server, children: int, until: str
) -> tuple[int, int, float]:
    """Characters that missed a cold prefix cache, model calls, and seconds."""
    prompt = job(children=children, tokens=TOKENS, pace=PACE, delay=DELAY, stagger=STAGGER, until=until)
    async with launch as server, session() as http:
        await http.get(f"{model.url}/stats")
        began = time.monotonic()
        await respond(http, server, request(prompt, children))
        seconds = time.monotonic() - began
        stats = await (await http.get(f"{model.url}/stats")).json()
    return stats["missed"], stats["calls"], seconds


async def main(only: str) -> None:
    head(
        "Children",
        "Server",
        "Uncached characters",
        "Ratio to peer",
        "Model calls",
        "Seconds",
        "Over critical path",
    )
    async with servers.model() as model:
        for children in (3, 8):
            # Root's first call, the slowest child, and root's answer.
            path = 3 * DELAY + children * STAGGER + 2 * (TOKENS - 1) * PACE
            results = {
                "agentic-api": await measure(servers.agentic_api(model), model, children, "any"),
                "Antiphon": await measure(servers.antiphon(model), model, children, "any"),
                'Antiphon, `until: "all"`': await measure(servers.antiphon(model), model, children, "all"),
            }
            for name, (missed, calls, seconds) in results.items():
                row(
                    children,
                    name,
                    f"{missed:,}",
                    missed / results["agentic-api"][0],
                    calls,
                    seconds,
                    f"{seconds / path - 1:.1%}",
                )
