"""What the engine asks of a model, whatever API serves it."""

import hashlib
from collections.abc import Callable
from typing import Any, Literal, Protocol

from msgspec import Struct

from antiphon.config import Profile
from antiphon.team.records import Entry
from antiphon.wire.errors import ApiError
from antiphon.wire.request import JsonObject, JsonSchema
from antiphon.wire.response import IncompleteReason, Tokens
from antiphon.wire.tools import FunctionTool


class Sampling(Struct, frozen=True):
    max_output_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    effort: str | None = None
    summary: bool = False


class Invocation(Struct):
    """What passes untouched between a client and an agent that the user hosts."""

    fields: dict[str, Any]
    """They join the request's body."""
    relay: Callable[[Any], None]
    """Gets each event that is not speech."""


class Prompt(Struct, kw_only=True):
    """One model call."""

    system: str
    entries: list[Entry]
    tools: list[FunctionTool] = []
    choice: Literal["auto", "none"] | list[str] = "auto"
    """A list names the tools of which the model must call one."""
    subagent: bool = False
    fans_out: bool = False
    """Whether other calls are likely to share this prompt as their prefix."""
    parallel: bool = True
    format: JsonObject | JsonSchema | None = None
    sampling: Sampling = Sampling()
    tenant: str = ""
    invocation: Invocation | None = None

    @property
    def offered(self) -> list[FunctionTool]:
        """The tools to send. APIs can force one tool or any tool, so forcing a few means hiding the rest."""
        if isinstance(self.choice, list) and len(self.choice) > 1:
            return [tool for tool in self.tools if tool.name in self.choice]
        return self.tools


class Sink(Protocol):
    """Receives a model's output as it is written."""

    def text(self, delta: str) -> None: ...

    def reasoning(self, delta: str) -> None: ...

    def remember(self, key: str, value: Any) -> None:
        """Keep a value that the backend needs back. It returns in the `state` of the step's thoughts."""

    def call(self, name: str, arguments: str | None) -> None:
        """A whole call. Its arguments are a JSON object, or None if the model wrote something else."""


class Transcript:
    """A sink that keeps only the text."""

    def __init__(self) -> None:
        self.pieces: list[str] = []

    def text(self, delta: str) -> None:
        self.pieces.append(delta)

    def reasoning(self, delta: str) -> None:
        pass

    def remember(self, key: str, value: Any) -> None:
        pass

    def call(self, name: str, arguments: str | None) -> None:
        pass


class Finish(Struct):
    tokens: Tokens
    cut: IncompleteReason | None = None
    """Why the model did not get to finish."""


class Model(Protocol):
    name: str
    profile: Profile

    async def generate(self, prompt: Prompt, sink: Sink) -> Finish:
        """Raises `BackendError`. Cancelling it closes the backend's request."""

    async def count(self, prompt: Prompt) -> int:
        """The tokens that the prompt takes. Raises `BackendError`."""

    async def window(self) -> int | None:
        """The most tokens that a call can hold, if that is known."""


class BackendError(ApiError):
    """A model call failed, and retrying has not helped or would not."""


class BrokenStreamError(BackendError):
    """A model call failed after it had produced output. A new call may well succeed."""


class OverflowedContextError(BackendError):
    """The prompt does not fit the model's window."""


def present(**fields: Any) -> dict[str, Any]:
    """The fields that have a value. Many backends refuse a null where they accept an absence."""
    return {name: value for name, value in fields.items() if value is not None}


def function_of(tool: FunctionTool, schema_field: str = "parameters") -> dict[str, Any]:
    schema = {"type": "object", "properties": {}} | (tool.parameters or {})
    return present(
        name=tool.name, description=tool.description, **{schema_field: schema}, strict=tool.strict or None
    )


def backend_call_id(call_id: str) -> str:
    """Nine letters and digits: the one form of id that every chat template accepts."""
    return hashlib.blake2s(call_id.encode(), digest_size=5).hexdigest()[:9]
