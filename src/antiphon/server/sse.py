"""Sending events as server-sent events."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

import msgspec
from aiohttp import HttpVersion11, web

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


async def _open(request: web.Request) -> web.StreamResponse:
    response = web.StreamResponse(headers=_HEADERS)
    if request.version >= HttpVersion11:
        response.enable_chunked_encoding()
    else:  # Some proxies speak HTTP/1.0, where only closing can end the body.
        response.force_close()
    await response.prepare(request)
    return response


async def stream_run(request: web.Request, engine: Engine, run: Run) -> web.StreamResponse:
    """Start a run, which lasts only as long as its client listens."""
    loop = asyncio.get_running_loop()

    def flush() -> None:
        """Once a tick, straight to the socket: `response.write` would wake a task for every token."""
        if (data := b"".join(outbox.take())) and not outbox.transport.is_closing():
            outbox.transport.write(b"%x\r\n%b\r\n" % (len(data), data) if response.chunked else data)

    def keep_alive() -> None:
        outbox.put(_KEEP_ALIVE)
        timers[0] = loop.call_later(KEEP_ALIVE_SECONDS, keep_alive)

    outbox = Outbox(request, partial(loop.call_soon, flush), run.cancel)
    engine.check_room(run.plan.tenant)  # While a refusal can still have its status.
    response = await _open(request)
    timers = [loop.call_later(KEEP_ALIVE_SECONDS, keep_alive)]
    try:
        await engine.respond(run, lambda event: outbox.put(_frame(event)))
        flush()
        if outbox.overflowed:
            response.force_close()
            await response.write(_farewell(TOO_SLOW, run.output.sequence))
        return response
    finally:
        timers[0].cancel()


async def stream_stored(
    request: web.Request, batches: AsyncIterator[list[bytes]], after: int
) -> web.StreamResponse:
    """Send the events that follow number `after`, which are JSON already and start with their type."""
    response = await _open(request)
    try:
        async for lines in batches:
            after += len(lines)
            frames = (b"event: %b\ndata: %b\n\n" % (line.split(b'"', 4)[3], line) for line in lines)
            await response.write(b"".join(frames) or _KEEP_ALIVE)
    except ApiError as error:
        await response.write(_farewell(error, after + 1))
    return response
