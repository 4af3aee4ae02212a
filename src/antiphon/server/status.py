"""The routes that tell about the server itself."""

import asyncio

import sqlalchemy
from aiohttp import web

from antiphon.observe.metrics import Metrics
from antiphon.server.common import ENGINE, JOBS, json_response
from antiphon.store.database import StoreError
from antiphon.wire.errors import not_found

_DATABASE_SECONDS = 2

METRICS = web.AppKey("metrics", Metrics)
WARM = web.AppKey("warm", asyncio.Event)
routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    return json_response({"status": "ok"})


@routes.get("/ready")
async def ready(request: web.Request) -> web.Response:
    status = await _readiness(request.app)
    return json_response({"status": status}, 200 if status == "ok" else 503)


async def _readiness(app: web.Application) -> str:
    if app[ENGINE].draining:
        return "draining"
    if not app[WARM].is_set():
        return "loading models"
    try:
        await asyncio.wait_for(app[ENGINE].database.scalars(sqlalchemy.select(1)), _DATABASE_SECONDS)
    except (StoreError, TimeoutError):
        return "the database is down"
    return "ok" if app[JOBS].queue.ready else "the job queue is down"


@routes.get("/metrics")
async def metrics(request: web.Request) -> web.Response:
    return web.Response(
        body=request.app[METRICS].render(), headers={"Content-Type": "text/plain; version=0.0.4"}
    )


@routes.get("/v1/models")
async def list_models(request: web.Request) -> web.Response:
    names = await request.app[ENGINE].catalog.names()
    return json_response({"object": "list", "data": list(map(_model, names))})


@routes.get("/v1/models/{name:.+}")
async def retrieve_model(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name in await request.app[ENGINE].catalog.names():
        return json_response(_model(name))
    raise not_found("Model", name, "model")


def _model(name: str) -> dict[str, str | int]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "antiphon"}
