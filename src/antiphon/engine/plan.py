"""What every model call of one response has in common."""

import math

import msgspec

from antiphon.backends.base import Invocation, Model, Prompt, Sampling
from antiphon.engine.gauge import Gauge
from antiphon.engine.toolbox import Toolbox
from antiphon.team import texts
from antiphon.team.records import Entry, Input, Part
from antiphon.team.tree import Tree
from antiphon.wire.errors import ApiError, unsupported
from antiphon.wire.request import JsonSchema, Request


class Plan:
    """Raises `ApiError` if the request asks for something that the model cannot do."""

    def __init__(self, request: Request, model: Model, tree: Tree, tenant: str, *, discreet: bool) -> None:
        self.request = request
        self.model = model
        self.tenant = tenant
        self.toolbox = Toolbox(request)
        self.discreet = discreet
        """Whether the client knows nothing of the team, and would take every message for the answer."""
        self.invocation: Invocation | None = None
        self.gauge = Gauge()
        self.compacts = request.compaction is not None
        self.window: int | None = None
        self.threshold = math.inf
        """The size of a prompt above which its context is compacted first."""
        self._system = _system_text(request, tree)
        self._sampling = Sampling(
            request.max_output_tokens,
            request.temperature,
            request.top_p,
            request.presence_penalty,
            request.frequency_penalty,
            request.reasoning.effort if request.reasoning else None,
            request.wants_summary,
        )
        if not (tree.root.context or tree.root.inbox or tree.preamble or request.instructions):
            message = "Missing required parameter: 'input'."
            raise ApiError(message, param="input", code="missing_required_parameter")
        if self.toolbox.forces and not model.profile.forced_tool_choice:
            raise unsupported("tool_choice", f"The backend of {model.name} cannot force a tool call.")
        if not model.profile.images and _has_images(tree):
            raise unsupported("input", f"The model {model.name} does not read images.")

    def fit(self, window: int | None) -> None:
        """Leave room for a reply, unless the request sets a threshold that is lower still."""
        self.window = window
        reply = min(self.request.max_output_tokens or 0, (window or 0) / 2)
        chosen = self.request.compaction.compact_threshold if self.request.compaction else None
        safe = min(window * (0.95 if chosen else 0.75), window - reply) if window else math.inf
        self.threshold = min(chosen or math.inf, safe)

    @property
    def formats_apart(self) -> bool:
        """Whether root's formatted answer takes a call of its own, without tools."""
        return bool(
            self.request.json_format and self.toolbox.offered and not self.model.profile.tools_with_schema
        )

    def prompt(self, entries: list[Entry]) -> Prompt:
        """The system text and the tools are the same for every agent, so all share one cached prefix."""
        return Prompt(
            system=self._system,
            entries=entries,
            tools=self.toolbox.offered,
            parallel=self.request.parallel_tool_calls is not False,
            sampling=self._sampling,
            tenant=self.tenant,
            invocation=self.invocation,
        )


def _system_text(request: Request, tree: Tree) -> str:
    sections = [texts.INSTRUCTIONS if request.team else None, request.instructions, *tree.preamble]
    if request.text and request.text.verbosity:
        sections.append(texts.VERBOSITY.get(request.text.verbosity))
    # Most backends hold the output to a schema without showing it to the model.
    if isinstance(wanted := request.json_format, JsonSchema):
        sections += (
            texts.JSON_SCHEMA.format(schema=msgspec.json.encode(wanted.schema).decode()),
            wanted.description,
        )
    elif wanted:
        sections.append(texts.JSON_OBJECT)
    return "\n\n".join(filter(None, sections))


def _has_images(tree: Tree) -> bool:
    parts: list[Part] = []
    for agent in tree.agents.values():
        for entry in agent.view(agent.next_step):
            for each in [entry.parts] if isinstance(entry, Input) else entry.results.values():
                parts += each
    return not all(isinstance(part, str) for part in parts)
