"""Making room in one agent's context."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from antiphon.backends.base import OverflowedContextError, Prompt, Transcript
from antiphon.engine.codec import Codec
from antiphon.engine.gauge import BYTES_PER_TOKEN
from antiphon.engine.output import Output
from antiphon.engine.plan import Plan
from antiphon.team import texts
from antiphon.team.agent import Agent
from antiphon.team.perform import status_of
from antiphon.team.records import CallKind, Compacted, Entry, Input, Step, text_of
from antiphon.team.team import Team
from antiphon.wire import items
from antiphon.wire.response import Tokens

_SHORTEST_PART = 500
_MOST_LISTED = 100


def removable(entries: list[Entry]) -> list[Entry]:
    """The entries of a context that compaction need not keep as they are."""
    task = _task_of(entries)
    return [
        entry for entry in entries if entry is not task and not (isinstance(entry, Input) and entry.developer)
    ]


class Compaction:
    """A step that swaps the context for the model's notes on it.

    Developer messages and the current task stay word for word, as does unread mail while it fits.
    """

    def __init__(
        self, plan: Plan, team: Team, agent: Agent, number: int, output: Output, codec: Codec, tokens: Tokens
    ) -> None:
        self.agent = agent
        self._plan = plan
        self._team = team
        self._number = number
        self._output = output
        self._codec = codec
        self._tokens = tokens
        # Until the step ends its item holds nothing, so a run that is cut off leaves the context as it was.
        self._item = items.Compaction(codec.compacted(None))
        self._index = output.open(self._item, agent.path)
        output.progress(self._index, "response.compaction.compacting")
        self._roster = self._list_subagents()  # Now, or it would tell of outcomes that are not yet read.

    async def run(self, prompt: Prompt, room: float) -> Compacted:
        """`room` is the size of the largest prompt that is thought to fit. Raises `BackendError`."""
        gauge, entries = self._plan.gauge, prompt.entries
        task = _task_of(entries)
        read = len(entries)
        while read and isinstance(entries[read - 1], Input):
            if entries[read - 1] is not task and gauge.size_of(entries[read - 1 :]) > room / 3:
                break
            read -= 1
            if entries[read] is task:
                break
        past, unread = entries[:read], [entry for entry in entries[read:] if isinstance(entry, Input)]
        notes = await self._notes(replace(prompt, entries=past), task, room) if past else ""
        lines = [texts.NOTES.format(notes=notes), *self._roster]
        context = [entry for entry in past if isinstance(entry, Input) and entry.developer]
        if task and any(entry is task for entry in past):
            context += Input(["\n".join([*lines, texts.TASK_FOLLOWS])]), task
        else:
            context.append(Input(["\n".join(lines)]))
        bare = [replace(entry, encoded=None, tokens=0) for entry in context + unread]
        return Compacted(self.agent.path, self._number, self._team.tree.preamble, bare)

    def conclude(self, record: Compacted) -> None:
        self._item.encrypted_content = self._codec.compacted(record)
        self._output.close(self._index)
        self._team.note(record)

    def abandon(self) -> None:
        self._output.close(self._index)

    async def _notes(self, prompt: Prompt, task: Input | None, room: float) -> str:
        """Ask at the end of the cached context if that fits, and else go through it a part at a time."""
        sampling = replace(prompt.sampling, max_output_tokens=max(100, min(int(room / 6), 8000)))
        prompt = replace(prompt, sampling=sampling, choice="none")
        if self._plan.gauge.size(prompt) < room * 0.8:
            try:
                if notes := await self._ask(
                    replace(prompt, entries=[*prompt.entries, Input([texts.SUMMARIZE])])
                ):
                    return notes
            except OverflowedContextError:
                pass
        log = "\n".join(_transcribe([entry for entry in prompt.entries if entry is not task])).encode()
        notes, start, width = "", 0, int(room / 2 / self._plan.gauge.scale * BYTES_PER_TOKEN)
        while start < len(log):
            part = log[start : start + max(width, _SHORTEST_PART)].decode(errors="ignore").encode()
            brief = text_of(task.parts)[: width // 8] if task else ""
            question = texts.SUMMARIZE_PART.format(task=brief, notes=notes, part=part.decode())
            try:
                notes = (
                    await self._ask(replace(prompt, system="", tools=[], entries=[Input([question])]))
                    or notes
                )
                start += len(part)
            except OverflowedContextError:
                if width <= _SHORTEST_PART:
                    raise
                width //= 2
        return notes

    async def _ask(self, prompt: Prompt) -> str:
        transcript = Transcript()
        self._tokens.model_calls += 1
        self._tokens.add((await self._plan.model.generate(prompt, transcript)).tokens)
        return "".join(transcript.pieces).strip()

    def _list_subagents(self) -> list[str]:
        team = self._team
        owed: dict[Agent, list[str]] = {}
        for agent, _, call in team.tree.pending.values():
            if call.kind is not CallKind.ACTION:
                owed.setdefault(agent, []).append(call.name)
        children = sorted(self.agent.children.values(), key=lambda child: not team.is_active(child))
        lines = []
        for child in islice(children, _MOST_LISTED):
            status = status_of(team, child)
            line = f"- {child.path}: {status if isinstance(status, str) else next(iter(status))}"
            lines.append(f"{line}, waiting for {', '.join(owed[child])}" if child in owed else line)
        if len(children) > _MOST_LISTED:
            lines.append(f"- and {len(children) - _MOST_LISTED} more")
        return [texts.SUBAGENTS, *lines] if lines else []


def _task_of(entries: list[Entry]) -> Input | None:
    return next((entry for entry in reversed(entries) if isinstance(entry, Input) and entry.opens_turn), None)


def _transcribe(entries: list[Entry]) -> Iterator[str]:
    for entry in entries:
        if not isinstance(entry, Step):
            yield f"[received] {text_of(entry.parts)}"
            continue
        if entry.text:
            yield f"[said] {entry.text}"
        for call in entry.calls:
            yield f"[called] {call.name}{call.arguments}\n[result] {text_of(entry.results[call.id])}"
