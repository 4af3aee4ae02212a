"""The request for one model call."""

from typing import Any

from antiphon.backends.base import Prompt, Sink, function_of, present
from antiphon.backends.chat.messages import render
from antiphon.backends.chat.reader import ChatReader
from antiphon.backends.remote import RemoteModel
from antiphon.wire.request import JsonSchema


class ChatModel(RemoteModel):
    path = "chat/completions"

    def reader(self, prompt: Prompt, sink: Sink) -> ChatReader:
        return ChatReader(sink, self.profile, prompt.sampling.max_output_tokens)

    async def body(self, prompt: Prompt) -> dict[str, Any]:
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
        return body


def _tool_fields(prompt: Prompt) -> dict[str, Any]:
    choice: Any = None if prompt.choice == "auto" else prompt.choice
    if isinstance(choice, list):
        choice = "required" if len(choice) > 1 else {"type": "function", "function": {"name": choice[0]}}
    return present(
        tools=[{"type": "function", "function": function_of(tool)} for tool in prompt.offered],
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
