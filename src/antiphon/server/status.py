"""The routes that tell about the server itself."""

import asyncio

import sqlalchemy
from aiohttp import web

from antiphon.observe.metrics import Metrics
from antiphon.server.common import ENGINE, JOBS, json_response
from antiphon.store.database import StoreError
from antiphon.wire.errors import not_found

METRICS = web.AppKey("metrics", Metrics)
routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    return json_response({"status": "ok"})


@routes.get("/ready")
async def ready(request: web.Request) -> web.Response:
    engine = request.app[ENGINE]
    status = (
        "draining" if engine.draining else "ok" if request.app[JOBS].queue.ready else "the job queue is down"
    )
    try:
        await asyncio.wait_for(engine.database.scalars(sqlalchemy.select(1)), 2)
    except (StoreError, TimeoutError):
        status = "the database is down"
    return json_response({"status": status}, 200 if status == "ok" else 503)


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
