"""Writing what one model call says and thinks, to the output and to the team alike."""

from typing import Any

from antiphon.engine.codec import Codec
from antiphon.engine.output import REASONING, SUMMARY, TEXT, Output, TextPart
from antiphon.engine.plan import Plan
from antiphon.team.agent import Agent
from antiphon.team.records import Said, Thought
from antiphon.team.team import Team
from antiphon.wire import items


class Writer:
    """Has at most one item open, so an agent's items close in the order in which they opened."""

    def __init__(self, output: Output, codec: Codec, team: Team, agent: Agent, step: int, plan: Plan) -> None:
        self._output = output
        self._codec = codec
        self._team = team
        self._agent = agent
        self._step = step
        self._summary = plan.request.wants_summary
        self._discreet = plan.discreet
        self._aside: list[str] = []
        """Text that a discreet team seals, because it is not the answer."""
        self._message: tuple[items.Message, TextPart] | None = None
        self._thinking: tuple[items.Reasoning, TextPart] | None = None
        self._late_thoughts: list[str] = []
        self._state: dict[str, Any] = {}

    def text(self, delta: str, *, commentary: bool = False) -> None:
        if self._aside:
            self._aside.append(delta)
            return
        if self._message is None:
            if not (delta := delta.lstrip()):  # Templates leave blank lines around reasoning and calls.
                return
            if self._is_aside(commentary=commentary):
                self._aside.append(delta)
                return
            self._message = self._open_message(commentary=commentary)
        self._message[1].write(delta)

    def reasoning(self, delta: str) -> None:
        if self._message:
            self._late_thoughts.append(delta)
            return
        if self._thinking is None:
            if not (delta := delta.lstrip()):
                return
            item = items.Reasoning([], status="in_progress")
            index = self._output.open(item, self._agent.path, content=[])
            self._thinking = item, TextPart(self._output, index, SUMMARY if self._summary else REASONING)
        self._thinking[1].write(delta)

    def remember(self, key: str, value: Any) -> None:
        self._state[key] = value

    def settle(self) -> None:
        """Close what is open, because a call follows or has gone before."""
        if self._message:
            self._close_message("commentary", "completed")
        elif self._aside:
            self._close_aside()
        self._close_thought()

    def conclude(self, *, cut: bool) -> str | None:
        """Close a step that made no call. Return its text if that is the agent's final answer."""
        if self._aside or (self._message is None and self._is_aside()):
            final = self._agent.parent is not None and self._team.may_finish(self._agent)
            text = self._close_aside()
            return text if final else None
        self._message = self._message or self._open_message()
        final = self._message[0].phase == "final_answer" and self._team.may_finish(self._agent)
        text = self._close_message(
            "final_answer" if final else "commentary", "incomplete" if final and cut else "completed"
        )
        self._close_thought()
        return text if final else None

    def abandon(self) -> None:
        """Close what is open as incomplete, which keeps it out of the context."""
        if self._message:
            self._close_message("commentary", "incomplete")
        if self._thinking:
            item, part = self._thinking
            self._end_reasoning(item, part)
            item.status, self._thinking = "incomplete", None
            self._output.close(part.index)

    def _is_aside(self, *, commentary: bool = False) -> bool:
        return self._discreet and (
            commentary or bool(self._agent.parent) or not self._team.may_finish(self._agent)
        )

    def _close_aside(self) -> str:
        text, self._aside = "".join(self._aside), []
        self._write_thought(text)
        self._team.note(Said(self._agent.path, text, False))
        return text

    def _open_message(self, *, commentary: bool = False) -> tuple[items.Message, TextPart]:
        self._close_thought()
        if self._agent.step_of_text != self._step:
            self._write_thought()
        final = not commentary and self._team.may_finish(self._agent)
        item = items.Message("assistant", [], "in_progress", "final_answer" if final else "commentary")
        return item, TextPart(self._output, self._output.open(item, self._agent.path), TEXT)

    def _close_message(self, phase: items.Phase, status: items.Status) -> str:
        assert self._message is not None
        (item, part), self._message = self._message, None
        text = part.end()
        item.content, item.phase, item.status = [items.output_text(text)], phase, status
        self._output.close(part.index)
        if not item.abandoned:
            self._team.note(Said(self._agent.path, text, phase == "final_answer"))
        return text

    def _close_thought(self) -> None:
        if self._late_thoughts:
            late, self._late_thoughts = "".join(self._late_thoughts), []
            self.reasoning(late)
        if self._thinking or self._state:
            self._write_thought()

    def _write_thought(self, said: str | None = None) -> None:
        """Seal the reasoning, which may be none at all, with the step's number and the backend's state."""
        thought = Thought(self._agent.path, self._step, state=self._state)
        if self._thinking:
            item, part = self._thinking
            index, thought.text = part.index, self._end_reasoning(item, part)
        else:
            item = items.Reasoning([], status="in_progress")
            index = self._output.open(item, self._agent.path)
        item.encrypted_content, item.status = self._codec.thought(thought, said), "completed"
        self._thinking, self._state = None, {}
        self._output.close(index)
        self._team.note(thought)

    def _end_reasoning(self, item: items.Reasoning, part: TextPart) -> str:
        text = part.end()
        item.keep(text, summary=self._summary)
        return text
