"""When each agent did what. It holds no text of the user's or the model's."""

import time

from msgspec import Struct, field

from antiphon.team.records import Mail
from antiphon.wire.response import Tokens


class Span(Struct, array_like=True, gc=False):
    """Times are milliseconds from the start of the trace."""

    agent: str
    kind: str
    """`model`, `compaction`, `tool`, `queued` or `waiting`, which follow one another; or `hosted`."""
    start: int
    end: int | None = None
    name: str = ""
    """The tools that it is about."""
    tokens: Tokens | None = None
    failed: bool = False


class Letter(Struct, array_like=True, gc=False):
    at: int
    author: str
    recipient: str
    kind: str


class Trace(Struct):
    began: float = field(default_factory=time.time)
    ms: int = 0
    spans: list[Span] = field(default_factory=list)
    mail: list[Letter] = field(default_factory=list)

    def end_of(self, span: Span) -> int:
        return self.ms if span.end is None else span.end


class Tracer:
    def __init__(self) -> None:
        self.trace = Trace()
        self._zero = time.monotonic()
        self._open: dict[str, Span] = {}

    def now(self) -> int:
        return int((time.monotonic() - self._zero) * 1000)

    def begin(self, agent: str, kind: str, name: str = "") -> Span:
        span = Span(agent, kind, self.now(), None, name)
        self.trace.spans.append(span)
        return span

    def enter(self, agent: str, kind: str, name: str = "") -> Span:
        """End whatever the agent was doing, and begin something else."""
        span = self.begin(agent, kind, name)
        if before := self._open.get(agent):
            before.end = span.start  # Exactly, since a gap marks the end of a turn.
        self._open[agent] = span
        return span

    def leave(self, agent: str) -> None:
        if span := self._open.pop(agent, None):
            span.end = self.now()

    def stay(self, agent: str, kind: str, name: str = "") -> None:
        if (span := self._open.get(agent)) is None or span.kind != kind:
            self.enter(agent, kind, name)

    def post(self, mail: Mail) -> None:
        self.trace.mail.append(Letter(self.now(), mail.author, mail.agent, mail.kind))

    def close(self) -> None:
        self._open.clear()
        self.trace.ms = self.now()
        for span in self.trace.spans:
            span.end = self.trace.end_of(span)


def turns_of(trace: Trace) -> list[tuple[Span, list[Span]]]:
    """Each unbroken stretch of one agent's work, with the spans in it."""
    turns: list[tuple[Span, list[Span]]] = []
    latest: dict[str, tuple[Span, list[Span]]] = {}
    for span in trace.spans:
        if span.agent not in latest or span.start > trace.end_of(latest[span.agent][0]):
            latest[span.agent] = Span(span.agent, "turn", span.start), []
            turns.append(latest[span.agent])
        turn, spans = latest[span.agent]
        turn.end = max(turn.end or 0, trace.end_of(span))
        turn.failed = span.failed and span.kind != "hosted"
        spans.append(span)
    return turns
