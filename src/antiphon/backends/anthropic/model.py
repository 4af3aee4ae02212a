"""The request for one message."""

from typing import Any

from antiphon.backends.anthropic.messages import CACHED, render
from antiphon.backends.anthropic.reader import AnthropicReader
from antiphon.backends.base import BackendError, Prompt, Sink, function_of, present
from antiphon.backends.remote import RemoteModel
from antiphon.wire.request import JsonSchema

_UNLISTED_MAX_TOKENS = 8192
_DEFAULT_MAX_TOKENS = 32_000


class AnthropicModel(RemoteModel):
    path = "messages"
    count_path = "messages/count_tokens"
    counted_fields = ("model", "system", "messages", "tools", "tool_choice", "thinking", "output_config")

    def reader(self, prompt: Prompt, sink: Sink) -> AnthropicReader:
        return AnthropicReader(sink)

    async def body(self, prompt: Prompt) -> dict[str, Any]:
        sampling = prompt.sampling
        for name in ("presence_penalty", "frequency_penalty"):
            if getattr(sampling, name):
                message = f"Unsupported parameter: '{name}'. The API of {self.name} has no such setting."
                raise BackendError(message, param=name, code="unsupported_parameter")
        effort = {"none": None, "minimal": "low"}.get(sampling.effort or "none", sampling.effort)
        schema = prompt.format.schema if isinstance(prompt.format, JsonSchema) else None
        # Thinking cannot be combined with a forced call.
        thinking = "adaptive" if effort and not isinstance(prompt.choice, list) else "disabled"
        body = present(
            model=self.name,
            stream=True,
            max_tokens=sampling.max_output_tokens or await self._max_tokens(),
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            thinking={"type": thinking} if sampling.effort else None,
            output_config=present(effort=effort, format=schema and {"type": "json_schema", "schema": schema})
            or None,
            system=[{"type": "text", "text": prompt.system} | CACHED] if prompt.system.strip() else None,
            messages=render(prompt.entries),
        )
        if prompt.tools:
            body["tools"] = [function_of(tool, "input_schema") for tool in prompt.offered]
            body["tool_choice"] = _choice(prompt)
        return body

    async def _max_tokens(self) -> int:
        """The API insists on a limit, and refuses one above the model's own."""
        most = (await self.endpoint.describe(self.name)).max_tokens
        usable = min(most, _DEFAULT_MAX_TOKENS) if isinstance(most, int) and most else _UNLISTED_MAX_TOKENS
        return int(self.profile.extra_body.get("max_tokens", usable))


def _choice(prompt: Prompt) -> dict[str, Any]:
    if prompt.choice == "none":
        return {"type": "none"}
    choice: dict[str, Any] = {"type": "auto"}
    if isinstance(prompt.choice, list):
        choice = {"type": "any"} if len(prompt.choice) > 1 else {"type": "tool", "name": prompt.choice[0]}
    return choice if prompt.parallel else choice | {"disable_parallel_tool_use": True}
