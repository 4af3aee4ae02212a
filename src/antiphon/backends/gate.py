"""The bound on concurrent calls to one backend."""

import asyncio
from collections import deque


class Gate:
    """A semaphore that serves tenants in turn, and that narrows when the backend says it is overloaded."""

    def __init__(self, most: int) -> None:
        self.active = 0
        self._most = most
        self._limit = float(most)
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}

    async def enter(self, tenant: str) -> None:
        """Take a place, which `leave` gives back. A cancelled call holds none."""
        if not self._waiting and self.active < int(self._limit):
            self.active += 1
            return
        turn = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(tenant, deque()).append(turn)
        try:
            await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.leave()
            raise

    def leave(self) -> None:
        self.active -= 1
        while self._waiting and self.active < int(self._limit):
            tenant = next(iter(self._waiting))
            queue = self._waiting.pop(tenant)
            turn = queue.popleft()
            if queue:
                self._waiting[tenant] = queue
            if not turn.cancelled():
                self.active += 1
                turn.set_result(None)

    def load(self) -> int:
        return self.active

    def narrow(self) -> None:
        """The backend refused one of the active calls as too many."""
        self._limit = max(1, min(self._limit, self.active - 1))

    def widen(self) -> None:
        """A call succeeded. A full round of successes earns one more place."""
        self._limit = min(self._most, self._limit + 1 / self._limit)
