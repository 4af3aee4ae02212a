"""`antiphon serve`."""

import asyncio
import gc
import resource
import signal
import sys
from contextlib import suppress

from antiphon.config import Config
from antiphon.engine import Engine
from antiphon.observe import logs
from antiphon.server import serving


async def serve_until_stopped(config: Config, database_url: str | None, host: str, port: int) -> None:
    """SIGTERM drains first. Ctrl-C, or a second signal, stops at once."""
    logs.configure()
    _allow_more_files()
    async with Engine.open(config, database_url) as engine, serving(engine, host, port) as server:
        await server.warm_up()
        _collect_less_often()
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


def _collect_less_often() -> None:
    """By default the collector would go through every open stream's objects many times a second."""
    gc.freeze()
    gc.set_threshold(20_000, 2, 5)


def _allow_more_files() -> None:
    """The usual soft limit, 1,024, would be reached long before `limits.connections`."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):  # macOS has a lower ceiling than the one that it reports.
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
