"""One run across its continuations, whether it is stored or under way, with its mail in clear."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from antiphon.engine import Engine, Run
from antiphon.engine.history import decode_input, log_of
from antiphon.engine.output import Output
from antiphon.engine.trace import Letter, Span, Trace
from antiphon.jobs.recovery import restore
from antiphon.store.jobs import JobStore
from antiphon.store.responses import Stored
from antiphon.team import records
from antiphon.team.records import OUTCOMES, ROOT, text_of
from antiphon.wire.errors import not_found
from antiphon.wire.items import AgentMessage, Item, Message
from antiphon.wire.response import UNFINISHED, Response, Tokens

_LONGEST_GAP_MS = 3000
"""The time between two responses is shown as no longer than this."""
_ENDS = {"answer": "done", "failure": "failed", "interruption": "stopped"}


class Chapter(Struct):
    """One response."""

    response: Response
    log: list[Item]
    trace: Trace
    tokens: dict[str, Tokens]
    writing: dict[str, str] = {}
    """The text of each agent's open message."""


class Line(Struct, omit_defaults=True):
    """An entry of a transcript."""

    kind: str
    text: str
    label: str = ""
    result: str | None = None
    """What a call returned, once it has."""


def title_of(given: list[Item]) -> str:
    asked = (item.text for item in reversed(given) if isinstance(item, Message) and item.role == "user")
    return " ".join(next(asked, "")[:400].split())[:200]


class Story:
    def __init__(self, engine: Engine, tenant: str, chapters: list[Chapter]) -> None:
        self.chapters = chapters
        self._codec = engine.codec(tenant)

    @classmethod
    async def load(cls, engine: Engine, tenant: str, response_id: str) -> "Story":
        """With all that it continues, and the latest line of continuations. Raises `ApiError`."""
        live = engine.runs_of(tenant)
        by_id = {run.response.id: run for run in live}
        successors = {run.history.previous_id: run.response.id for run in live}
        while following := successors.get(response_id) or await engine.responses.successor(
            tenant, response_id
        ):
            response_id = following
        chapters = []
        earlier: str | None = response_id
        if run := by_id.get(response_id):
            chapters, earlier = [_live(run)], run.history.previous_id
        chain = await engine.responses.chain(tenant, earlier or "")
        chapters[:0] = [await _stored(engine, stored) for stored in chain]
        if not chapters:
            raise not_found("Response", response_id, "response_id")
        return cls(engine, tenant, chapters)

    def overview(self) -> dict[str, Any]:
        """Raises `ApiError` if the sealing key has changed."""
        last = self.chapters[-1].response
        trace, starts = self._timeline()
        return {
            "id": last.id,
            "title": title_of(self.chapters[0].log),
            "status": last.status,
            "error": last.error.message if last.error else None,
            "model": last.model,
            "began": trace.began,
            "ms": trace.ms,
            "continuations": starts[1:],
            "agents": self._agents(trace),
            "spans": [
                [span.agent, span.kind, span.start, span.end, span.name, span.failed] for span in trace.spans
            ],
            "mail": trace.mail,
        }

    def _timeline(self) -> tuple[Trace, list[int]]:
        """The traces end to end. An agent that paused on a tool goes on waiting for it in between."""
        whole, starts = Trace(self.chapters[0].trace.began), []
        before: Trace | None = None
        paused: list[Span] = []
        for trace in (chapter.trace for chapter in self.chapters):
            gap = (
                max(0, min(_LONGEST_GAP_MS, int((trace.began - before.began) * 1000) - before.ms))
                if before
                else 0
            )
            at = whole.ms + gap
            for span in paused:
                span.end = at
            spans = [
                replace(span, start=at + span.start, end=None if span.end is None else at + span.end)
                for span in trace.spans
            ]
            paused = [
                span
                for span in spans
                if span.kind in ("tool", "waiting") and (span.end or 0) >= at + trace.ms - 1
            ]
            whole.spans += spans
            whole.mail += (
                Letter(at + each.at, each.author, each.recipient, each.kind) for each in trace.mail
            )
            whole.ms, before = at + trace.ms, trace
            starts.append(at)
        return whole, starts

    def _agents(self, trace: Trace) -> list[dict[str, Any]]:
        """In the order of the tree, with siblings in the order of their spawning."""
        last = self.chapters[-1].response
        tokens: dict[str, Tokens] = defaultdict(Tokens)
        states = {ROOT: "done" if last.has_answer else "paused"}
        for chapter in self.chapters:
            for path, used in chapter.tokens.items():
                tokens[path].add(used)
            for item in chapter.log:
                states.setdefault(item.owner, "paused")
        for mail in self._records(lambda item: isinstance(item, AgentMessage)):
            assert isinstance(mail, records.Mail)
            if mail.kind in OUTCOMES:
                states[mail.author] = _ENDS[mail.kind]
            elif mail.kind is records.MailKind.TASK:
                states[mail.agent] = "paused"
        if last.status != "completed":
            ending = {"failed": "failed", "cancelled": "stopped"}.get(
                last.status, "waiting" if last.status in UNFINISHED else "paused"
            )
            states = {path: ending if state == "paused" else state for path, state in states.items()}
        states |= {
            span.agent: span.kind for span in trace.spans if span.end is None and span.kind != "hosted"
        }
        order = {path: number for number, path in enumerate(states)}

        def place(path: str) -> list[int]:
            return [order.get(path[:end], 0) for end, mark in enumerate(f"{path}/") if mark == "/" and end]

        return [
            {"path": path, "state": states[path], "tokens": tokens[path]}
            for path in sorted(states, key=place)
        ]

    def transcripts(self, only: str | None = None) -> dict[str, list[Line]]:
        """By agent. Raises `ApiError` if the sealing key has changed."""
        lines: dict[str, list[Line]] = defaultdict(list)
        calls: dict[str, Line] = {}
        for record in self._records(lambda item: item.agent is None or only in (None, item.owner)):
            match record:
                case records.Input():
                    text = "\n".join(part if isinstance(part, str) else "[image]" for part in record.parts)
                    lines[record.agent].append(Line("developer" if record.developer else "user", text))
                case records.Mail():
                    lines[record.agent].append(Line(record.kind, record.text, record.author))
                case records.Said():
                    lines[record.agent].append(Line("said", record.text))
                case records.Thought() if record.text:
                    lines[record.agent].append(Line("thought", record.text))
                case records.Compacted():
                    lines[record.agent].append(
                        Line("compaction", "\n\n".join(text_of(each.parts) for each in record.context))
                    )
                case records.Call():
                    calls[record.id] = Line("call", record.arguments, record.name)
                    lines[record.agent].append(calls[record.id])
                case records.Result() if record.call_id in calls:
                    calls[record.call_id].result = text_of(record.parts)
        for path, text in self.chapters[-1].writing.items():
            lines[path].append(Line("writing", text))
        return lines

    def _records(self, wanted: Callable[[Item], bool]) -> Iterator[records.Record]:
        for chapter in self.chapters:
            for item in chapter.log:
                if wanted(item) and getattr(item, "status", None) != "in_progress":
                    yield from self._codec.records(item)


def _live(run: Run) -> Chapter:
    trace = replace(run.tracer.trace, ms=run.tracer.now())
    output = run.response.output
    writing = {output[index].owner: "".join(pieces) for index, pieces in run.output.open_texts.items()}
    return Chapter(run.response, run.turn, trace, run.steps.tokens, writing)


async def _stored(engine: Engine, stored: Stored) -> Chapter:
    response = msgspec.json.decode(stored.body, type=Response)
    trace = msgspec.json.decode(stored.trace, type=Trace)
    if response.status in UNFINISHED:  # It runs on another node, so only its events are to be had.
        restore(Output(response), await JobStore(engine.database).events(stored.id))
        trace.ms = int((time.time() - trace.began) * 1000)
        return Chapter(response, decode_input(stored.input) + response.output, trace, {})
    usage, tokens = response.usage, Tokens()
    if usage:
        cached = usage.input_tokens_details.cached_tokens
        calls = sum(span.kind == "model" for span in trace.spans)
        tokens = Tokens(calls, usage.input_tokens, cached, output_tokens=usage.output_tokens)
    return Chapter(response, log_of(stored), trace, (usage and usage.by_agent) or {ROOT: tokens})
