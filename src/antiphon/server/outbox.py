"""The events that a client has not read yet."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from antiphon.wire.errors import ApiError

MOST_BYTES = 32 * 2**20
_GRACE_SECONDS = 30

TOO_SLOW = ApiError(
    f"The client left more than {MOST_BYTES // 2**20} MiB of events unread, so its responses were cancelled.",
    code="client_too_slow",
    status=408,
)


class Outbox:
    """A run never waits for its reader: it drops events here, and the reader takes all there are at once.

    `wake` is called when frames begin to wait, and on closing. When too much is unread the outbox
    closes, calls `give_up`, and leaves the client a while to learn why.
    """

    def __init__(self, request: web.Request, wake: Callable[[], object], give_up: Callable[[], None]) -> None:
        if request.transport is None:
            raise ConnectionResetError
        self.transport = request.transport
        self.closed = False
        self.overflowed = False
        self._wake = wake
        self._give_up = give_up
        self._frames: list[bytes] = []
        self._size = 0

    def put(self, frame: bytes) -> None:
        """A frame of any size fits, as long as those before it are within the bound."""
        if self.closed or self.transport.is_closing():
            return
        if self._size + self.transport.get_write_buffer_size() > MOST_BYTES:
            self._overflow()
            return
        if not self._frames:
            self._wake()
        self._frames.append(frame)
        self._size += len(frame)

    def take(self) -> list[bytes]:
        frames, self._frames, self._size = self._frames, [], 0
        return frames

    def close(self) -> None:
        self.closed = True
        self._wake()

    def _overflow(self) -> None:
        self.overflowed = True
        self._frames.clear()
        self.close()
        loop = asyncio.get_running_loop()
        loop.call_soon(self._give_up)  # A listener must not call back into its run.
        loop.call_later(_GRACE_SECONDS, self.transport.abort)
