"""One agent: its context, its mailbox, and how records change them."""

from __future__ import annotations

from bisect import insort
from itertools import groupby

from antiphon.team import texts
from antiphon.team.records import OUTCOMES, Call, Compacted, Entry, Input, Mail, MailKind, Step, Thought


class Agent:
    """An agent's state follows from its own records and its mail, in their order.

    The one exception is `outcome`, which is mail to its parent. So the order of records between agents
    is free, and a client may replay them grouped as it likes.
    """

    def __init__(self, path: str, parent: Agent | None = None, context: list[Entry] | None = None) -> None:
        self.path = path
        self.parent = parent
        self.children: dict[str, Agent] = {}
        self.context = context or []
        self.inbox: list[Mail | Input] = []
        self.urgent = False
        """Whether the inbox holds something that ends a wait for all children."""
        self.steps = 0
        self.step: Step | None = None
        """Its latest step, unless the client has spoken since."""
        self.owed = 0
        """How many of its tool calls have no result yet."""
        self.waits: list[Call] = []
        self.task: Mail | None = None
        self.woken = 0
        """The serial of the latest mail that wakes it."""
        self.woken_read = 0
        """The serial of the latest such mail that it has read."""
        self.outcome: Mail | None = None
        self.ticket = 0
        """The serial of the mail that last gave it something to do, which is its place in the queue."""
        self.run = 0
        """The latest run that involved it or an agent below it."""
        self._thoughts: list[Thought] = []
        self._announced = 0

    @property
    def has_turn(self) -> bool:
        """Whether this subagent has work that no outcome has settled."""
        return self.woken > (self.outcome.settles if self.outcome else 0)

    @property
    def next_step(self) -> int:
        """The number of a step that would read the whole inbox."""
        last = self.inbox[-1] if self.inbox else None
        return max(self.steps + 1, last.read_at if isinstance(last, Mail) else 0)

    @property
    def step_of_text(self) -> int:
        """The step that text would be assigned to. A message is the one item with no room for the number."""
        return self._announced or self.steps + 1

    def missed_outcome(self, step: int) -> bool:
        """Whether a child's outcome arrived too late for `step` to read it."""
        late = self.inbox[self._readable(step) :]
        return any(isinstance(mail, Mail) and mail.kind in OUTCOMES for mail in late)

    def view(self, step: int) -> list[Entry]:
        """The context that model call number `step` is given."""
        return self.context + _entries(self.inbox[: self._readable(step)])

    def fork(self, turns: int | None) -> list[Entry]:
        """The last `turns` turns (None for all) before the current step. Developer messages always stay."""
        before = self.context[:-1]
        if turns is None:
            return before
        starts = [at for at, entry in enumerate(before) if isinstance(entry, Input) and entry.opens_turn]
        cut = len(before) if turns == 0 else starts[-turns] if turns < len(starts) else 0
        kept = [entry for entry in before[:cut] if isinstance(entry, Input) and entry.developer]
        return [*kept, *before[cut:]]

    def tell(self, message: Input) -> None:
        self.inbox.append(message)
        self.urgent = True
        self.step = None
        self._thoughts, self._announced = [], 0

    def receive(self, mail: Mail) -> None:
        self.inbox.append(mail)
        self.urgent = self.urgent or _is_urgent(mail)
        if mail.kind is MailKind.TASK:
            self.task = mail
        if mail.wakes:
            self.woken = mail.serial
        if self.waits or mail.wakes or not (self.step and self.step.calls):
            self.ticket = mail.serial

    def think(self, thought: Thought) -> None:
        if self.step and thought.step == self.step.number != 0:
            self.step.thoughts.append(thought)
        elif thought.step == self._announced:
            self._thoughts.append(thought)
        else:
            self._thoughts = [thought]
        self._announced = thought.step

    def say(self, text: str) -> Step:
        number = self.step_of_text
        step = self.step if self.step and self.step.number == number else self._begin(number)
        step.text += text
        self._announced = 0
        return step

    def call(self, call: Call) -> Step:
        step = self.step
        if step is None or not self._belongs(call, step):
            step = self._begin(call.step)
        elif not step.calls:
            step.number, step.encoded, step.tokens = call.step, None, 0
            step.thoughts += self._thoughts
            self.steps = max(self.steps, call.step)
        insort(step.calls, call, key=lambda each: each.position)
        self._thoughts, self._announced = [], 0
        return step

    def compact(self, record: Compacted) -> None:
        self._begin(record.step)
        self.context, self.step, self._announced = [*record.context], None, 0

    def _belongs(self, call: Call, step: Step) -> bool:
        if not step.calls:
            return not self._readable(call.step)
        if call.step:
            return call.step == step.number
        return not step.results

    def _begin(self, number: int) -> Step:
        """Add a step to the context, after the mail that it read."""
        if count := self._readable(number):
            read, self.inbox = self.inbox[:count], self.inbox[count:]
            self.context += _entries(read)
            self.urgent = any(map(_is_urgent, self.inbox))
            for mail in read:
                if isinstance(mail, Mail) and mail.wakes:
                    self.woken_read = mail.serial
        self.steps = max(self.steps + 1, number)
        self.step = Step(number, self._thoughts)
        self.context.append(self.step)
        self._thoughts = []
        return self.step

    def _readable(self, step: int) -> int:
        """How much of the inbox had arrived when `step` began."""
        count = len(self.inbox)
        while count and isinstance(mail := self.inbox[count - 1], Mail) and mail.read_at > step > 0:
            count -= 1
        return count


def _is_urgent(mail: Mail | Input) -> bool:
    return isinstance(mail, Input) or mail.wakes or mail.kind in (MailKind.MESSAGE, MailKind.FAILURE)


def _entries(inbox: list[Mail | Input]) -> list[Entry]:
    """Turn what one step reads into context entries. Mail that is read together becomes one message."""
    if len(inbox) == 1 and isinstance(inbox[0], Input):  # Most steps of a long history.
        return [inbox[0]]
    entries: list[Entry] = []
    for _, group in groupby(inbox, type):
        batch = list(group)
        entries += (message for message in batch if isinstance(message, Input))
        if letters := [mail for mail in batch if isinstance(mail, Mail)]:
            opens_turn = any(mail.kind is MailKind.TASK for mail in letters)
            entries.append(Input(["\n\n".join(map(texts.render, letters))], opens_turn=opens_turn))
    return entries
