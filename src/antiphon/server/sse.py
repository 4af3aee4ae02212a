"""Sending a run's events as server-sent events."""

import asyncio

import msgspec
from aiohttp import web

from antiphon.server.outbox import Outbox
from antiphon.wire.events import Event

KEEP_ALIVE_SECONDS = 15
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_encode = msgspec.json.Encoder().encode


class EventStream(Outbox):
    def send(self, event: Event) -> None:
        self.put(b"event: %b\ndata: %b\n\n" % (event.type.encode(), _encode(event)))

    async def deliver(self, request: web.Request) -> web.StreamResponse:
        """Write events until the stream is closed. Comments in between keep proxies from hanging up."""
        response = web.StreamResponse(headers=_HEADERS)
        await response.prepare(request)
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._keep_alive)
        try:
            while frames := await self.take():
                await response.write(b"".join(frames))
        finally:
            self._timer.cancel()
        return response

    def _keep_alive(self) -> None:
        self.put(b": keep-alive\n\n")
        self._timer = asyncio.get_running_loop().call_later(KEEP_ALIVE_SECONDS, self._keep_alive)
