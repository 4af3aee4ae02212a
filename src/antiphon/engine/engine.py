"""The service behind every transport: it prepares runs, owns their tasks and stores their results."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Self

import msgspec

from antiphon.backends.catalog import Catalog
from antiphon.config import LOCAL, Config, home
from antiphon.engine import replay
from antiphon.engine.agents import as_agent
from antiphon.engine.codec import Codec
from antiphon.engine.history import Histories, History, has_ended
from antiphon.engine.hosted import Hosted
from antiphon.engine.output import Listener, Output
from antiphon.engine.plan import Plan
from antiphon.engine.run import Run
from antiphon.store.conversations import Conversations
from antiphon.store.database import Database, StoreError
from antiphon.store.dialects import Postgres
from antiphon.store.responses import Responses, Stored
from antiphon.store.seal import Sealer, load_key
from antiphon.team.team import Limits
from antiphon.tools import Servers
from antiphon.wire.errors import ApiError
from antiphon.wire.ids import item_id
from antiphon.wire.items import ID_PREFIXES, CompactionTrigger, Item, Message
from antiphon.wire.request import Request
from antiphon.wire.response import Response

_DEFAULT_SLOTS = 3


class Engine:
    def __init__(
        self, config: Config, catalog: Catalog, servers: Servers, database: Database, sealer: Sealer
    ) -> None:
        self.config = config
        self.catalog = catalog
        self.database = database
        self.responses = Responses(database)
        self.conversations = Conversations(database)
        self.histories = Histories(self.responses, self.conversations)
        self.running: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        """The foreground responses under way, by id."""
        self.runs: dict[str, Run] = {}
        """Every response that this node is working on, background ones too."""
        self.observers: list[Callable[[Run], None]] = []
        """Each is told of every response that ends."""
        self.draining = False
        self._busy: Counter[str] = Counter()
        """Each tenant's foreground responses."""
        self.servers = servers
        self._sealer = sealer

    @classmethod
    @asynccontextmanager
    async def open(cls, config: Config, database_url: str | None = None) -> AsyncIterator[Self]:
        """Leaving the context cancels what is running and stores it. Raises `ConfigError`."""
        async with AsyncExitStack() as stack:
            database = Database(database_url or str(home() / "antiphon.db"))
            stack.push_async_callback(database.close)
            sealer = Sealer(load_key(None if isinstance(database.dialect, Postgres) else home()))
            servers = Servers(config)
            stack.push_async_callback(servers.close)
            catalog = Catalog(config)
            stack.push_async_callback(catalog.close)
            engine = cls(config, catalog, servers, database, sealer)
            stack.push_async_callback(engine.cancel_all)
            yield engine

    def codec(self, tenant: str, *, reveal: bool = False) -> Codec:
        return Codec(self._sealer, tenant, reveal=reveal)

    async def prepare(
        self,
        request: Request,
        tenant: str = LOCAL,
        history: History | None = None,
        resumed: Output | None = None,
    ) -> Run:
        """Check a request against its history, changing nothing. Raises `ApiError`.

        `resumed` is the output of an attempt that was cut off, which the run goes on from.
        """
        history = history or await self.histories.of_request(request, tenant)
        model = await self.catalog.resolve(request.model)
        asked = request
        if agent := self.config.agents.get(request.model or ""):
            request = as_agent(request, agent)
        team = request.team
        output = resumed or Output(Response.opening(asked, model.name))
        output.attributed = bool(team)
        _name_items(history.given, output.response.id)
        codec = self.codec(tenant, reveal=bool(team and team.reveal_messages))
        tree = replay.fold(codec, history.earlier, history.given + output.response.output)
        if not output.response.output:
            replay.check_resumable(tree, team=bool(team))
        tree.answered = tree.answered and output.response.has_answer
        if not team:
            tree.model_calls = 0
        plan = Plan(request, model, tree, tenant, discreet=bool(team and not asked.team))
        compacts_only = _ends_in_trigger(history.given, team=bool(team))
        if plan.compacts or compacts_only:
            plan.fit(await model.window())
        budget = self.config.limits.model_calls
        limits = Limits(
            slots=(team and team.max_concurrent_subagents) or _DEFAULT_SLOTS,
            model_calls=min(budget, (team and team.max_model_calls) or budget),
            shortest_wait_ms=round(self.config.limits.shortest_wait * 1000),
        )
        run = Run(
            plan,
            history,
            tree,
            codec,
            limits,
            output,
            Hosted(request, tenant, self.config, self.servers, output),
        )
        run.steps.compacts_only = compacts_only
        if history.conversation_id and not resumed:
            await self._check_unlocked(history)
        return run

    async def _check_unlocked(self, history: History) -> None:
        """Two responses that answered the same calls would leave a conversation that cannot be folded."""
        assert history.conversation_id is not None
        if await self.conversations.has_job(history.conversation_id) or any(
            run.history.conversation_id == history.conversation_id for run, _ in self.running.values()
        ):
            message = "Another response of this conversation is under way. Try again when it has ended."
            raise ApiError(message, param="conversation", code="conversation_locked", status=409)

    async def count(self, request: Request, tenant: str = LOCAL) -> int:
        """The tokens in root's next prompt. Raises `ApiError`."""
        run = await self.prepare(request, tenant)
        try:
            await run.hosted.discover(run.plan.toolbox, run.history.earlier + run.history.given)
        finally:
            run.hosted.release()
        root = run.team.tree.root
        if root.owed or root.waits:
            raise ApiError(
                "The root agent is waiting for a result, so its next prompt is unknown.", param="input"
            )
        return await run.plan.model.count(run.plan.prompt(root.view(root.next_step)))

    async def has_ended(self, tenant: str, response_id: str) -> bool:
        """Whether a response is stored and can be continued."""
        stored = await self.responses.get(tenant, response_id)
        return stored is not None and has_ended(stored)

    def runs_of(self, tenant: str) -> list[Run]:
        """A tenant's responses that are under way on this node, or about to be stored."""
        runs = self.runs | {response_id: run for response_id, (run, _) in self.running.items()}
        return [run for run in runs.values() if run.plan.tenant == tenant]

    def check_open(self) -> None:
        """Raises `ApiError`."""
        if self.draining:
            raise ApiError("This server is shutting down. Try again.", code="server_draining", status=503)

    def check_room(self, tenant: str, background: int = 0) -> None:
        """Raises `ApiError` unless the tenant may start another response."""
        self.check_open()
        if self._busy[tenant] + background >= (most := self.config.limits.running_responses):
            raise ApiError(
                f"A tenant can have {most} responses under way.", code="rate_limit_exceeded", status=429
            )

    async def execute(self, run: Run) -> None:
        """Run it where it can be seen."""
        self.runs[run.response.id] = run
        try:
            await run.execute()
        finally:
            if self.runs.get(run.response.id) is run:  # Else a later attempt at the same job has begun.
                del self.runs[run.response.id]
        for observe in self.observers:
            observe(run)

    def start(self, run: Run, listener: Listener | None = None) -> asyncio.Task[None]:
        """The task ends after the terminal event; stop it with `Run.cancel`. Raises `ApiError`."""
        self.check_room(run.plan.tenant)
        self._busy[run.plan.tenant] += 1
        run.output.listener = listener
        run.output.announce("created")
        run.output.announce("in_progress")
        task = asyncio.create_task(self._complete(run))
        self.running[run.response.id] = run, task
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
            await self.execute(run)
            if run.output.listener is None:  # Nobody saw the text of a broken stream, so nobody need.
                response.output = [
                    item for item in response.output if not (isinstance(item, Message) and item.abandoned)
                ]
            try:
                await self._keep(run)
            except StoreError as error:
                run.error = error
                response.fail(error)
            run.output.conclude(run.error)
        finally:
            del self.running[response.id]
            self._busy[run.plan.tenant] -= 1

    async def _keep(self, run: Run) -> None:
        conversation_id = run.history.conversation_id
        turn = run.turn if conversation_id and run.response.joins_conversation else []
        if run.response.store:
            await self.responses.save(stored_form(run), turn)
        elif conversation_id and turn:
            await self.conversations.add(conversation_id, turn)

    async def cancel_all(self) -> None:
        for run, _ in self.running.values():
            run.cancel()
        await asyncio.gather(*(task for _, task in self.running.values()))


def stored_form(run: Run) -> Stored:
    history, encode = run.history, msgspec.json.encode
    return Stored(
        run.response.id,
        run.plan.tenant,
        history.previous_id,
        history.conversation_id,
        history.conversation_length,
        encode(history.given),
        encode(run.injected),
        encode(run.response),
        encode(run.tracer.trace),
    )


def _name_items(given: list[Item], response_id: str) -> None:
    for index, item in enumerate(given):
        item.id = item.id or item_id(ID_PREFIXES[type(item)], response_id, index, given=True)


def _ends_in_trigger(given: list[Item], *, team: bool) -> bool:
    if not (given and isinstance(given[-1], CompactionTrigger)):
        return False
    if team:
        message = (
            "Compaction on request cannot be combined with 'multi_agent': each agent compacts by itself."
        )
        raise ApiError(message, param="multi_agent", code="unsupported_parameter")
    return True
