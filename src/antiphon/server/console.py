"""The console's files, and the routes that only it calls."""

from functools import cache
from importlib import resources

from aiohttp import web

from antiphon.console.listing import page_of
from antiphon.console.story import Story
from antiphon.server.common import ENGINE, SPEECH, TENANT, json_response
from antiphon.wire.errors import ApiError
from antiphon.wire.ids import is_own_id

routes = web.RouteTableDef()

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


@cache
def _files() -> dict[str, bytes]:
    return {
        file.name: file.read_bytes() for file in (resources.files("antiphon.console") / "static").iterdir()
    }


@routes.get("/")
@routes.get("/console/{file}")
async def file(request: web.Request) -> web.Response:
    name = request.match_info.get("file", "index.html")
    if name not in _files():
        raise web.HTTPNotFound
    return web.Response(
        body=_files()[name], content_type=_TYPES[name.rpartition(".")[2]], charset="utf-8", headers=_HEADERS
    )


@routes.get("/console/api/setup")
async def setup(request: web.Request) -> web.Response:
    engine = request.app[ENGINE]
    try:
        names, problem = await engine.catalog.names(), None
    except ApiError as error:
        names, problem = [], error.message
    return json_response(
        {
            "models": [name for name in names if name not in engine.config.agents],
            "agents": {name: agent.description for name, agent in engine.config.agents.items()},
            "speech": request.app[SPEECH].installed,
            "problem": problem,
        }
    )


@routes.get("/console/api/runs")
async def list_runs(request: web.Request) -> web.Response:
    before = request.query.get("before")
    if before is not None and not is_own_id(before):
        raise ApiError("'before' must be the id of a response.", param="before")
    return json_response(await page_of(request.app[ENGINE], request[TENANT], before))


@routes.get("/console/api/runs/{id}")
async def show_run(request: web.Request) -> web.Response:
    story = await Story.load(request.app[ENGINE], request[TENANT], request.match_info["id"])
    agent = request.query.get("agent", "/root")
    return json_response(story.overview() | {"transcript": story.transcripts(agent)[agent]})
