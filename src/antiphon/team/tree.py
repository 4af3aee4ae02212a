"""The agent tree that a log of records determines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, Self, assert_never

from antiphon.team import actions
from antiphon.team.agent import Agent
from antiphon.team.records import (
    OUTCOMES,
    ROOT,
    Approval,
    Call,
    CallKind,
    Compacted,
    Input,
    Mail,
    MailKind,
    Record,
    Result,
    Said,
    Step,
    Thought,
    text_of,
)


class LogError(Exception):
    """A record that no team could have produced."""

    def __init__(self, message: str, record: Record) -> None:
        super().__init__(message)
        self.record = record


class Pending(NamedTuple):
    agent: Agent
    step: Step
    call: Call


class Tree:
    """A live team and a replayed one change through the same `apply`, so they cannot drift apart."""

    def __init__(self) -> None:
        self.root = Agent(ROOT)
        self.agents = {ROOT: self.root}
        self.preamble: list[str] = []
        """Developer messages from before the first user message. They join the system text."""
        self.pending: dict[str, Pending] = {}
        """The calls that have no result yet, by id."""
        self.serial = 0
        self.run = 0
        self.model_calls = 0
        """How many model calls of the current run left a trace in the log."""
        self.answered = False
        """Whether root's final answer is the last thing that happened to it."""

    @classmethod
    def fold(cls, log: Iterable[Record]) -> Self:
        """Rebuild a tree. Raises `LogError`.

        Records of an agent whose spawn is not in the log are ignored, except mail, which must not vanish.
        """
        tree = cls()
        for run in tree._runs(log):
            # A parent's records create its children, so shorter paths go first.
            for path in sorted(run, key=len):
                for record in run[path]:
                    if path in tree.agents:
                        tree.apply(record)
                    elif isinstance(record, Mail):
                        raise LogError(f"The recipient '{path}' is not an agent of this team.", record)
        return tree

    def _runs(self, log: Iterable[Record]) -> Iterator[dict[str, list[Record]]]:
        """Cut the log at each user message, and group each piece by agent."""
        run: dict[str, list[Record]] = defaultdict(list)
        callers: dict[str, str] = {}
        serials: set[int] = set()
        for record in log:
            match record:
                case Input(opens_turn=True) if record.agent == ROOT:
                    yield run
                    run, serials = defaultdict(list), set()
                case Call():
                    callers[record.id] = record.agent
                case Mail():
                    record.serial = record.serial or self.serial + 1
                    if record.serial in serials:
                        raise LogError("This agent message appears more than once.", record)
                    serials.add(record.serial)
                    self.serial = max(self.serial, record.serial)
            path = (
                callers.get(record.call_id, ROOT) if isinstance(record, Result | Approval) else record.agent
            )
            run[path].append(record)
        yield run

    def apply(self, record: Record) -> None:
        """Add one record, of an agent that exists. Raises `LogError`."""
        if isinstance(record, Result):
            self._resolve(record)
            return
        if isinstance(record, Approval):
            self._approve(record)
            return
        agent = self.agents[record.agent]
        previous = agent.step
        match record:
            case Call():
                self._call(agent, record)
            case Mail():
                self._deliver(agent, record)
            case Said():
                agent.say(record.text)
                if agent is self.root:
                    self.answered = record.final
            case Thought():
                agent.think(record)
            case Input():
                self._tell(agent, record)
            case Compacted():
                agent.compact(record)
                self.preamble += [text for text in record.preamble if text not in self.preamble]
                self.model_calls += 1
            case _:
                assert_never(record)
        if agent.step is not None and agent.step is not previous:
            self.model_calls += 1

    def _tell(self, agent: Agent, message: Input) -> None:
        if agent is self.root:
            self.answered = False
            if message.developer and not agent.context and not agent.inbox:
                self.preamble.append(text_of(message.parts))
                return
            if message.opens_turn:
                self.run += 1
                self.model_calls = 0
                for other in self.agents.values():
                    if other.has_turn or other.owed:
                        self._involve(other)
        agent.tell(message)

    def _call(self, agent: Agent, call: Call) -> None:
        if call.id in self.pending:
            raise LogError(f"Duplicate tool call with call_id {call.id}.", call)
        self.pending[call.id] = Pending(agent, agent.call(call), call)
        if call.kind is not CallKind.ACTION:
            agent.owed += 1
        elif call.name == "wait_agent":
            agent.waits.append(call)
        if agent is self.root:
            self.answered = False

    def _resolve(self, result: Result) -> None:
        if result.call_id not in self.pending:
            raise LogError(self._why_not_pending(result.call_id), result)
        agent, step, call = self.pending.pop(result.call_id)
        step.results[call.id] = result.parts
        if call.kind is not CallKind.ACTION:
            agent.owed -= 1
        elif call.name == "wait_agent":
            agent.waits.remove(call)
        elif call.name == "spawn_agent" and text_of(result.parts).startswith("{"):  # An error is plain text.
            with suppress(actions.ActionError):
                self._spawn(agent, actions.parse(actions.Spawn, call.arguments))

    def _approve(self, approval: Approval) -> None:
        pending = self.pending.get(approval.call_id)
        if pending is None or pending.call.kind is not CallKind.UNAPPROVED:
            raise LogError(f"No open approval request has the id {approval.call_id}.", approval)
        pending.call.kind = CallKind.HOSTED

    def has_result(self, call_id: str) -> bool:
        return any(
            isinstance(entry, Step) and call_id in entry.results
            for agent in self.agents.values()
            for entry in agent.context
        )

    def _why_not_pending(self, call_id: str) -> str:
        if self.has_result(call_id):
            return f"Tool call '{call_id}' already has an output."
        return f"No tool call found for function call output with call_id {call_id}."

    def _spawn(self, parent: Agent, spawn: actions.Spawn) -> None:
        path = f"{parent.path}/{spawn.task_name}"
        replaced = [self.agents[path]] if path in self.agents else []
        for agent in replaced:
            replaced += agent.children.values()
            del self.agents[agent.path]
        self.agents[path] = parent.children[path] = Agent(path, parent, parent.fork(spawn.turns))

    def _deliver(self, agent: Agent, mail: Mail) -> None:
        self.serial = max(self.serial, mail.serial)
        self._involve(agent)
        agent.receive(mail)
        if mail.kind in OUTCOMES and mail.author in agent.children:
            agent.children[mail.author].outcome = mail
            self.model_calls += mail.kind is MailKind.FAILURE

    def _involve(self, agent: Agent | None) -> None:
        while agent is not None and agent.run != self.run:
            agent.run = self.run
            agent = agent.parent
