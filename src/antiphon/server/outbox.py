"""The events that a client has not read yet."""

import asyncio
from collections.abc import Callable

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

    When too much is unread it closes, calls `give_up`, and leaves the client a while to learn why.
    """

    def __init__(self, transport: asyncio.Transport | None, give_up: Callable[[], None]) -> None:
        self.overflowed = False
        self._transport = transport
        self._give_up = give_up
        self._frames: list[bytes] = []
        self._size = 0
        self._closed = False
        self._ready = asyncio.Event()

    def put(self, frame: bytes) -> None:
        """A frame of any size fits, as long as those before it are within the bound."""
        if self._closed:
            return
        if self._size > MOST_BYTES:
            self._overflow()
            return
        self._frames.append(frame)
        self._size += len(frame)
        self._ready.set()

    def _overflow(self) -> None:
        self.overflowed = True
        self._frames.clear()
        self.close()
        loop = asyncio.get_running_loop()
        loop.call_soon(self._give_up)  # A listener must not call back into its run.
        if self._transport:
            loop.call_later(_GRACE_SECONDS, self._transport.abort)

    def close(self) -> None:
        self._closed = True
        self._ready.set()

    async def take(self) -> list[bytes]:
        """Wait for frames. None at all means that the outbox is closed."""
        while not (self._frames or self._closed):
            self._ready.clear()
            await self._ready.wait()
        frames, self._frames, self._size = self._frames, [], 0
        return frames
