"""The request for one model call."""

from typing import Any

import msgspec

from antiphon.backends.base import Finish, Prompt, Sink, present
from antiphon.backends.chat.messages import render
from antiphon.backends.chat.reader import ChatReader
from antiphon.backends.endpoint import Endpoint
from antiphon.config import Profile
from antiphon.wire.request import JsonSchema


class ChatModel:
    def __init__(self, endpoint: Endpoint, name: str, profile: Profile) -> None:
        self.name = name
        self.profile = profile
        self._endpoint = endpoint
        self._url = endpoint.url("chat/completions")

    async def generate(self, prompt: Prompt, sink: Sink) -> Finish:
        limit = prompt.sampling.max_output_tokens
        return await self._endpoint.stream(
            self._url, self._body(prompt), lambda: ChatReader(sink, self.profile, limit), prompt.tenant
        )

    def _body(self, prompt: Prompt) -> bytes:
        sampling = prompt.sampling
        body = present(
            model=self.name,
            stream=True,
            stream_options={"include_usage": True},
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            presence_penalty=sampling.presence_penalty,
            frequency_penalty=sampling.frequency_penalty,
            reasoning_effort=sampling.effort,
            response_format=_response_format(prompt),
            **{self.profile.max_tokens_field: sampling.max_output_tokens},
        )
        if prompt.tools:
            body |= _tool_fields(prompt)
        body["messages"] = render(prompt.system, prompt.entries, self.profile)
        return msgspec.json.encode(self.profile.extra_body | body)


def _tool_fields(prompt: Prompt) -> dict[str, Any]:
    choice: Any = None if prompt.choice == "auto" else prompt.choice
    if isinstance(choice, list):
        choice = "required" if len(choice) > 1 else {"type": "function", "function": {"name": choice[0]}}
    functions = (
        present(
            name=tool.name,
            description=tool.description,
            parameters=tool.parameters or {"type": "object", "properties": {}},
            strict=tool.strict or None,
        )
        for tool in prompt.offered
    )
    return present(
        tools=[{"type": "function", "function": function} for function in functions],
        tool_choice=choice,
        parallel_tool_calls=None if prompt.parallel else False,
    )


def _response_format(prompt: Prompt) -> Any:
    wanted = prompt.format
    if not isinstance(wanted, JsonSchema):
        return wanted
    schema = present(
        name=wanted.name, description=wanted.description, schema=wanted.schema, strict=wanted.strict
    )
    return {"type": "json_schema", "json_schema": schema}
