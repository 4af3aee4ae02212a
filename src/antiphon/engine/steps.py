"""The model calls of one response: starting them, and what follows when one ends."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from antiphon.backends.base import BackendError, BrokenStreamError, Finish, OverflowedContextError, Prompt
from antiphon.engine.codec import Codec
from antiphon.engine.compaction import Compaction, removable
from antiphon.engine.output import Output
from antiphon.engine.plan import Plan
from antiphon.engine.step import Step
from antiphon.engine.trace import Span
from antiphon.engine.writer import Writer
from antiphon.team import texts
from antiphon.team.agent import Agent
from antiphon.team.records import Input, MailKind
from antiphon.team.team import Team
from antiphon.wire.errors import ApiError, internal_error
from antiphon.wire.response import IncompleteReason, Tokens

_RETRIES = 2
"""How many more model calls an agent gets after calls that broke or were unusable, in a row."""


class Steps:
    """`ended` is called after each step, with the error if it fails the response."""

    def __init__(
        self, plan: Plan, team: Team, output: Output, codec: Codec, ended: Callable[[ApiError | None], None]
    ) -> None:
        self.tokens: dict[str, Tokens] = defaultdict(Tokens)
        self.tasks: set[asyncio.Task[Any]] = set()
        self.cut: IncompleteReason | None = None
        """Why root's last words were cut off."""
        self.choice_made = False
        """Whether root has made the call that `tool_choice` binds."""
        self.compacts_only = False
        self._plan = plan
        self._team = team
        self._output = output
        self._codec = codec
        self._ended = ended
        self._current: dict[Agent, tuple[Step | Compaction, asyncio.Task[Any]]] = {}
        self._faults: Counter[Agent] = Counter()
        self._complaints: dict[Agent, str] = {}
        self._overflows: dict[Agent, float] = {}
        """For an agent whose last call did not fit, the estimated size of that."""
        self._compacted: set[Agent] = set()
        """The agents that have made no call since their compaction."""

    def start(self, agent: Agent, number: int, *, last: bool) -> None:
        plan, tokens = self._plan, self.tokens[agent.path]
        prompt = plan.prompt(agent.view(number))
        prompt.subagent = agent.parent is not None
        if room := self._room_to_compact(agent, prompt):
            compaction = Compaction(plan, self._team, agent, number, self._output, self._codec, tokens)
            self._launch(compaction, compaction.run(prompt, room))
            return
        if complaint := self._complaints.pop(agent, None):
            prompt.entries.append(Input([complaint]))
        if last:
            prompt.entries.append(Input([texts.BUDGET_ANSWER]))
            prompt.choice = "none"
        elif agent.parent is None and not self.choice_made:
            prompt.choice = plan.toolbox.first_choice()
        writer = Writer(self._output, self._codec, self._team, agent, number, plan)
        step = Step(plan, self._team, agent, number, writer, tokens, self._output)
        step.size = plan.gauge.size(prompt) if plan.compacts else 0
        self._launch(step, step.run(prompt))

    def _room_to_compact(self, agent: Agent, prompt: Prompt) -> float | None:
        """If the agent must compact first, the size of the largest prompt that is thought to fit."""
        plan = self._plan
        if not (plan.compacts or self.compacts_only) or agent in self._compacted:
            return None
        if refused := self._overflows.pop(agent, None):
            return min(refused, plan.window or refused)
        size = plan.gauge.size(prompt)
        # Next to a task that fills the window by itself, compacting after every step would free nothing.
        worthwhile = (
            size > plan.threshold and plan.gauge.size_of(removable(prompt.entries)) > plan.threshold / 8
        )
        if worthwhile or self.compacts_only:
            return plan.window or size * 1.5
        return None

    def _launch(self, step: Step | Compaction, work: Coroutine[Any, Any, Any]) -> None:
        task = asyncio.create_task(work)
        self._current[step.agent] = step, task
        span = self._output.tracer.enter(step.agent.path, "model" if isinstance(step, Step) else "compaction")
        self.tasks.add(task)
        task.add_done_callback(partial(self._task_ended, step, span))

    def stop(self, agent: Agent) -> None:
        if agent in self._current:
            step, task = self._current.pop(agent)
            step.abandon()
            task.cancel()

    def stop_all(self) -> None:
        for agent in list(self._current):
            self.stop(agent)

    def _task_ended(self, step: Step | Compaction, span: Span, task: asyncio.Task[Any]) -> None:
        self.tasks.remove(task)
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        if self._current.get(step.agent) != (step, task):  # It was stopped.
            return
        del self._current[step.agent]
        span.failed = error is not None
        if (
            isinstance(step, Step)
            and step.agent.parent is None
            and (step.calls or not (error or step.complaint))
        ):
            self.choice_made = True
        try:
            fatal = None
            if error is not None:
                step.abandon()
                fatal = self._failed(step, error)
            elif isinstance(step, Step):
                span.tokens = task.result().tokens
                fatal = self._finished(step, task.result())
            else:
                step.conclude(task.result())
                self._compacted.add(step.agent)
                self._team.tree.answered = self.compacts_only or self._team.tree.answered
                self._team.end_step(step.agent)
            self._ended(fatal)
        except Exception as fault:  # Nothing awaits a callback, so the client would wait for ever.
            self._ended(internal_error(fault))

    def _finished(self, step: Step, finish: Finish) -> ApiError | None:
        agent, answer = step.agent, None
        self._compacted.discard(agent)
        if step.calls:
            step.writer.settle()
        elif step.complaint and not finish.cut:
            step.abandon()
        else:
            answer = step.writer.conclude(cut=bool(finish.cut))
        if agent.parent is None:
            self.cut = finish.cut if answer is not None or not self._plan.request.team else None
        if step.complaint and answer is None:
            self._complaints[agent] = step.complaint
            if not step.calls and not finish.cut:
                message = f"The model {self._plan.model.name} keeps making unusable calls. {step.complaint}"
                return self._failed(step, BrokenStreamError(message, status=502, code="invalid_tool_call"))
        self._faults.pop(agent, None)
        self._team.end_step(agent, answer + texts.CUT_ANSWER if answer is not None and finish.cut else answer)
        return None

    def _failed(self, step: Step | Compaction, error: BaseException) -> ApiError | None:
        agent = step.agent
        if isinstance(error, OverflowedContextError) and isinstance(step, Step) and self._may_compact(agent):
            self._overflows[agent] = step.size
        elif isinstance(error, BrokenStreamError) and self._faults[agent] < _RETRIES:
            self._faults[agent] += 1
        else:
            self._faults.pop(agent, None)
            self._compacted.discard(agent)
            cause = error if isinstance(error, BackendError) else internal_error(error)
            if agent.parent is None:
                return cause
            self._team.end_turn(agent, MailKind.FAILURE, cause.message)
            return None
        self._team.end_step(agent)
        return None

    def _may_compact(self, agent: Agent) -> bool:
        return (
            self._plan.compacts
            and agent not in self._compacted
            and bool(removable(agent.view(agent.next_step)))
        )
