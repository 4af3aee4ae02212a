"""The application, what runs beside it, and its listening socket."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from importlib.util import find_spec

from aiohttp import web

from antiphon.config import ConfigError, Voice
from antiphon.engine import Engine
from antiphon.jobs import Jobs
from antiphon.observe.metrics import Metrics
from antiphon.server import console, conversations, responses, status, voice, websocket
from antiphon.server.access import Access, is_loopback
from antiphon.server.common import ENGINE, JOBS, SPEECH
from antiphon.server.door import Door
from antiphon.server.socket import SOCKETS
from antiphon.speech import Speech
from antiphon.store.database import StoreError
from antiphon.store.retention import expire

_log = logging.getLogger(__name__)
_EXPIRY_SECONDS = 3600
_FAREWELL_SECONDS = 1


class Server:
    def __init__(self, app: web.Application, door: Door, url: str) -> None:
        self.url = url
        self._app = app
        self._door = door

    async def warm_up(self) -> None:
        """Load the embedded models. Meanwhile the server is alive, but not ready. Raises `ApiError`."""
        self._app[status.WARM].clear()
        await self._app[ENGINE].catalog.warm_up()
        self._app[status.WARM].set()

    async def drain(self) -> None:
        """Refuse new work, and wait a while for what is under way."""
        engine, sockets = self._app[ENGINE], self._app[SOCKETS]
        engine.draining = True
        await self._app[JOBS].queue.hand_over()
        await _until(
            lambda: not engine.running and not any(each.is_call for each in sockets),
            engine.config.limits.drain,
        )

    async def _dismiss(self) -> None:
        """Give every client its terminal event before the connections go."""
        self._app[ENGINE].draining = True
        await self._app[ENGINE].cancel_all()
        for socket in self._app[SOCKETS]:
            socket.dismiss()
        await _until(lambda: not self._door.open.total(), _FAREWELL_SECONDS)


@asynccontextmanager
async def serving(engine: Engine, host: str, port: int) -> AsyncIterator[Server]:
    """Listen until the context is left. Raises `ConfigError`, and `ApiError` if a speech model fails."""
    config, access = engine.config, Access(engine.config)
    if not (access.has_keys or is_loopback(host)):
        raise ConfigError(f"--host {host} would let other machines in without a key. Set ANTIPHON_API_KEYS.")
    metrics = Metrics(engine)
    door = Door(engine, access, metrics)
    app = web.Application(middlewares=[door.middleware], client_max_size=config.limits.body_mib * 2**20)
    app.on_response_prepare.append(door.label)
    for module in (responses, websocket, conversations, voice, status, console):
        app.add_routes(module.routes)
    app[ENGINE], app[status.METRICS], app[SOCKETS] = engine, metrics, set()
    app[status.WARM] = asyncio.Event()
    app[status.WARM].set()
    async with AsyncExitStack() as stack:
        stack.enter_context(engine.database.dialect.serving())
        _export_spans(engine, stack)
        app[SPEECH] = await stack.enter_async_context(aclosing(Speech(config.voice or Voice())))
        if config.voice:
            await app[SPEECH].warm_up([*config.voice.tts.values(), *config.voice.voices.values()])
        app[JOBS] = await stack.enter_async_context(Jobs.open(engine))
        if config.limits.retention_days:
            stack.callback(asyncio.create_task(_expire(engine, config.limits.retention_days)).cancel)
        runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, host, port, backlog=2048).start()
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
            ) from None
        server = Server(app, door, f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}")
        stack.push_async_callback(server._dismiss)
        yield server


def _export_spans(engine: Engine, stack: AsyncExitStack) -> None:
    wanted = any(os.environ.get(f"OTEL_EXPORTER_OTLP_{kind}ENDPOINT") for kind in ("", "TRACES_"))
    if not wanted or os.environ.get("OTEL_TRACES_EXPORTER") == "none":
        return
    if not (find_spec("opentelemetry.exporter") and find_spec("opentelemetry.sdk")):
        _log.warning("An OTLP endpoint is set, but spans need the extra 'otel'")
        return
    from antiphon.observe.spans import Spans

    spans = Spans()
    engine.observers.append(spans.observe)
    stack.push_async_callback(asyncio.to_thread, spans.close)


async def _expire(engine: Engine, days: float) -> None:
    while True:
        with suppress(StoreError):  # It is logged, and the next round makes up for it.
            await expire(engine.database, days)
        await asyncio.sleep(_EXPIRY_SECONDS)


async def _until(condition: Callable[[], bool], seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
