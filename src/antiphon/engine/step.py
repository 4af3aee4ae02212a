"""One model call of one agent, from its prompt to its effect on the team."""

from typing import Any

from msgspec.structs import replace

from antiphon.backends.base import Finish, Prompt
from antiphon.engine.calls import identify
from antiphon.engine.output import Output
from antiphon.engine.plan import Plan
from antiphon.engine.toolbox import Offer
from antiphon.engine.writer import Writer
from antiphon.team import records, texts
from antiphon.team.agent import Agent
from antiphon.team.perform import perform
from antiphon.team.records import Call, CallKind, Input
from antiphon.team.team import Team
from antiphon.wire.ids import new_call_id
from antiphon.wire.response import Tokens


class Step:
    """The sink for a model's output. Each call runs as soon as it is whole."""

    def __init__(
        self,
        plan: Plan,
        team: Team,
        agent: Agent,
        number: int,
        writer: Writer,
        tokens: Tokens,
        output: Output,
    ) -> None:
        self.agent = agent
        self.writer = writer
        self.calls = 0
        self.complaint: str | None = None
        """Why a call was dropped, in words for the model."""
        self.size = 0.0
        """The estimated tokens of its prompt."""
        self._plan = plan
        self._output = output
        self._team = team
        self._number = number
        self._tokens = tokens
        self._draft: list[str] | None = None
        self._accepts_calls = True
        self._called_function = False

    async def run(self, prompt: Prompt) -> Finish:
        """Raises `BackendError`."""
        plan, wanted = self._plan, self._plan.request.json_format
        if wanted and self.agent.parent is None:
            if not plan.formats_apart:
                prompt.format = wanted
            elif prompt.choice == "none":
                prompt.format, prompt.tools = wanted, []
            else:
                return await self._draft_then_format(prompt)
        return await self._generate(prompt)

    def abandon(self) -> None:
        self.writer.abandon()

    async def _generate(self, prompt: Prompt) -> Finish:
        self._accepts_calls = bool(prompt.tools) and prompt.choice != "none"
        self._tokens.model_calls += 1
        finish = await self._plan.model.generate(prompt, self)
        self._tokens.add(finish.tokens)
        if not finish.tokens.model_calls:  # Else the count is that of several prompts.
            self._plan.gauge.correct(self.size, finish.tokens.input_tokens)
        return finish

    async def _draft_then_format(self, prompt: Prompt) -> Finish:
        """Hold text back until it is known to be commentary, or else have it rewritten to the schema."""
        draft: list[str] = []
        self._draft = draft
        finish = await self._generate(prompt)
        if self.calls or self.complaint or not self._team.may_finish(self.agent):
            self._release_draft()
            return finish
        self._draft = None
        entries = [*prompt.entries, records.Step(0, text="".join(draft)), Input([texts.FORMAT_ANSWER])]
        return await self._generate(
            replace(prompt, entries=entries, tools=[], choice="auto", format=self._plan.request.json_format)
        )

    def _release_draft(self) -> None:
        if self._draft:
            self.writer.text("".join(self._draft), commentary=True)
            self._draft.clear()

    def text(self, delta: str) -> None:
        if self._draft is None:
            self.writer.text(delta)
        else:
            self._draft.append(delta)

    def reasoning(self, delta: str) -> None:
        self.writer.reasoning(delta)

    def remember(self, key: str, value: Any) -> None:
        self.writer.remember(key, value)

    def call(self, name: str, arguments: str | None) -> None:
        """After one call is dropped so are the rest, which may depend on it."""
        if not self._accepts_calls:
            return
        toolbox = self._plan.toolbox
        if name in toolbox.actions:
            call = self._log(None, name, arguments or "{}")
            if arguments is None:
                self._team.resolve(call, f"Error: {texts.BAD_ARGUMENTS}.")
            else:
                perform(self._team, call)
            self._team.advance()
        elif not (offer := toolbox.offers.get(name)) or (arguments := offer.accept(arguments)) is None:
            reason = texts.BAD_ARGUMENTS if offer else texts.NO_SUCH_TOOL
            self.complaint = texts.DROPPED_CALL.format(tool=name[:100], reason=reason)
            self._accepts_calls = False
        elif self._called_function and self._plan.request.parallel_tool_calls is False:
            self._accepts_calls = False
        else:
            self._called_function = True
            self._log(offer, name, arguments)

    def _log(self, offer: Offer | None, name: str, arguments: str) -> Call:
        self._release_draft()
        self.writer.settle()
        place = self._number, self.calls
        if offer is None:
            call = Call(self.agent.path, new_call_id(*place), CallKind.ACTION, name, arguments, *place)
        else:
            call = Call(
                self.agent.path, identify(self._output, offer, *place), offer.kind, name, arguments, *place
            )
        self.calls += 1
        self._team.call(call)
        return call
