"""The tables of the config file. `docs/configuration.md` describes each key."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

EMBEDDED = "embedded"
"""The name of the backend that is always there."""

LOCAL = "local"
"""The tenant of a server without keys, and of `antiphon run`."""

Count = Annotated[int, Meta(ge=1)]
Window = Annotated[int, Meta(ge=1024)]
Seconds = Annotated[float, Meta(gt=0, le=10**9)]


class Table(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Profile(Table):
    """A backend's quirks. The defaults are what the strictest chat templates accept."""

    strict_roles: bool = True
    reasoning_field: Literal["echo", "reasoning", "reasoning_content", "none"] = "echo"
    think_tags: Literal["detect", "open", "off"] = "detect"
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    tool_mode: Literal["native", "constrained"] = "native"
    flat_teams: bool = False
    tools_with_schema: bool = False
    forced_tool_choice: bool = True
    images: bool = True
    extra_body: dict[str, Any] = {}


PRESETS = {
    "default": Profile(),
    "constrained": Profile(tool_mode="constrained"),
    "ollama": Profile(forced_tool_choice=False),
    "anthropic": Profile(tools_with_schema=True),
    "openai": Profile(
        strict_roles=False, think_tags="off", max_tokens_field="max_completion_tokens", tools_with_schema=True
    ),
}


class Backend(Table):
    url: str
    api: Literal["chat", "responses", "anthropic"] = "chat"
    api_key_env: str | None = None
    profile: str | None = None
    context_window: Window | None = None
    max_concurrent: Count = 512
    retries: Annotated[int, Meta(ge=0, le=20)] = 4
    connect_timeout: Seconds = 10
    idle_timeout: Seconds = 600


class Alias(Table):
    backend: str | None = None
    name: str | None = None
    context_window: Window | None = None
    profile: str | None = None


class McpServer(Table):
    url: str | None = None
    api_key_env: str | None = None
    command: list[str] = []
    env: list[str] = []
    """The environment variables that the command inherits, besides the basic ones."""
    allowed_tools: list[str] | None = None
    timeout: Seconds | None = None


class WebSearch(Table):
    server: str
    tool: str
    argument: str = "query"


class Agent(Table):
    model: str | None = None
    description: str | None = None
    instructions: str | None = None
    mcp: list[str] = []
    multi_agent: bool = False
    version: str = "1"
    project: str | None = None
    url: str | None = None
    api_key_env: str | None = None


class Voice(Table):
    stt: str = "openai/whisper-base"
    stt_url: str | None = None
    stt_api_key_env: str | None = None
    tts: Annotated[dict[str, str], Meta(min_length=1)] = field(
        default_factory=lambda: {"en": "en_US-ljspeech-medium"}
    )
    """A voice for each language. The first also speaks the languages that have none."""
    tts_url: str | None = None
    tts_api_key_env: str | None = None
    tts_model: str = "tts-1"
    voices: dict[str, str] = {}
    """The voice for each name that clients ask for."""
    agent_timeout: Seconds = 180


class Embedded(Table):
    context_window: Window = 8192
    slots: Count = 4
    threads: Count | None = None


class Limits(Table):
    model_calls: Count = 1000
    shortest_wait: Seconds = 60
    tool_timeout: Seconds = 300
    private_mcp: bool = False
    body_mib: Annotated[int, Meta(ge=1, le=1024)] = 64
    connections: Count = 5000
    running_responses: Count = 2000
    drain: Seconds = 25
    retention_days: Annotated[float, Meta(gt=0, le=36_500)] | None = None


class Tenant(Table):
    keys_env: str


class Config(Table):
    backend: str | None = None
    """The backend that serves a model name which is no alias."""
    model: str | None = None
    """The model that stands in for every name which is no alias."""
    backends: dict[str, Backend] = {}
    models: dict[str, Alias] = {}
    profiles: dict[str, Profile] = {}
    agents: dict[str, Agent] = {}
    mcp: dict[str, McpServer] = {}
    web_search: WebSearch | None = None
    voice: Voice | None = None
    tenants: dict[str, Tenant] = {}
    embedded: Embedded = field(default_factory=Embedded)
    limits: Limits = field(default_factory=Limits)

    @property
    def default_backend(self) -> str | None:
        """None if there are several and the operator chose none."""
        if self.backend or len(self.backends) > 1:
            return self.backend
        return next(iter(self.backends), EMBEDDED)

    def profile(self, backend: Backend, name: str | None = None) -> Profile:
        name = name or backend.profile or ("anthropic" if backend.api == "anthropic" else "default")
        return self.profiles.get(name) or PRESETS[name]
