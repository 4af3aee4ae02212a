"""The request for one upstream response."""

from typing import Any

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from antiphon.backends.base import Prompt, Sink, backend_call_id, function_of, present
from antiphon.backends.remote import RemoteModel
from antiphon.backends.responses.reader import REASONING, ResponsesReader
from antiphon.team import texts
from antiphon.team.records import Entry, Input, Part, text_of
from antiphon.wire.items import InputImage, InputText


class ResponsesModel(RemoteModel):
    path = "responses"
    count_path = "responses/input_tokens"
    counted_fields = ("model", "instructions", "input", "tools", "tool_choice", "text", "reasoning")

    def reader(self, prompt: Prompt, sink: Sink) -> ResponsesReader:
        return ResponsesReader(sink, prompt.invocation)

    async def body(self, prompt: Prompt) -> dict[str, Any]:
        sampling = prompt.sampling
        body = present(
            model=self.name,
            stream=True,
            store=False,
            include=["reasoning.encrypted_content"],
            max_output_tokens=sampling.max_output_tokens,
            temperature=sampling.temperature,
            top_p=sampling.top_p,
            presence_penalty=sampling.presence_penalty,
            frequency_penalty=sampling.frequency_penalty,
            reasoning=present(effort=sampling.effort, summary="auto" if sampling.summary else None) or None,
            text=prompt.format and {"format": present(**msgspec.to_builtins(prompt.format))},
            instructions=prompt.system or None,
        )
        if prompt.tools:
            # This API takes a function to be strict unless it is told otherwise.
            body["tools"] = [
                {"type": "function", "strict": False} | function_of(tool) for tool in prompt.offered
            ]
            body["parallel_tool_calls"] = prompt.parallel
            body["tool_choice"] = choice = prompt.choice
            if isinstance(choice, list):
                body["tool_choice"] = (
                    "required" if len(choice) > 1 else {"type": "function", "name": choice[0]}
                )
        body["input"] = [_encoded(entry) for entry in prompt.entries or [Input([texts.NUDGE])]]
        if prompt.invocation:  # The operator's choice of model stands, and the reply must stream.
            return body | prompt.invocation.fields | {"model": self.name, "stream": True}
        return body


def _encoded(entry: Entry) -> Raw:
    if entry.encoded is None:
        entry.encoded = msgspec.json.encode(_items(entry))[1:-1]
    return Raw(entry.encoded)


def _items(entry: Entry) -> list[dict[str, Any]]:
    if isinstance(entry, Input):
        return [{"type": "message", "role": "user", "content": _content(entry.parts)}]
    items = [value for key, value in entry.state.items() if key.startswith(REASONING)]
    if entry.text or not entry.calls:
        phase = "commentary" if entry.calls else "final_answer"
        items.append({"type": "message", "role": "assistant", "content": entry.text, "phase": phase})
    outputs = []
    for call in entry.calls:
        call_id = backend_call_id(call.id)
        items.append(
            {"type": "function_call", "call_id": call_id, "name": call.name, "arguments": call.arguments}
        )
        outputs.append(
            {"type": "function_call_output", "call_id": call_id, "output": _content(entry.results[call.id])}
        )
    return items + outputs


def _content(parts: list[Part]) -> str | list[InputText | InputImage]:
    if all(isinstance(part, str) for part in parts):
        return text_of(parts)
    return [
        InputText(part) if isinstance(part, str) else replace(part, detail=part.detail or "auto")
        for part in parts
    ]
