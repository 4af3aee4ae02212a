"""A WebSocket whose frames go out through an outbox. Both the Responses and the voice API use it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from aiohttp import WSCloseCode, WSMsgType, web

from antiphon.server.common import largest_body
from antiphon.server.outbox import TOO_SLOW, Outbox
from antiphon.wire.errors import ApiError


class Socket:
    def __init__(self, request: web.Request, protocols: tuple[str, ...] = ()) -> None:
        # No heartbeat: some clients read nothing, pings included, while one of their tools runs.
        self.response = web.WebSocketResponse(
            max_msg_size=largest_body(request), compress=False, protocols=protocols
        )
        self._has_news = asyncio.Event()
        self.outbox = Outbox(request, self._has_news.set, lambda: self.give_up())
        self.give_up: Callable[[], None] = lambda: None
        """Called when the client has fallen too far behind."""
        self.after_frame: Callable[[bytes], Awaitable[object] | None] | None = None
        """May hold the next frame back."""
        self.is_call = False
        """Whether a drain should wait for it to close."""
        self._request = request
        self._close_code = WSCloseCode.OK

    @asynccontextmanager
    async def open(self) -> AsyncIterator[AsyncIterator[str | bytes]]:
        """Give the client's messages. On leaving, send what is left and close. Raises `ApiError`."""
        if not self.response.can_prepare(self._request):
            raise ApiError("This route takes a WebSocket connection.", code="invalid_url", status=426)
        await self.response.prepare(self._request)
        sender = asyncio.create_task(self._send())
        self._request.app[SOCKETS].add(self)
        try:
            yield self._messages()
            self.outbox.close()
            if not self.response.closed:
                await sender
        finally:
            sender.cancel()
            self._request.app[SOCKETS].remove(self)

    def refuse(self) -> None:
        """Close, after the frames so far, because the client broke the protocol."""
        self._close_code = WSCloseCode.POLICY_VIOLATION
        self.outbox.close()

    def dismiss(self) -> None:
        """Close, after the frames so far, because the server is stopping."""
        self._close_code = WSCloseCode.SERVICE_RESTART
        self.outbox.close()

    async def _messages(self) -> AsyncIterator[str | bytes]:
        async for message in self.response:
            if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                yield message.data

    async def _next_frames(self) -> list[bytes]:
        """None at all means that the outbox is closed."""
        while not ((frames := self.outbox.take()) or self.outbox.closed):
            self._has_news.clear()
            await self._has_news.wait()
        return frames

    async def _send(self) -> None:
        with suppress(ConnectionError):
            while frames := await self._next_frames():
                for frame in frames:
                    await self.response.send_frame(frame, WSMsgType.TEXT)
                    if self.after_frame and (hold := self.after_frame(frame)):
                        await hold
            if self.outbox.overflowed:
                await self.response.close(
                    code=WSCloseCode.POLICY_VIOLATION, message=TOO_SLOW.message.encode()
                )
            await self.response.close(code=self._close_code)


SOCKETS = web.AppKey("sockets", set[Socket])
