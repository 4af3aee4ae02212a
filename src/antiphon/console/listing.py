"""A page of a tenant's responses, newest first."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from antiphon.console.story import title_of
from antiphon.engine import Engine, Run
from antiphon.engine.history import decode_input
from antiphon.engine.trace import Trace
from antiphon.store.responses import Stored
from antiphon.team.records import ROOT
from antiphon.wire.response import UNFINISHED, Usage

PAGE = 25


class _Body(Struct):
    status: str
    model: str
    usage: Usage | None = None


async def page_of(engine: Engine, tenant: str, before: str | None) -> dict[str, Any]:
    """Raises `StoreError`."""
    live = [run for run in engine.runs_of(tenant) if run.response.id < (before or "~")]
    rows = {stored.id: _stored(stored) for stored in await engine.responses.latest(tenant, before, PAGE + 1)}
    rows |= {
        run.response.id: _live(run) for run in sorted(live, key=lambda run: run.response.id)[-PAGE - 1 :]
    }
    newest = sorted(rows, reverse=True)
    return {"runs": [rows[each] | {"id": each} for each in newest[:PAGE]], "has_more": len(newest) > PAGE}


def _live(run: Run) -> dict[str, Any]:
    body = _Body(run.response.status, run.response.model, Usage.summed(run.steps.tokens, breakdown=False))
    return _row(body, run.tracer.trace, title_of(run.history.given), run.history.previous_id)


def _stored(stored: Stored) -> dict[str, Any]:
    body = msgspec.json.decode(stored.body, type=_Body)
    trace = msgspec.json.decode(stored.trace, type=Trace)
    return _row(body, trace, title_of(decode_input(stored.input)), stored.previous_id)


def _row(body: _Body, trace: Trace, title: str, previous_id: str | None) -> dict[str, Any]:
    return {
        "title": title,
        "continues": previous_id is not None,
        "status": body.status,
        "model": body.model,
        "agents": len({ROOT, *(span.agent for span in trace.spans)}),
        "tokens": body.usage.total_tokens if body.usage else 0,
        "began": trace.began,
        "ms": int((time.time() - trace.began) * 1000) if body.status in UNFINISHED else trace.ms,
    }
