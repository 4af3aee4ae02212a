"""A model whose every reply is either calls or an answer, because a schema allows nothing else."""

from msgspec.structs import replace

from antiphon.backends.base import Finish, Model, Prompt, Sink
from antiphon.backends.constrained.prompt import describe, remind, reply_schema, transcribe
from antiphon.backends.constrained.reply import Reply
from antiphon.team import actions
from antiphon.team.records import CallKind, Entry, Input
from antiphon.wire.request import JsonSchema
from antiphon.wire.response import Tokens
from antiphon.wire.tools import FunctionTool


class ConstrainedModel:
    """It narrows the schema to the calls that make sense, and never the prompt, which stays cached.

    Given the chance, the smallest models spawn without end. With `flat_teams` only root spawns, once in a
    turn, and then waits for all.
    """

    def __init__(self, inner: Model) -> None:
        self.name = inner.name
        self.profile = replace(inner.profile, tools_with_schema=False, forced_tool_choice=True)
        self._inner = inner

    async def window(self) -> int | None:
        return await self._inner.window()

    async def count(self, prompt: Prompt) -> int:
        return await self._inner.count(self._plain(prompt)[0])

    def _plain(self, prompt: Prompt) -> tuple[Prompt, list[FunctionTool]]:
        """The prompt with its tools and calls as text, and the tools that it describes."""
        flat = self.profile.flat_teams
        tools = [
            tool for tool in prompt.tools if not flat or tool not in actions.TOOLS or tool is actions.SPAWN
        ]
        system = f"{prompt.system}\n\n{describe(tools)}".lstrip() if tools else prompt.system
        reminded = flat and prompt.subagent and any(tool is not actions.SPAWN for tool in tools)
        entries = transcribe(
            remind(prompt.entries) if reminded else prompt.entries, as_json=bool(tools), flat=flat
        )
        return replace(prompt, system=system, entries=entries, tools=[], choice="auto"), tools

    async def generate(self, prompt: Prompt, sink: Sink) -> Finish:
        flat = self.profile.flat_teams
        plain, tools = self._plain(prompt)
        if not tools:
            return await self._inner.generate(plain, sink)
        made = _calls_this_turn(prompt.entries)
        forced = isinstance(prompt.choice, list)
        if prompt.choice != "auto":
            tools, made = [tool for tool in tools if forced and tool.name in prompt.choice], set()
        if flat and (prompt.subagent or any(name == actions.SPAWN.name for name, _ in made)):
            tools = [tool for tool in tools if tool is not actions.SPAWN]
        plain.fans_out = actions.SPAWN in tools
        spent = Tokens()
        while True:
            plain.format = JsonSchema("reply", reply_schema(tools, may_answer=not forced, flat=flat))
            calls = _Calls(sink, made)
            reply = Reply(sink, calls.add)
            finish = await self._inner.generate(plain, reply)
            reply.end()
            finish.tokens.add(spent)
            if flat and plain.fans_out and actions.SPAWN.name in calls.passed:
                sink.call("wait_agent", '{"until":"all"}')
            # No schema can forbid one value of a free argument, so a tool that was only repeated goes.
            rest = [tool for tool in tools if tool.name not in calls.repeated]
            if calls.passed or rest == tools:
                return finish
            tools, spent = rest, finish.tokens
            spent.model_calls += 1


class _Calls:
    """Passes on the calls that are new."""

    def __init__(self, sink: Sink, made: set[tuple[str, str | None]]) -> None:
        self.passed: set[str] = set()
        self.repeated: set[str] = set()
        self._sink = sink
        self._made = made

    def add(self, name: str, arguments: str | None) -> None:
        if (name, arguments) in self._made:
            self.repeated.add(name)
        else:
            self._made.add((name, arguments))
            self.passed.add(name)
            self._sink.call(name, arguments)


def _calls_this_turn(entries: list[Entry]) -> set[tuple[str, str | None]]:
    made: set[tuple[str, str | None]] = set()
    for entry in reversed(entries):
        if isinstance(entry, Input):
            if entry.opens_turn:
                break
        else:
            made.update(
                (call.name, call.arguments)
                for call in entry.calls
                if not (call.kind is CallKind.ACTION and call.name == "wait_agent")
            )
    return made
