"""Teams against an unreliable model, with clients that hang up and a server that is killed.

The kills all come in the first part, so that one process serves the rest and a leak has time to show.
"""

import asyncio
import re
import signal
import statistics
import sys
import time
from collections import Counter
from contextlib import AsyncExitStack, suppress
from random import Random

import aiohttp
import psutil

from bench.ledger import BREACHES, Receipt, events_of
from bench.load import head, metric, repeat, request, row, session
from bench.script import job
from bench.servers import Server, launch, model

TEAMS = 5000
KILLS = 20
TEAMS_PER_KILL = 100
AT_ONCE = 50
_MOST_GROWTH_PERCENT = 5
_IDLE_SECONDS = 45
"""Time enough for pooled connections to expire."""
_GAUGES = {
    "Responses left running": "antiphon_running_responses",
    "Backend slots left taken": "antiphon_backend_calls_active",
}

Figures = dict[str, object]


class Node:
    """One database, and whichever process serves it."""

    def __init__(self, backend: Server, stack: AsyncExitStack) -> None:
        self.server: Server
        self.up = asyncio.Event()
        self.kills = 0
        self._backend = backend
        self._stack = stack
        self._earlier_log = ""

    async def start(self) -> None:
        config = (
            f'[backends.model]\nurl = "{self._backend.url}/v1"\ncontext_window = 100000\nidle_timeout = 2\n'
            "[limits]\nmodel_calls = 20\n"  # The script waits on for a subagent that a fault has cost it.
        )
        command = sys.executable, "-m", "bench.census", "serve", "--port", "{port}"
        self.server = await self._stack.enter_async_context(
            launch(
                *(*command, "--config", "{folder}/config"),
                files={"config": config},
                ANTIPHON_HOME=str(self._backend.folder),
                ANTIPHON_LOG="error",
            )
        )
        self.up.set()

    async def kill_and_start(self) -> None:
        self.up.clear()
        self.server.process.kill()
        self.kills += 1
        self._earlier_log = self.log()
        await self._stack.aclose()
        await self.start()

    def log(self) -> str:
        return self._earlier_log + (self.server.folder / "log").read_text()

    def sockets(self) -> int:
        return sum(each.status != psutil.CONN_LISTEN for each in self.server.process.net_connections())

    async def tasks(self) -> int:
        known = len(self.log())
        self.server.process.send_signal(signal.SIGUSR1)
        while not (said := re.search(r"tasks: (\d+)\n", self.log()[known:])):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return int(said[1])


class Crowd:
    """The clients."""

    def __init__(self, node: Node, http: aiohttp.ClientSession) -> None:
        self.receipts: list[Receipt] = []
        self.mishaps: Counter[str] = Counter()
        self.memory: list[int] = []
        """The server's, as each team starts after the last kill."""
        self._node = node
        self._http = http

    async def visit(self) -> None:
        node = self._node
        while not node.up.is_set():
            await node.up.wait()
        number, random = len(self.receipts), Random(len(self.receipts))
        receipt, kills = Receipt(background=random.random() < 0.5), node.kills
        self.receipts.append(receipt)
        if number > KILLS * TEAMS_PER_KILL:
            self.memory.append(node.server.memory())
        elif number and number % TEAMS_PER_KILL == 0:
            await node.kill_and_start()
        try:
            async with asyncio.timeout(random.uniform(0, 0.3) if random.random() < 0.15 else None):
                await self._ask(receipt, random)
        except TimeoutError:
            self.mishaps["hung up"] += 1
        except aiohttp.ClientError:
            self.mishaps["killed" if node.kills > kills else "dropped"] += 1

    async def _ask(self, receipt: Receipt, random: Random) -> None:
        prompt = job(children=random.randint(1, 4), until="all", tokens=10, pace=0.01)
        body = request(prompt, slots=3, background=receipt.background, stream=random.random() < 0.5)
        url = f"{self._node.server.url}/v1/responses"
        async with self._http.post(url, json=body) as reply:
            await self._listen(receipt, reply)
        if receipt.id and receipt.ending is None:
            async with self._http.get(f"{url}/{receipt.id}?stream=true") as reply:
                await self._listen(receipt, reply)

    async def _listen(self, receipt: Receipt, reply: aiohttp.ClientResponse) -> None:
        if reply.content_type == "text/event-stream":
            async for event in events_of(reply):
                receipt.note_event(event)
        elif "status" in (response := (found := await reply.json()).get("response", found)):
            receipt.note_response(response)
        else:
            self.mishaps["dropped"] += 1

    async def audit(self) -> Counter[str]:
        found: Counter[str] = Counter()
        kept = [receipt for receipt in self.receipts if receipt.id]

        async def check() -> None:
            found.update(await kept.pop().audit(self._http, self._node.server.url))

        await repeat(check, len(kept), 8)
        return found


async def _leftovers(node: Node, tasks_at_rest: int) -> dict[str, int]:
    async with session() as http:
        with suppress(TimeoutError):
            async with asyncio.timeout(_IDLE_SECONDS):
                while node.sockets():  # noqa: ASYNC110
                    await asyncio.sleep(0.5)
        left = {"Sockets left open": node.sockets(), "Tasks left": await node.tasks() - tasks_at_rest}
        return left | {name: await metric(http, node.server, gauge) for name, gauge in _GAUGES.items()}


async def _soak(node: Node, backend: Server) -> tuple[Figures, dict[str, int]]:
    """What happened, and the counts that must be zero."""
    await node.start()
    await asyncio.sleep(1)
    tasks_at_rest, began = await node.tasks(), time.monotonic()
    async with session() as http:
        crowd = Crowd(node, http)
        await repeat(crowd.visit, TEAMS, AT_ONCE)
        seconds, found = time.monotonic() - began, await crowd.audit()
        async with http.get(f"{backend.url}/faults") as reply:
            faults = await reply.json()
    third = len(crowd.memory) // 3
    thirds = [statistics.median(crowd.memory[at * third : (at + 1) * third]) / 2**20 for at in range(3)]
    kept = Counter(receipt.background for receipt in crowd.receipts if receipt.id)
    figures: Figures = {
        "Teams": len(crowd.receipts),
        "Seconds": seconds,
        "Kills": node.kills,
        "Model calls": sum(faults.values()),
        **{f"Model faults: {name}": count for name, count in sorted(faults.items()) if name != "none"},
        "Clients that hung up": crowd.mishaps["hung up"],
        "Clients cut off by a kill": crowd.mishaps["killed"],
        "Acknowledged: foreground": kept[False],
        "Acknowledged: background": kept[True],
        **{f"Ended as {name}": count for name, count in found.items() if name not in BREACHES},
        f"MiB in each third of the last {len(crowd.memory) + 1:,} teams": ", ".join(
            f"{m:.1f}" for m in thirds
        ),
    }
    return figures, {
        **{name: found[name] for name in BREACHES},
        "Clients dropped or refused without a kill": crowd.mishaps["dropped"],
        **await _leftovers(node, tasks_at_rest),
        "Errors logged": node.log().count('"level":"error"'),
        f"Memory grew over {_MOST_GROWTH_PERCENT}% in the last third": int(
            thirds[2] > thirds[1] * (1 + _MOST_GROWTH_PERCENT / 100)
        ),
    }


async def main(only: str) -> None:
    async with (
        model() as upstream,
        launch(sys.executable, "-m", "bench.faults", "{port}", upstream.url) as backend,
        AsyncExitStack() as stack,
    ):
        node = Node(backend, stack)
        figures, breaches = await _soak(node, backend)
        log = node.log()
    head("Soak", "Measured")
    for name, value in (figures | breaches).items():
        if only in name:
            row(name, value)
    if any(breaches.values()):
        raise SystemExit(f"The soak failed. The end of the server's log:\n{log[-5000:]}")
