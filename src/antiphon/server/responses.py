"""The HTTP routes under `/v1/responses`."""

import asyncio
import re

import msgspec
from aiohttp import web
from msgspec.structs import replace

from antiphon.engine import Run
from antiphon.server.common import ENGINE, JOBS, RESPONSE_ID, TENANT, betas_of, error_response, json_response
from antiphon.server.sse import stream_run, stream_stored
from antiphon.store.responses import Stored
from antiphon.wire.errors import ApiError, not_found
from antiphon.wire.items import CompactionTrigger
from antiphon.wire.listing import Page
from antiphon.wire.request import MultiAgent, Request, parse_request

routes = web.RouteTableDef()


async def _body(request: web.Request) -> Request:
    return parse_request(await request.read(), betas_of(request))


async def _stored(request: web.Request) -> Stored:
    response_id = request.match_info["id"]
    if stored := await request.app[ENGINE].responses.get(request[TENANT], response_id):
        return stored
    raise not_found("Response", response_id, "response_id")


def _running(request: web.Request) -> tuple[Run, asyncio.Task[None]] | None:
    """A foreground response is stored only when it ends."""
    running = request.app[ENGINE].running.get(request.match_info["id"])
    return running if running and running[0].plan.tenant == request[TENANT] else None


@routes.post("/v1/responses")
async def create(request: web.Request) -> web.StreamResponse:
    engine, jobs = request.app[ENGINE], request.app[JOBS]
    body = await _body(request)
    run = await engine.prepare(body, request[TENANT])
    request[RESPONSE_ID], run.trace_headers = run.response.id, request.headers
    if body.background:
        await jobs.submit(body, run)
        if body.stream:
            return await stream_stored(request, jobs.follow(run.response.id, -1), -1)
    elif body.stream:
        return await stream_run(request, engine, run)
    else:
        await engine.respond(run)
    return _outcome(run)


def _outcome(run: Run) -> web.Response:
    if run.error is None:
        return json_response(run.response)
    # The SDKs would repeat the request, and with it all that subagents and hosted tools have done.
    headers = {"x-should-retry": "false"} if len(run.steps.tokens) > 1 or run.hosted.called else None
    return error_response(run.error, headers, response=run.response)


@routes.post("/v1/responses/compact")
async def compact(request: web.Request) -> web.Response:
    engine, tenant = request.app[ENGINE], request[TENANT]
    body = await _body(request)
    history = await engine.histories.of_request(body, tenant)
    history.given.append(CompactionTrigger())
    history.conversation_id = None
    alone = replace(body, store=False, multi_agent=body.multi_agent or MultiAgent(False))
    run = await engine.prepare(alone, tenant, history)
    await engine.respond(run)
    if run.error:
        raise run.error
    fields = {name: getattr(run.response, name) for name in ("id", "created_at", "output", "usage")}
    return json_response(fields | {"object": "response.compaction"})


@routes.post("/v1/responses/input_tokens")
async def count_tokens(request: web.Request) -> web.Response:
    count = await request.app[ENGINE].count(await _body(request), request[TENANT])
    return json_response({"object": "response.input_tokens", "input_tokens": count})


class _Mode(msgspec.Struct):
    background: bool


@routes.get("/v1/responses/{id}")
async def retrieve(request: web.Request) -> web.StreamResponse:
    if (running := _running(request)) and "stream" not in request.query:
        return json_response(running[0].response)
    stored = await _stored(request)
    if request.query.get("stream", "").lower() != "true":
        return json_response(stored.body)
    if not msgspec.json.decode(stored.body, type=_Mode).background:
        raise ApiError("Only a background response can be streamed again.", param="stream")
    after = request.query.get("starting_after", "-1")
    if not re.fullmatch(r"-1|[0-9]{1,9}", after):
        raise ApiError(
            "'starting_after' must be a sequence number.", param="starting_after", code="invalid_value"
        )
    return await stream_stored(request, request.app[JOBS].follow(stored.id, int(after)), int(after))


@routes.get("/v1/responses/{id}/input_items")
async def list_inputs(request: web.Request) -> web.Response:
    page = Page(request.query)
    return json_response(page.cut(await request.app[ENGINE].histories.inputs(await _stored(request))))


@routes.post("/v1/responses/{id}/cancel")
async def cancel(request: web.Request) -> web.Response:
    if running := _running(request):
        run, task = running
        run.cancel()
        await asyncio.shield(task)
        return json_response(run.response)
    await request.app[JOBS].cancel((await _stored(request)).id)
    return json_response((await _stored(request)).body)


@routes.delete("/v1/responses/{id}")
async def delete(request: web.Request) -> web.Response:
    stored = await _stored(request)
    await request.app[JOBS].cancel(stored.id)
    await request.app[ENGINE].responses.delete(stored)
    return json_response({"id": stored.id, "object": "response", "deleted": True})
