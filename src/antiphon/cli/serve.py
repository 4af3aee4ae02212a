"""`antiphon serve`."""

import asyncio
import signal
import sys

from antiphon.config import Config
from antiphon.engine import Engine
from antiphon.observe import logs
from antiphon.server import serving


async def serve_until_stopped(config: Config, database_url: str | None, host: str, port: int) -> None:
    """SIGTERM drains first. Ctrl-C, or a second signal, stops at once."""
    logs.configure()
    async with Engine.open(config, database_url) as engine, serving(engine, host, port) as server:
        await engine.catalog.warm_up()
        signals: asyncio.Queue[int] = asyncio.Queue()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
        print(
            f"Antiphon's console is at {server.url}, and it is serving at {server.url}/v1",
            file=sys.stderr,
            flush=True,
        )
        if await signals.get() == signal.SIGTERM:
            ends = asyncio.create_task(server.drain()), asyncio.create_task(signals.get())
            await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            for task in ends:
                task.cancel()
