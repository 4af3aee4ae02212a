"""`antiphon serve`."""

import asyncio
import logging
import signal
import sys

from antiphon.config import Config
from antiphon.engine import Engine
from antiphon.server import serving


async def serve_until_stopped(config: Config, database_url: str | None, host: str, port: int) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    async with Engine.open(config, database_url) as engine, serving(engine, host, port) as url:
        await engine.catalog.warm_up()
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        print(f"Antiphon is serving at {url}/v1", file=sys.stderr, flush=True)
        await stop.wait()
