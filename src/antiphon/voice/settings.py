"""A session's settings and a response's options, under the names that Voice Live gives them."""

import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from antiphon.speech import Format
from antiphon.voice import texts
from antiphon.voice.items import Item
from antiphon.wire.errors import invalid
from antiphon.wire.items import Tagged
from antiphon.wire.tools import MOST_TOOLS, ApprovalFilter, FunctionTool, McpFilter, McpTool, without_secrets

T = TypeVar("T", bound=Struct)
Milliseconds = Annotated[int, Meta(ge=0, le=60_000)]

FORMATS = {
    "pcm16": Format("pcm16", 24_000),
    "pcm16_16000hz": Format("pcm16", 16_000),
    "pcm16_8000hz": Format("pcm16", 8000),
    "g711_ulaw": Format("ulaw", 8000),
    "g711_alaw": Format("alaw", 8000),
}
_PATIENCE_MS = {"high": 500, "low": 2000}


class EndOfUtterance(Struct, omit_defaults=True):
    model: str
    threshold_level: str | None = None
    timeout_ms: Milliseconds | None = None


class TurnDetection(Struct):
    type: Literal[
        "server_vad",
        "semantic_vad",
        "azure_semantic_vad",
        "azure_semantic_vad_en",
        "azure_semantic_vad_multilingual",
    ] = "server_vad"
    threshold: Annotated[float, Meta(ge=0, le=1)] = 0.5
    prefix_padding_ms: Milliseconds = 400
    silence_duration_ms: Milliseconds = 500
    speech_duration_ms: Milliseconds = 96
    create_response: bool = True
    interrupt_response: bool = True
    auto_truncate: bool = False
    appended_text_after_truncation: str | None = None
    remove_filler_words: bool = False
    languages: list[str] | None = None
    eagerness: Literal["auto", "low", "medium", "high"] = "auto"
    end_of_utterance_detection: EndOfUtterance | None = None
    idle_timeout_ms: Milliseconds | None = None

    @property
    def patience_ms(self) -> int:
        """How much longer a silence must last after an unfinished sentence."""
        if self.end_of_utterance_detection:
            return self.end_of_utterance_detection.timeout_ms or 1000
        return 0 if self.type == "server_vad" else _PATIENCE_MS.get(self.eagerness, 1000)


class Transcription(Struct, omit_defaults=True):
    model: str | None = None
    language: str | None = None
    prompt: str | None = None
    phrase_list: list[str] | None = None
    keywords: list[str] | None = None

    @property
    def hint(self) -> str | None:
        return (
            ", ".join(filter(None, (self.prompt, *(self.phrase_list or ()), *(self.keywords or ())))) or None
        )


class VoiceChoice(Struct, omit_defaults=True):
    type: str | None = None
    name: str | None = None
    id: str | None = None
    locale: str | None = None
    rate: str | None = None


class Interim(Struct, omit_defaults=True):
    type: Literal["static_interim_response", "llm_interim_response"]
    triggers: list[Literal["latency", "tool"]] = field(default_factory=lambda: ["latency"])
    latency_threshold_ms: Milliseconds = 2000
    texts: list[str] | None = None
    model: str | None = None
    instructions: str | None = None
    max_completion_tokens: Annotated[int, Meta(ge=1)] = 50


class AgentTool(Tagged, tag="foundry_agent"):
    agent_name: str
    project_name: str | None = None
    agent_version: str | None = None
    description: str | None = None
    agent_context_type: Literal["agent_context", "no_context"] = "agent_context"
    return_agent_response_directly: bool = True


class VoiceMcpTool(McpTool, tag="mcp"):
    """Voice Live also takes plain lists of names in `require_approval`."""

    require_approval: (
        Literal["always", "never"] | dict[Literal["always", "never"], list[str] | McpFilter] | None
    ) = None  # type: ignore[assignment]

    def plain(self) -> McpTool:
        fields = msgspec.structs.asdict(self)
        if isinstance(rule := self.require_approval, dict):
            filters = {key: McpFilter(each) if isinstance(each, list) else each for key, each in rule.items()}
            fields["require_approval"] = ApprovalFilter(filters.get("always"), filters.get("never"))
        return McpTool(**fields)


class Options(Struct, kw_only=True, forbid_unknown_fields=True):
    """What a session sets, and a response may set for itself."""

    modalities: list[Literal["text", "audio", "animation", "avatar"]] = field(
        default_factory=lambda: ["audio", "text"]
    )
    instructions: str = texts.INSTRUCTIONS
    voice: str | VoiceChoice | None = None
    speed: Annotated[float, Meta(ge=0.25, le=4)] = 1.0
    output_audio_format: Literal["pcm16", "pcm16_16000hz", "pcm16_8000hz", "g711_ulaw", "g711_alaw"] = "pcm16"
    tools: Annotated[list[FunctionTool | VoiceMcpTool | AgentTool], Meta(max_length=MOST_TOOLS)] = []
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    max_response_output_tokens: Annotated[int, Meta(ge=1, le=2**31)] | Literal["inf"] = "inf"
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    interim_response: Interim | None = None
    metadata: dict[str, str] | None = None

    @property
    def spoken(self) -> bool:
        return "audio" in self.modalities

    @property
    def choice(self) -> VoiceChoice:
        return self.voice if isinstance(self.voice, VoiceChoice) else VoiceChoice(name=self.voice)

    @property
    def pace(self) -> float:
        """The speed, times the voice's `rate` if that is a plain factor."""
        rate = self.choice.rate or ""
        return min(4, max(0.25, self.speed * (float(rate) if re.fullmatch(r"[0-9](\.[0-9]+)?", rate) else 1)))


class Settings(Options, kw_only=True):
    model: str | None = None
    input_audio_format: Literal["pcm16", "g711_ulaw", "g711_alaw"] = "pcm16"
    input_audio_sampling_rate: Annotated[int, Meta(ge=8000, le=48_000)] = 24_000
    input_audio_transcription: Transcription | None = field(default_factory=Transcription)
    turn_detection: TurnDetection | None = field(default_factory=TurnDetection)
    # Accepted with a warning: see `LACKING`.
    input_audio_noise_reduction: dict[str, Any] | None = None
    input_audio_echo_cancellation: dict[str, Any] | None = None
    output_audio_timestamp_types: list[str] | None = None
    animation: dict[str, Any] | None = None
    avatar: dict[str, Any] | None = None
    include: list[str] | None = None

    @property
    def input_format(self) -> Format:
        plain = self.input_audio_format == "pcm16"
        return Format("pcm16", self.input_audio_sampling_rate) if plain else FORMATS[self.input_audio_format]

    @property
    def input_channels(self) -> int:
        """With a reference channel, the microphone is the first of two."""
        return 2 if (self.input_audio_echo_cancellation or {}).get("channels") == 2 else 1

    @property
    def language(self) -> str | None:
        """The caller's language, if the client names exactly one."""
        named = (self.input_audio_transcription and self.input_audio_transcription.language) or ""
        codes = {language_of(each) for each in named.split(",")} - {None}
        return codes.pop() if len(codes) == 1 else None

    def shown(self) -> dict[str, Any]:
        tools = [without_secrets(tool) if isinstance(tool, McpTool) else tool for tool in self.tools]
        return dict(msgspec.to_builtins(msgspec.structs.replace(self, tools=tools)))


class ResponseOptions(Options, kw_only=True):
    additional_instructions: str | None = None
    commit: bool = True
    cancel_previous: bool = True
    input_items: list[Item] | None = None
    append_input_items: list[Item] | None = None
    pre_generated_assistant_message: Item | None = None
    invoke_input: dict[str, Any] | None = None


LACKING = {
    "input_audio_noise_reduction": "Noise reduction",
    "input_audio_echo_cancellation": "Echo cancellation",
    "output_audio_timestamp_types": "Word timing",
    "animation": "Animation",
    "avatar": "An avatar",
    "include": "Extra transcription detail",
}
_CLEARED_BY_NULL = ("turn_detection", "input_audio_transcription")


def language_of(locale: str | None) -> str | None:
    """The language in `ja`, `ja-JP` or `ja-JP-NanamiNeural`."""
    match = re.match(r"\s*([a-z]{2,3})(?:[-_][A-Za-z]{2}|\s*$)", locale or "")
    return match[1] if match else None


def changed(current: Options, patch: dict[str, Any], kind: type[T], param: str) -> T:
    """`current` with `patch` applied, as a `kind`. A null gives the default. Raises `ApiError`."""
    given = {
        name: _without_nulls(value)
        for name, value in patch.items()
        if value is not None or name in _CLEARED_BY_NULL
    }
    try:
        checked = msgspec.convert(given, kind)
    except msgspec.ValidationError as error:
        raise invalid(error, param) from None
    kept = (
        name for name in current.__struct_fields__ if name in kind.__struct_fields__ and name not in patch
    )
    return msgspec.structs.replace(checked, **{name: getattr(current, name) for name in kept})


def _without_nulls(value: Any) -> Any:
    return (
        {key: each for key, each in value.items() if each is not None} if isinstance(value, dict) else value
    )
