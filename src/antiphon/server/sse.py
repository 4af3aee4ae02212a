"""Sending events as server-sent events."""

import asyncio
from collections.abc import AsyncIterator

import msgspec
from aiohttp import web

from antiphon.engine import Engine, Run
from antiphon.server.outbox import TOO_SLOW, Outbox
from antiphon.wire.errors import ApiError
from antiphon.wire.events import ErrorEvent, Event

KEEP_ALIVE_SECONDS = 15
_KEEP_ALIVE = b": keep-alive\n\n"
"""Keeps proxies from hanging up on a team that is thinking."""
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_encode = msgspec.json.Encoder().encode


def _frame(event: Event) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event.type.encode(), _encode(event))


def _farewell(error: ApiError, number: int) -> bytes:
    return _frame(ErrorEvent("error", number, error.code, error.message, error.param))


async def stream_run(request: web.Request, engine: Engine, run: Run) -> web.StreamResponse:
    """Start a run, which lasts only as long as its client listens."""
    loop = asyncio.get_running_loop()
    outbox = Outbox(request.transport, run.cancel)

    def keep_alive() -> None:
        outbox.put(_KEEP_ALIVE)
        timers[0] = loop.call_later(KEEP_ALIVE_SECONDS, keep_alive)

    engine.start(run, lambda event: outbox.put(_frame(event))).add_done_callback(lambda _: outbox.close())
    timers = [loop.call_later(KEEP_ALIVE_SECONDS, keep_alive)]
    try:
        response = web.StreamResponse(headers=_HEADERS)
        await response.prepare(request)
        while frames := await outbox.take():
            await response.write(b"".join(frames))
        if outbox.overflowed:
            response.force_close()
            await response.write(_farewell(TOO_SLOW, run.output.sequence))
        return response
    finally:
        timers[0].cancel()
        run.cancel()


async def stream_stored(
    request: web.Request, batches: AsyncIterator[list[bytes]], after: int
) -> web.StreamResponse:
    """Send the events that follow number `after`, which are JSON already and start with their type."""
    response = web.StreamResponse(headers=_HEADERS)
    await response.prepare(request)
    try:
        async for lines in batches:
            after += len(lines)
            frames = (b"event: %b\ndata: %b\n\n" % (line.split(b'"', 4)[3], line) for line in lines)
            await response.write(b"".join(frames) or _KEEP_ALIVE)
    except ApiError as error:
        await response.write(_farewell(error, after + 1))
    return response
