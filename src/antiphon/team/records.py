"""The facts that make up a team's log. They are the wire's items, unsealed and without their ids.

A *step* is one model call of one agent. Each agent numbers its steps from 1; 0 means that the number is
unknown, as in a history that a client wrote.
"""

import enum
from typing import Any

from msgspec import Struct, field

from antiphon.wire.items import InputImage

ROOT = "/root"

Part = str | InputImage


class Input(Struct, omit_defaults=True):
    """Text or images addressed to an agent. It is both a record and an entry of the agent's context."""

    parts: list[Part]
    agent: str = ROOT
    developer: bool = False
    opens_turn: bool = False
    encoded: bytes | None = None
    """The backend's rendering, kept so that each entry is encoded once however many calls send it."""
    tokens: int = 0
    """An estimate of its size, kept for the same reason."""


class Thought(Struct):
    """Reasoning, and whatever else the backend needs back. It also tells the step of the text after it."""

    agent: str
    step: int
    text: str = ""
    state: dict[str, Any] = field(default_factory=dict)


class Said(Struct):
    agent: str
    text: str
    final: bool


class CallKind(enum.Enum):
    ACTION = enum.auto()
    FUNCTION = enum.auto()
    """The client runs it."""
    HOSTED = enum.auto()
    """The server runs it."""
    UNAPPROVED = enum.auto()
    """The server runs it once the client has agreed."""


class Call(Struct):
    agent: str
    id: str
    kind: CallKind
    name: str
    arguments: str
    step: int = 0
    position: int = 0
    """Its place among the step's calls, which hosted calls can finish out of."""


class Result(Struct):
    call_id: str
    parts: list[Part]


class Approval(Struct):
    call_id: str


class Compacted(Struct):
    """A step that replaces an agent's context. It needs none of the records before it."""

    agent: str
    step: int
    preamble: list[str]
    context: list[Input]


class MailKind(enum.StrEnum):
    TASK = "task"
    MESSAGE = "message"
    ANSWER = "answer"
    FAILURE = "failure"
    INTERRUPTION = "interruption"


OUTCOMES = frozenset({MailKind.ANSWER, MailKind.FAILURE, MailKind.INTERRUPTION})


class Mail(Struct, omit_defaults=True):
    kind: MailKind
    author: str
    agent: str
    """The recipient."""
    text: str
    serial: int = 0
    """Its place among all of the team's mail."""
    read_at: int = 0
    """The recipient's first step that can read it: a step already under way cannot."""
    wakes: bool = False
    """Whether it starts a turn of an idle recipient."""
    settles: int = 0
    """For an outcome, the serial of the last waking mail that the author's turn dealt with."""


Record = Input | Thought | Said | Call | Result | Approval | Mail | Compacted


class Step(Struct):
    """An entry of a context: what one model call produced, with the results of its calls."""

    number: int
    thoughts: list[Thought] = field(default_factory=list)
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    results: dict[str, list[Part]] = field(default_factory=dict)
    encoded: bytes | None = None
    tokens: int = 0

    @property
    def state(self) -> dict[str, Any]:
        return {key: value for thought in self.thoughts for key, value in thought.state.items()}


Entry = Input | Step


def text_of(parts: list[Part]) -> str:
    return "\n".join(part for part in parts if isinstance(part, str))
