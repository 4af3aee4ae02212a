"""The service behind every transport: it prepares runs, owns their tasks and stores their results."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

import msgspec

from antiphon.backends.catalog import Catalog
from antiphon.config import Config, home
from antiphon.engine import history
from antiphon.engine.codec import Codec
from antiphon.engine.output import Listener
from antiphon.engine.plan import Plan
from antiphon.engine.run import Run
from antiphon.store.database import Database, StoreError
from antiphon.store.responses import Responses, Stored
from antiphon.store.seal import Sealer, load_key
from antiphon.team.team import Limits
from antiphon.wire.items import Message
from antiphon.wire.request import Request

_DEFAULT_SLOTS = 3


class Engine:
    def __init__(self, config: Config, catalog: Catalog, database: Database, sealer: Sealer) -> None:
        self.config = config
        self.catalog = catalog
        self.responses = Responses(database)
        self._sealer = sealer
        self._running: dict[Run, asyncio.Task[None]] = {}

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config, database_url: str | None = None) -> AsyncIterator[Self]:
        """Leaving the context cancels what is running and stores it. Raises `ConfigError`."""
        async with AsyncExitStack() as stack:
            sealer = Sealer(load_key(home()))
            database = Database(database_url or str(home() / "antiphon.db"))
            stack.push_async_callback(database.close)
            catalog = Catalog(config)
            stack.push_async_callback(catalog.close)
            engine = cls(config, catalog, database, sealer)
            stack.push_async_callback(engine._cancel_all)
            yield engine

    async def prepare(self, request: Request, tenant: str = "") -> Run:
        """Check a request against its history, changing nothing. Raises `ApiError`."""
        given = await history.dereference(self.responses, tenant, request.items())
        earlier = []
        if request.previous_response_id is not None:
            earlier = await history.earlier_items(self.responses, tenant, request.previous_response_id)
        team = request.team
        codec = Codec(self._sealer, tenant, reveal=bool(team and team.reveal_messages))
        tree = history.fold(codec, earlier, given)
        history.check_resumable(tree, team=bool(team))
        tree.answered = False
        if not team:
            tree.model_calls = 0
        plan = Plan(request, await self.catalog.resolve(request.model), tree, tenant)
        budget = self.config.limits.model_calls
        limits = Limits(
            slots=(team and team.max_concurrent_subagents) or _DEFAULT_SLOTS,
            model_calls=min(budget, (team and team.max_model_calls) or budget),
            shortest_wait_ms=round(self.config.limits.shortest_wait * 1000),
        )
        return Run(plan, tree, codec, limits, given)

    def start(self, run: Run, listener: Listener | None = None) -> asyncio.Task[None]:
        """Start a run. The task ends after the terminal event; stop it with `Run.cancel`."""
        run.output.listener = listener
        task = self._running[run] = asyncio.create_task(self._complete(run))
        return task

    async def respond(self, run: Run, listener: Listener | None = None) -> None:
        """Run to the end. Cancelling this call cancels the run, which is still stored."""
        try:
            await asyncio.shield(self.start(run, listener))
        finally:
            run.cancel()

    async def _complete(self, run: Run) -> None:
        response = run.response
        try:
            await run.execute()
            if run.output.listener is None:  # Nobody saw the text of a broken stream, so nobody need.
                response.output = [
                    item for item in response.output if not (isinstance(item, Message) and item.abandoned)
                ]
            if response.store:
                try:
                    await self.responses.save(_stored(run))
                except StoreError as error:
                    run.fail(error)
            if run.error:
                run.output.report(run.error)
            # The protocol has no event for a cancelled response.
            run.output.announce("incomplete" if response.status == "cancelled" else response.status)
        finally:
            del self._running[run]

    async def _cancel_all(self) -> None:
        for run in self._running:
            run.cancel()
        await asyncio.gather(*self._running.values())


def _stored(run: Run) -> Stored:
    response, encode = run.response, msgspec.json.encode
    return Stored(
        response.id, run.plan.tenant, response.previous_response_id, encode(run.input), encode(response)
    )
