"""One response in progress: it hosts a team, and decides when the response is over."""

import asyncio
import time
from collections.abc import Mapping

from antiphon.engine import calls, replay
from antiphon.engine.codec import Codec
from antiphon.engine.history import History, Injected, merge
from antiphon.engine.hosted import Hosted
from antiphon.engine.output import Output
from antiphon.engine.plan import Plan
from antiphon.engine.steps import Steps
from antiphon.team.agent import Agent
from antiphon.team.records import Approval, Call, CallKind, Mail, Result
from antiphon.team.team import Limits, Team
from antiphon.team.tree import Tree
from antiphon.wire.errors import ApiError, internal_error
from antiphon.wire.ids import item_id
from antiphon.wire.items import ID_PREFIXES, Item, ItemReference
from antiphon.wire.response import IncompleteDetails, ResponseStatus, Usage


class Run:
    def __init__(
        self,
        plan: Plan,
        history: History,
        tree: Tree,
        codec: Codec,
        limits: Limits,
        output: Output,
        hosted: Hosted,
    ) -> None:
        self.plan = plan
        self.history = history
        self.output = output
        self.response = output.response
        self.tracer = output.tracer
        self.trace_headers: Mapping[str, str] = {}
        """The caller's, which may name a trace to join."""
        self.hosted = hosted
        self.team = Team(tree, self, limits)
        self.steps = Steps(plan, self.team, output, codec, self._step_ended)
        self.injected: Injected = []
        self.error: ApiError | None = None
        self.linger = 0.0
        """How many seconds the response stays open when only the client can move it on."""
        self._codec = codec
        self._timers: list[asyncio.TimerHandle] = []
        self._lingering: asyncio.TimerHandle | None = None
        self._discovery: asyncio.Task[None] | None = None
        self._ending: asyncio.Future[ResponseStatus] = asyncio.get_running_loop().create_future()

    @property
    def ended(self) -> bool:
        return self._ending.done()

    @property
    def turn(self) -> list[Item]:
        """The items that this response has added to the log."""
        return self.history.given + merge(self.response.output, self.injected)

    async def execute(self) -> None:
        """Run until nothing more can happen, and fill in the response. No model call outlives this.

        The first and the terminal events are left to the caller, who may have to store the response.
        """
        if self.hosted.has_servers and not self.ended:
            log = self.history.earlier + self.turn
            self._discovery = asyncio.create_task(self.hosted.discover(self.plan.toolbox, log))
            await asyncio.wait([self._discovery])
        self._begin()
        status = await self._ending
        self.hosted.release()
        if self.steps.tasks:
            await asyncio.wait(self.steps.tasks)
        response = self.response
        response.status = status
        response.usage = Usage.summed(self.steps.tokens, breakdown=bool(self.plan.request.team))
        if self.team.budget_exhausted:
            response.budget_exhausted = True
        if self.error:
            response.fail(self.error)
        elif status == "incomplete" and self.steps.cut:
            response.incomplete_details = IncompleteDetails(self.steps.cut)
        elif status == "completed":
            response.completed_at = int(time.time())

    def _begin(self) -> None:
        if self.ended:
            return
        try:
            if self._discovery:
                self._discovery.result()
                self.plan.toolbox.first_choice()
            approved = [
                call for _, _, call in self.team.tree.pending.values() if call.kind is CallKind.HOSTED
            ]
            for call in approved:
                self._run_approved(call)
            self._advance()
        except Exception as error:
            self._step_ended(error if isinstance(error, ApiError) else internal_error(error))

    def cancel(self) -> None:
        self.end("cancelled")

    def end(self, status: ResponseStatus) -> None:
        if self.ended:
            return
        self._ending.set_result(status)
        self.steps.stop_all()
        self.hosted.stop()
        self.tracer.close()
        for waiting in (*self._timers, self._lingering, self._discovery):
            if waiting:
                waiting.cancel()

    def check_inject(self, given: list[Item | ItemReference]) -> list[Item]:
        """Raises `ApiError` unless each item answers a call that is pending."""
        return replay.check_outputs(self.team.tree, self._codec, given, self.response.id)

    def inject(self, accepted: list[Item]) -> None:
        """Add what `check_inject` has just accepted. Each agent that has all its outputs goes on at once."""
        for item in accepted:
            index = len(self.history.given) + len(self.injected)
            item.id = item.id or item_id(ID_PREFIXES[type(item)], self.response.id, index, given=True)
            self.injected.append((len(self.response.output), item))
            for record in self._codec.records(item):
                if isinstance(record, Result):
                    self.team.supply(record)
                elif isinstance(record, Approval):
                    self.team.tree.apply(record)
                    self._run_approved(self.team.tree.pending[record.call_id].call)
        self._advance()

    def _run_approved(self, call: Call) -> None:
        offer = self.plan.toolbox.offers.get(call.name)
        if offer is None or offer.kind is CallKind.FUNCTION or offer.sole:
            raise ApiError(f"The approved tool {call.name[:100]!r} is not in 'tools'.", param="tools")
        self.hosted.start(call, offer, self._supply, approved=True)

    def _advance(self) -> None:
        if self.ended:
            return
        self.team.advance()
        if self._lingering:
            self._lingering.cancel()
        if not self.team.idle or self.hosted.running:
            return
        status: ResponseStatus = "incomplete" if self.steps.cut else "completed"
        if self.linger and self.team.tree.pending:
            self._lingering = asyncio.get_running_loop().call_later(self.linger, self.end, status)
        else:
            self.end(status)

    def _step_ended(self, error: ApiError | None) -> None:
        if error is None:
            self._advance()
        elif not self.ended:
            self.error = error
            self.end("failed")

    def _supply(self, result: Result) -> None:
        self.team.supply(result)
        self._advance()

    # The team's host.

    def log_call(self, call: Call) -> None:
        if call.kind is CallKind.ACTION:
            self.output.close(self.output.open(self._codec.action(call), call.agent, arguments=""))
        elif call.kind is CallKind.HOSTED:
            self.hosted.start(call, self.plan.toolbox.offers[call.name], self._supply)
        else:
            calls.ask_client(self.output, call, self.plan.toolbox.offers[call.name])

    def log_result(self, call: Call, text: str) -> None:
        self.output.close(self.output.open(self._codec.action_output(call, text), call.agent, output=[]))

    def log_mail(self, mail: Mail) -> None:
        self.tracer.post(mail)
        self.output.close(self.output.open(self._codec.mail(mail), mail.agent, content=[]))

    def log_rest(self, agent: Agent) -> None:
        state = self.team.state_of(agent)
        if state == "idle":
            self.tracer.leave(agent.path)
        else:
            calls = agent.step.calls if agent.step and state == "tool" else ()
            names = dict.fromkeys(call.name for call in calls if call.kind is CallKind.FUNCTION)
            self.tracer.stay(agent.path, state, ", ".join(names))

    def start_step(self, agent: Agent, step: int, *, last: bool) -> None:
        self.steps.start(agent, step, last=last)

    def stop_step(self, agent: Agent) -> None:
        self.steps.stop(agent)

    def set_timer(self, call: Call, seconds: float) -> None:
        self._timers.append(asyncio.get_running_loop().call_later(seconds, self._time_out, call))

    def _time_out(self, call: Call) -> None:
        self.team.time_out(call)
        self._advance()
