"""The routes under `/v1/responses`."""

from aiohttp import web

from antiphon.engine import Run
from antiphon.server.common import ENGINE, error_response, json_response, not_found
from antiphon.server.sse import EventStream
from antiphon.wire.request import parse_request

routes = web.RouteTableDef()


@routes.post("/v1/responses")
async def create(request: web.Request) -> web.StreamResponse:
    engine = request.app[ENGINE]
    body = parse_request(await request.read(), ",".join(request.headers.getall("OpenAI-Beta", ())))
    run = await engine.prepare(body)
    if not body.stream:
        await engine.respond(run)
        return _outcome(run)
    stream = EventStream()
    engine.start(run, stream.send).add_done_callback(lambda _: stream.close())
    try:
        return await stream.deliver(request)
    finally:
        run.cancel()


def _outcome(run: Run) -> web.Response:
    if run.error is None:
        return json_response(run.response)
    # The SDKs would repeat the request, and with it everything that the subagents have done.
    headers = {"x-should-retry": "false"} if len(run.tokens) > 1 else None
    return error_response(run.error, headers, response=run.response)


@routes.get("/v1/responses/{id}")
async def retrieve(request: web.Request) -> web.Response:
    response_id = request.match_info["id"]
    if stored := await request.app[ENGINE].responses.get("", response_id):
        return json_response(stored.body)
    raise not_found("Response", response_id, "response_id")


@routes.delete("/v1/responses/{id}")
async def delete(request: web.Request) -> web.Response:
    response_id = request.match_info["id"]
    if await request.app[ENGINE].responses.delete("", response_id):
        return json_response({"id": response_id, "object": "response", "deleted": True})
    raise not_found("Response", response_id, "response_id")
