"""The six actions as models see them: their definitions, arguments and results."""

import re
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from antiphon.wire.tools import FunctionTool

T = TypeVar("T")


class ActionError(Exception):
    """A mistake in an action, which goes back to the model as text."""


class Spawn(Struct):
    task_name: str
    message: str
    fork_turns: str | int | None = None

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9_]{1,64}", self.task_name) or self.task_name == "root":
            raise ValueError("task_name must be 1 to 64 of a-z, 0-9 and _, and not 'root'")
        if not self.message.strip():
            raise ValueError("message is empty")
        if not re.fullmatch(r"all|none|[1-9][0-9]{0,8}", self._fork):
            raise ValueError("fork_turns must be 'all', 'none' or a positive number")

    @property
    def _fork(self) -> str:
        return "all" if self.fork_turns in (None, "") else str(self.fork_turns).strip().lower()

    @property
    def turns(self) -> int | None:
        """How many turns the child inherits; None for all."""
        return None if self._fork == "all" else 0 if self._fork == "none" else int(self._fork)


class Send(Struct):
    target: str
    message: str

    def __post_init__(self) -> None:
        if not self.message.strip():
            raise ValueError("message is empty")


class Wait(Struct):
    until: Literal["any", "all"] | None = None
    timeout_ms: float | None = None


class Interrupt(Struct):
    target: str


class ListAgents(Struct):
    path_prefix: str | None = None


def parse(kind: type[T], arguments: str) -> T:
    """Raises `ActionError`."""
    try:
        return msgspec.json.decode(arguments, type=kind, strict=False)
    except msgspec.DecodeError as error:
        raise ActionError(f"invalid arguments: {error}") from None


def result(**fields: Any) -> str:
    return msgspec.json.encode(fields).decode()


WAIT_COMPLETED = result(message="Wait completed.", timed_out=False)
WAIT_TIMED_OUT = result(message="Wait timed out.", timed_out=True)
WAIT_INTERRUPTED = result(message="Wait interrupted.", timed_out=False)
WAIT_FUTILE = result(message="No other agent is working, so no mail can arrive.", timed_out=False)

_STRING = {"type": "string"}


def _tool(name: str, description: str, required: list[str], **optional: Any) -> FunctionTool:
    parameters: dict[str, Any] = {"type": "object", "properties": dict.fromkeys(required, _STRING) | optional}
    if required:
        parameters["required"] = required
    return FunctionTool(name, description, parameters)


SPAWN = _tool(
    "spawn_agent",
    "Start a subagent on a task. task_name: a-z, 0-9, _. fork_turns: the turns of this conversation "
    "that it sees: all (default), none or a number.",
    ["task_name", "message"],
    fork_turns=_STRING,
)
TOOLS = (
    SPAWN,
    _tool(
        "wait_agent",
        "Sleep until any mail arrives, or until all your subagents finish. Can follow spawns in one turn.",
        [],
        until={"type": "string", "enum": ["any", "all"]},
        timeout_ms={"type": "integer"},
    ),
    _tool("send_message", "Leave an agent a note. target: a child's name or a path.", ["target", "message"]),
    _tool("followup_task", "Give an existing subagent more work.", ["target", "message"]),
    _tool("interrupt_agent", "Stop a subagent's turn.", ["target"]),
    _tool("list_agents", "List agents and their status.", [], path_prefix=_STRING),
)
NAMES = frozenset(tool.name for tool in TOOLS)
