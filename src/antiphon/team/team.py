"""Running a tree: who makes a model call next, who waits, and when a turn ends."""

from collections import defaultdict, deque
from typing import Literal, Protocol

from msgspec import Struct

from antiphon.team import actions, texts
from antiphon.team.agent import Agent
from antiphon.team.records import Call, CallKind, Compacted, Mail, MailKind, Result, Said, Thought
from antiphon.team.slots import Slots
from antiphon.team.tree import Tree

_LONGEST_WAIT_MS = 3_600_000


class Host(Protocol):
    """The I/O that a team asks for. No method may call back into the team."""

    def log_call(self, call: Call) -> None: ...

    def log_result(self, call: Call, text: str) -> None: ...

    def log_mail(self, mail: Mail) -> None: ...

    def log_rest(self, agent: Agent) -> None:
        """An agent is making no model call, and its reason may have changed."""

    def start_step(self, agent: Agent, step: int, *, last: bool) -> None:
        """Make a model call. If it is the `last`, the budget is spent and root must answer."""

    def stop_step(self, agent: Agent) -> None:
        """Abandon a model call, and close whatever item it has open."""

    def set_timer(self, call: Call, seconds: float) -> None:
        """Call `Team.time_out` after a while."""


class Limits(Struct):
    slots: int
    model_calls: int
    shortest_wait_ms: int


class Team:
    """Each change marks the agents that it may affect; `advance` then works out what each should do.

    What an agent should do is derived from the tree alone, so a team resumes from any folded log.
    """

    def __init__(self, tree: Tree, host: Host, limits: Limits) -> None:
        self.tree = tree
        self.slots = Slots(limits.slots)
        self.stepping: dict[Agent, int] = {}
        """The agents with a model call under way, and its number."""
        self.budget_exhausted = False
        self._host = host
        self._limits = limits
        self._calls_left = limits.model_calls - tree.model_calls
        self._busy_children: dict[Agent, set[Agent]] = defaultdict(set)
        """For each agent, the children that have a turn or an unanswered call in their subtree."""
        self._waits: dict[str, actions.Wait] = {}
        """The waits that have begun, by call id."""
        self._marked: deque[Agent] = deque()
        for agent in tree.agents.values():
            self._mark(agent)
        self._marked = deque(sorted(tree.agents.values(), key=_place_in_queue))

    # What the host asks.

    @property
    def idle(self) -> bool:
        """Whether nothing is running: root has answered, or all that is left needs a tool's result."""
        return not self.stepping

    def is_active(self, agent: Agent) -> bool:
        return agent.has_turn if agent.parent else not self.tree.answered

    def state_of(self, agent: Agent) -> Literal["model", "tool", "queued", "waiting", "idle"]:
        if agent in self.stepping:
            return "model"
        if not self.is_active(agent):
            return "idle"
        return "tool" if agent.owed else "queued" if agent in self.slots.queue else "waiting"

    def is_busy_below(self, agent: Agent) -> bool:
        return bool(self._busy_children[agent])

    def may_finish(self, agent: Agent) -> bool:
        """Whether text from the agent's current step could be its final answer."""
        step, number = agent.step, self.stepping[agent]
        called = step is not None and bool(step.calls) and step.number == number
        return not (called or self.is_busy_below(agent) or agent.missed_outcome(number))

    # What the host reports. It calls `advance` afterwards.

    def note(self, record: Thought | Said | Compacted) -> None:
        """Add what a model wrote. The host has logged it already, since it streamed it."""
        self.tree.apply(record)

    def call(self, call: Call) -> None:
        self._host.log_call(call)
        self.tree.apply(call)

    def end_step(self, agent: Agent, answer: str | None = None) -> None:
        """A model call is over. With an `answer`, so is the agent's turn."""
        del self.stepping[agent]
        if answer is not None and agent.parent:
            self.end_turn(agent, MailKind.ANSWER, answer)
        self._mark(agent)

    def end_turn(self, agent: Agent, kind: MailKind, text: str) -> None:
        """End a subagent's turn, however far it got, with its one outcome."""
        assert agent.parent is not None
        if self.stepping.pop(agent, None):
            self._host.stop_step(agent)
        for wait in list(agent.waits):
            self.resolve(wait, actions.WAIT_INTERRUPTED)
        # A task that came while the answer was being written is left for a new turn.
        settles = agent.woken_read if kind is MailKind.ANSWER else agent.woken
        self.send(Mail(kind, agent.path, agent.parent.path, text, settles=settles))
        self._release(agent)
        self._mark(agent)

    def send(self, mail: Mail) -> None:
        recipient = self.tree.agents[mail.agent]
        mail.serial = self.tree.serial + 1
        mail.read_at = max(recipient.next_step, self.stepping.get(recipient, 0) + 1)
        mail.wakes = mail.kind is MailKind.TASK or _revives(mail, recipient)
        self._host.log_mail(mail)
        self.tree.apply(mail)
        self._mark(recipient)

    def resolve(self, call: Call, text: str) -> None:
        """Give an action its result."""
        self._waits.pop(call.id, None)
        self._host.log_result(call, text)
        self.supply(Result(call.id, [text]))

    def supply(self, result: Result) -> None:
        """Add the result of a pending call."""
        agent = self.tree.pending[result.call_id].agent
        self.tree.apply(result)
        self._mark(agent)

    def time_out(self, call: Call) -> None:
        if call.id in self._waits:
            self.resolve(call, actions.WAIT_TIMED_OUT)

    def advance(self) -> None:
        """Start whatever can start."""
        while self._marked or self._break_deadlock():
            self._review(self._marked.popleft())

    # Scheduling.

    def _mark(self, agent: Agent) -> None:
        """Have `agent` reviewed, and with it each ancestor whose subtree became busy or quiet."""
        self._marked.append(agent)
        while agent.parent is not None:
            busy = agent.has_turn or agent.owed > 0 or self.is_busy_below(agent)
            siblings = self._busy_children[agent.parent]
            if busy == (agent in siblings):
                return
            siblings ^= {agent}
            agent = agent.parent
            self._marked.append(agent)

    def _review(self, agent: Agent) -> None:
        if agent in self.stepping:
            return
        for wait in list(agent.waits):
            if self._is_over(agent, wait):
                self.resolve(wait, actions.WAIT_COMPLETED)
        if not (self.is_active(agent) and (agent.owed or self._is_awake(agent))):
            self._release(agent)
        elif (agent.parent is None or self.slots.acquire(agent)) and not agent.owed:
            self._start(agent)
        if agent not in self.stepping:
            self._host.log_rest(agent)

    def _is_awake(self, agent: Agent) -> bool:
        if agent.waits:
            return False
        # A step with text alone that did not end the turn sleeps, as if it had waited for all.
        return agent.step is None or bool(agent.step.calls) or self._all_are_in(agent)

    def _all_are_in(self, agent: Agent) -> bool:
        return agent.urgent or not self.is_busy_below(agent)

    def _is_over(self, agent: Agent, call: Call) -> bool:
        wait = self._waits.get(call.id) or self._begin_wait(call)
        return self._all_are_in(agent) if wait.until == "all" else bool(agent.inbox)

    def _begin_wait(self, call: Call) -> actions.Wait:
        wait = self._waits[call.id] = actions.parse(actions.Wait, call.arguments)
        if wait.timeout_ms is not None:
            milliseconds = max(self._limits.shortest_wait_ms, min(_LONGEST_WAIT_MS, wait.timeout_ms))
            self._host.set_timer(call, milliseconds / 1000)
        return wait

    def _start(self, agent: Agent) -> None:
        last = self._calls_left <= 0
        if last:
            self.budget_exhausted = True
            if agent.parent:
                self.end_turn(agent, MailKind.INTERRUPTION, texts.BUDGET_STOP)
            if agent.parent or self.is_busy_below(agent):  # Root first collects the calls already paid for.
                return
        self._calls_left -= 1
        self.stepping[agent] = agent.next_step
        self._host.start_step(agent, agent.next_step, last=last)

    def _release(self, agent: Agent) -> None:
        if successor := self.slots.release(agent):
            self._marked.append(successor)

    def _break_deadlock(self) -> bool:
        """If all that is left are waits, end one at the bottom of the tree, whose outcome may end others."""
        pending = self.tree.pending.values()
        if self.stepping or any(call.kind is not CallKind.ACTION for _, _, call in pending):
            return False
        for agent, _, call in pending:
            if not self.is_busy_below(agent):
                self.resolve(call, actions.WAIT_FUTILE)
                return True
        return False


def _revives(mail: Mail, recipient: Agent) -> bool:
    """A result for a parent that has already answered gives it a new turn, or nobody would ever read it."""
    return (
        mail.kind in (MailKind.ANSWER, MailKind.FAILURE)
        and not recipient.has_turn
        and recipient.outcome is not None
        and recipient.outcome.kind is MailKind.ANSWER
    )


def _place_in_queue(agent: Agent) -> tuple[bool, int]:
    """Agents that paused on a tool kept their slots, so they come first."""
    calls = agent.step.calls if agent.step else ()
    return not any(call.kind is not CallKind.ACTION for call in calls), agent.ticket
