"""What models behind an HTTP API have in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import msgspec
from msgspec.structs import replace

from antiphon.backends.base import Finish, Prompt, Sink, Transcript
from antiphon.backends.endpoint import Endpoint
from antiphon.backends.sse import Reader
from antiphon.config import Profile


class _Count(msgspec.Struct):
    input_tokens: int


class RemoteModel(ABC):
    """A subclass knows one API: the body of its request, and the reader of its stream."""

    path: ClassVar[str]
    count_path: ClassVar[str | None] = None
    counted_fields: ClassVar[tuple[str, ...]] = ()

    def __init__(self, endpoint: Endpoint, name: str, profile: Profile, window: int | None = None) -> None:
        self.name = name
        self.profile = profile
        self.endpoint = endpoint
        self._window = window
        self._url = endpoint.url(self.path)

    @abstractmethod
    async def body(self, prompt: Prompt) -> dict[str, Any]:
        """Raises `BackendError` for a prompt that the API cannot express."""

    @abstractmethod
    def reader(self, prompt: Prompt, sink: Sink) -> Reader: ...

    async def generate(self, prompt: Prompt, sink: Sink) -> Finish:
        body = msgspec.json.encode(self.profile.extra_body | await self.body(prompt))
        return await self.endpoint.stream(self._url, body, lambda: self.reader(prompt, sink), prompt.tenant)

    async def count(self, prompt: Prompt) -> int:
        if self.count_path is None:  # The usage of a one-token reply is the only exact count on offer.
            brief = replace(prompt, sampling=replace(prompt.sampling, max_output_tokens=1))
            return (await self.generate(brief, Transcript())).tokens.input_tokens
        body = {
            name: value for name, value in (await self.body(prompt)).items() if name in self.counted_fields
        }
        return (await self.endpoint.ask(self.count_path, _Count, body)).input_tokens

    async def window(self) -> int | None:
        return self._window or (await self.endpoint.describe(self.name)).window
