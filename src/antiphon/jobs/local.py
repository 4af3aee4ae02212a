"""Running jobs in this process, for a database that no other node shares."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from antiphon.store.jobs import JobStore

Work = Callable[[str], Awaitable[None]]


class Queue(Protocol):
    """Sees to it that some node works on each unfinished job."""

    @property
    def ready(self) -> bool: ...

    async def start(self) -> None: ...

    async def put(self, response_id: str) -> None: ...

    async def hand_over(self) -> None:
        """This node is about to stop. Give its jobs to another, if there is one."""

    async def close(self) -> None:
        """Cut this node's jobs off, for a later attempt."""


class LocalQueue:
    ready = True

    def __init__(self, store: JobStore, work: Work) -> None:
        self._store = store
        self._work = work
        self._tasks: set[asyncio.Future[None]] = set()

    async def start(self) -> None:
        for response_id in await self._store.unfinished():
            await self.put(response_id)

    async def put(self, response_id: str) -> None:
        task = asyncio.ensure_future(self._work(response_id))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def hand_over(self) -> None:
        pass

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
