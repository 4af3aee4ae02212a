"""OpenAI's Realtime API, as a dialect."""

from typing import Any

from antiphon.voice.dialect import Dialect, Fields
from antiphon.voice.items import Item
from antiphon.voice.settings import Options, Settings, TurnDetection
from antiphon.wire.errors import ApiError, unsupported

_EVENTS = {
    "conversation.item.created": "conversation.item.added",
    **{
        f"response.{kind}.{stage}": f"response.output_{kind}.{stage}"
        for kind in ("audio", "audio_transcript", "text")
        for stage in ("delta", "done")
    },
}
_PATHS = {
    "output_modalities": "modalities",
    "max_output_tokens": "max_response_output_tokens",
    "input": "input_items",
    "reasoning.effort": "reasoning_effort",
    "audio.input.format": "input_audio_format",
    "audio.input.turn_detection": "turn_detection",
    "audio.input.transcription": "input_audio_transcription",
    "audio.input.noise_reduction": "input_audio_noise_reduction",
    "audio.output.format": "output_audio_format",
    "audio.output.voice": "voice",
    "audio.output.speed": "speed",
}
"""The core's name for each field that has another."""
_GROUPS = ("audio", "audio.input", "audio.output", "reasoning")
_FORMATS = {"audio/pcm": "pcm16", "audio/pcmu": "g711_ulaw", "audio/pcma": "g711_alaw"}
_WITHOUT_EFFECT = ("type", "tracing", "truncation")
_DETECTION = ("create_response", "interrupt_response")
_TIMED_DETECTION = (*_DETECTION, "threshold", "prefix_padding_ms", "silence_duration_ms", "idle_timeout_ms")


class Realtime(Dialect):
    announces_before_transcribing = True

    def defaults(self) -> Settings:
        return Settings(turn_detection=TurnDetection(prefix_padding_ms=300))

    def session_patch(self, session: Fields) -> Fields:
        if session.get("type", "realtime") != "realtime":
            raise unsupported("session.type", "Only sessions of type 'realtime' are supported.")
        return _flatten(super().session_patch(session), "session")

    def response_patch(self, response: Fields) -> Fields:
        return super().response_patch(_flatten(response, "response"))

    def session(self, settings: Settings) -> Fields:
        shown = settings.shown()
        if detection := shown["turn_detection"]:
            timed = detection["type"] == "server_vad"
            names = _TIMED_DETECTION if timed else (*_DETECTION, "eagerness")
            detection = {"type": "server_vad" if timed else "semantic_vad"} | {
                name: detection[name] for name in names
            }
        listening = {
            "format": _format(settings.input_audio_format),
            "transcription": shown["input_audio_transcription"],
            "noise_reduction": None,
            "turn_detection": detection,
        }
        fields = self.response(settings)
        fields["audio"]["input"] = listening
        fields["audio"]["output"]["speed"] = settings.speed
        return fields | {
            "type": "realtime",
            "model": settings.model,
            "instructions": settings.instructions,
            "tools": list(map(_tool, shown["tools"])),
            "tool_choice": settings.tool_choice,
            "max_output_tokens": settings.max_response_output_tokens,
        }

    def response(self, options: Options) -> Fields:
        output = {
            "format": _format(options.output_audio_format),
            "voice": options.choice.name or options.choice.id,
        }
        return {"output_modalities": ["audio" if options.spoken else "text"], "audio": {"output": output}}

    def shows(self, item: Item) -> bool:
        return item.type != "foundry_agent_call"

    def item(self, item: Item) -> Fields:
        shown = super().item(item)
        if item.role == "assistant":
            for part in shown["content"]:
                part["type"] = f"output_{part['type']}"
        return shown

    def event(self, event: Fields) -> Fields | None:
        kind = event["type"]
        if kind.startswith(("response.foundry_agent", "response.invocation")):
            return None
        if kind == "warning":  # The protocol has none, and its errors leave a session open.
            return {"type": "error", "error": event["warning"] | {"type": "invalid_request_error"}}
        return event | {"type": _EVENTS.get(kind, kind)}


def _flatten(fields: Fields, param: str, within: str = "") -> Fields:
    flat: Fields = {}
    for name, value in fields.items():
        path = within + name
        if path in _GROUPS and isinstance(value, dict | None):
            flat |= _flatten(value or {}, param, f"{path}.")
        elif path.endswith(".format") and value is not None:
            kind = value.get("type", "audio/pcm") if isinstance(value, dict) else None
            if not isinstance(kind, str) or kind not in _FORMATS or value.get("rate") not in (None, 24_000):
                message = f"The format's type must be one of {', '.join(_FORMATS)}, and a rate must be 24000."
                raise ApiError(message, param=f"{param}.{path}", code="invalid_value")
            flat[_PATHS.get(path, path)] = _FORMATS[kind]
        elif path not in _WITHOUT_EFFECT and (value is not None or path in _PATHS):
            flat[_PATHS.get(path, path)] = value
    return flat


def _format(name: str) -> Fields:
    kind = next((kind for kind, core in _FORMATS.items() if core == name), "audio/pcm")
    return {"type": kind, "rate": 24_000} if kind == "audio/pcm" else {"type": kind}


def _tool(tool: Any) -> Any:
    """The SDK cannot parse an agent tool, so it is shown as the function that the model sees."""
    if tool["type"] != "foundry_agent":
        return tool
    return {"type": "function", "name": tool["agent_name"], "description": tool.get("description")}
