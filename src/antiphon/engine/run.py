"""One response in progress: the tasks, timers and output behind a team."""

import asyncio
import logging
import time
from collections import Counter, defaultdict
from functools import partial

from antiphon.backends.base import BackendError, BrokenStreamError, Finish
from antiphon.engine.codec import Codec
from antiphon.engine.output import Output
from antiphon.engine.plan import Plan
from antiphon.engine.step import Step
from antiphon.engine.writer import Writer
from antiphon.team import texts
from antiphon.team.agent import Agent
from antiphon.team.records import Call, CallKind, Input, Mail, MailKind
from antiphon.team.team import Limits, Team
from antiphon.team.tree import Tree
from antiphon.wire import items
from antiphon.wire.errors import ApiError
from antiphon.wire.response import (
    IncompleteDetails,
    IncompleteReason,
    Response,
    ResponseError,
    ResponseStatus,
    Tokens,
    Usage,
)

_log = logging.getLogger(__name__)

_RETRIES = 2
"""How many more model calls an agent gets after calls that broke or were unusable, in a row."""


class Run:
    def __init__(self, plan: Plan, tree: Tree, codec: Codec, limits: Limits, given: list[items.Item]) -> None:
        self.plan = plan
        self.input = given
        self.response = Response.opening(plan.request, plan.model.name)
        self.output = Output(self.response, attributed=bool(plan.request.team))
        self.team = Team(tree, self, limits)
        self.error: ApiError | None = None
        self.tokens: dict[str, Tokens] = defaultdict(Tokens)
        self.codec = codec
        self._steps: dict[Agent, tuple[Step, asyncio.Task[Finish]]] = {}
        self._tasks: set[asyncio.Task[Finish]] = set()
        self._timers: list[asyncio.TimerHandle] = []
        self._faults: Counter[Agent] = Counter()
        self._complaints: dict[Agent, str] = {}
        self._choice = plan.toolbox.first_choice
        self._cut: IncompleteReason | None = None
        self._ending: asyncio.Future[ResponseStatus] = asyncio.get_running_loop().create_future()

    async def execute(self) -> None:
        """Run until nothing more can happen, and fill in the response. No task outlives this call.

        The terminal event is left to the caller, who may have to store the response first.
        """
        self.output.announce("created")
        self.output.announce("in_progress")
        self._advance()
        status = await self._ending
        if self._tasks:
            await asyncio.wait(self._tasks)
        response = self.response
        response.status = status
        response.usage = Usage.summed(self.tokens, breakdown=bool(self.plan.request.team))
        if self.team.budget_exhausted:
            response.budget_exhausted = True
        if self.error:
            self.fail(self.error)
        elif status == "incomplete" and self._cut:
            response.incomplete_details = IncompleteDetails(self._cut)
        elif status == "completed":
            response.completed_at = int(time.time())

    def cancel(self) -> None:
        self._end("cancelled")

    def fail(self, error: ApiError) -> None:
        """Mark an ended response as failed."""
        self.error = error
        response = self.response
        response.status, response.error, response.completed_at = "failed", ResponseError.of(error), None

    def _end(self, status: ResponseStatus) -> None:
        if self._ending.done():
            return
        self._ending.set_result(status)
        for agent in list(self._steps):
            self.stop_step(agent)
        for timer in self._timers:
            timer.cancel()

    def _advance(self) -> None:
        if self._ending.done():
            return
        self.team.advance()
        if self.team.idle:
            self._end("incomplete" if self._cut else "completed")

    # The team's host.

    def log_call(self, call: Call) -> None:
        output = self.output
        if call.kind is CallKind.ACTION:
            index = output.open(self.codec.action(call), call.agent, arguments="")
        else:
            item = items.FunctionCall(call.id, call.name, call.arguments, "completed")
            index = output.open(item, call.agent, arguments="", status="in_progress")
            output.progress(index, "response.function_call_arguments.delta", delta=call.arguments)
            output.progress(
                index, "response.function_call_arguments.done", name=call.name, arguments=call.arguments
            )
        output.close(index)

    def log_result(self, call: Call, text: str) -> None:
        self.output.close(self.output.open(self.codec.action_output(call, text), call.agent, output=[]))

    def log_mail(self, mail: Mail) -> None:
        self.output.close(self.output.open(self.codec.mail(mail), mail.agent, content=[]))

    def start_step(self, agent: Agent, step: int, *, last: bool) -> None:
        plan = self.plan
        prompt = plan.prompt(agent.view(step))
        prompt.subagent = agent.parent is not None
        if complaint := self._complaints.pop(agent, None):
            prompt.entries.append(Input([complaint]))
        if last:
            prompt.entries.append(Input([texts.BUDGET_ANSWER]))
            prompt.choice = "none"
        elif agent.parent is None:
            prompt.choice = self._choice
        writer = Writer(self.output, self.codec, self.team, agent, step, summary=plan.request.wants_summary)
        sink = Step(plan, self.team, agent, step, writer, self.tokens[agent.path])
        task = asyncio.create_task(sink.run(prompt))
        self._steps[agent] = sink, task
        self._tasks.add(task)
        task.add_done_callback(partial(self._step_ended, sink))

    def stop_step(self, agent: Agent) -> None:
        if agent in self._steps:
            step, task = self._steps.pop(agent)
            step.writer.abandon()
            task.cancel()

    def set_timer(self, call: Call, seconds: float) -> None:
        self._timers.append(asyncio.get_running_loop().call_later(seconds, self._time_out, call))

    def _time_out(self, call: Call) -> None:
        self.team.time_out(call)
        self._advance()

    # How steps end.

    def _step_ended(self, step: Step, task: asyncio.Task[Finish]) -> None:
        self._tasks.remove(task)
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if self._steps.get(step.agent) != (step, task):  # It was stopped.
            return
        del self._steps[step.agent]
        if step.agent.parent is None and (step.calls or not (error or step.complaint)):
            self._choice = "auto"
        try:
            if error is None:
                self._step_finished(step, task.result())
            else:
                step.writer.abandon()
                self._step_failed(step.agent, error)
            self._advance()
        except Exception as fault:  # Nothing awaits a callback, so the client would wait for ever.
            self.error = _internal(fault)
            self._end("failed")

    def _step_finished(self, step: Step, finish: Finish) -> None:
        agent, answer = step.agent, None
        if step.calls:
            step.writer.settle()
        elif step.complaint and not finish.cut:
            step.writer.abandon()
        else:
            answer = step.writer.conclude(cut=bool(finish.cut))
        if agent.parent is None:
            self._cut = finish.cut if answer is not None or not self.plan.request.team else None
        if step.complaint and answer is None:
            self._complaints[agent] = step.complaint
            if not step.calls and not finish.cut:
                message = f"The model {self.plan.model.name} keeps making unusable calls. {step.complaint}"
                self._step_failed(agent, BrokenStreamError(message, status=502, code="invalid_tool_call"))
                return
        self._faults.pop(agent, None)
        self.team.end_step(agent, answer + texts.CUT_ANSWER if answer is not None and finish.cut else answer)

    def _step_failed(self, agent: Agent, error: BaseException) -> None:
        if isinstance(error, BrokenStreamError) and self._faults[agent] < _RETRIES:
            self._faults[agent] += 1
            self.team.end_step(agent)
            return
        self._faults.pop(agent, None)
        cause = error if isinstance(error, BackendError) else _internal(error)
        if agent.parent:
            self.team.end_turn(agent, MailKind.FAILURE, cause.message)
        else:
            self.error = cause
            self._end("failed")


def _internal(error: BaseException) -> ApiError:
    _log.error("A step failed unexpectedly", exc_info=error)
    return ApiError("The server had an internal error.", status=500, code="server_error")
