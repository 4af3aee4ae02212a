"""Running models off the event loop, the most urgent job first."""

import asyncio
import heapq
import itertools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    """A caller's first words go ahead of sentences that another will not hear for seconds.

    A job that is cancelled before its turn is never run.
    """

    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.threads = min(cores, 4)
        """How many threads one job uses."""
        self.lanes = self._free = cores // self.threads
        self._pool = ThreadPoolExecutor(self.lanes, "antiphon-speech")
        self._queue: list[tuple[float, int, Callable[[], Any], asyncio.Future[Any]]] = []
        self._order = itertools.count()

    async def run(self, job: Callable[[], T], due: float) -> T:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (due, next(self._order), job, done))
        self._dispatch()
        return await done

    def _dispatch(self) -> None:
        while self._free and self._queue:
            *_, job, done = heapq.heappop(self._queue)
            if not done.cancelled():
                self._start(job, done)

    def _start(self, job: Callable[[], T], done: asyncio.Future[T]) -> None:
        def finish(running: asyncio.Future[T]) -> None:
            self._free += 1
            error = running.exception()
            if not done.cancelled():
                done.set_exception(error) if error else done.set_result(running.result())
            asyncio.get_running_loop().call_soon(self._dispatch)  # The caller may follow up at once.

        self._free -= 1
        asyncio.get_running_loop().run_in_executor(self._pool, job).add_done_callback(finish)

    def close(self) -> None:
        self._queue.clear()
        self._pool.shutdown(wait=False)
