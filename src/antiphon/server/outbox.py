"""The events that a client has not read yet."""

import asyncio

MOST_BYTES = 32 * 2**20


class OverflowedError(Exception):
    """The client reads so slowly that its events no longer fit."""


class Outbox:
    """A run never waits for its reader: it drops events here, and the reader takes all there are at once."""

    def __init__(self) -> None:
        self._frames: list[bytes] = []
        self._size = 0
        self._closed = False
        self.overflowed = False
        self._ready = asyncio.Event()

    def put(self, frame: bytes) -> None:
        """A frame of any size fits, as long as those before it are within the bound."""
        if self._size > MOST_BYTES:
            self.overflowed = True
            self._frames.clear()
        else:
            self._frames.append(frame)
            self._size += len(frame)
        self._ready.set()

    def close(self) -> None:
        self._closed = True
        self._ready.set()

    async def take(self) -> list[bytes]:
        """Wait for frames. None at all means that the outbox is closed. Raises `OverflowedError`."""
        while not (self._frames or self._closed or self.overflowed):
            self._ready.clear()
            await self._ready.wait()
        if self.overflowed:
            raise OverflowedError
        frames, self._frames, self._size = self._frames, [], 0
        return frames
