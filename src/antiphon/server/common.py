"""What the handlers share."""

from typing import Any

import msgspec
from aiohttp import web

from antiphon.engine import Engine
from antiphon.jobs import Jobs
from antiphon.speech import Speech
from antiphon.store.passes import Pass
from antiphon.wire.errors import ApiError

ENGINE = web.AppKey("engine", Engine)
JOBS = web.AppKey("jobs", Jobs)
SPEECH = web.AppKey("speech", Speech)
TENANT = web.RequestKey("tenant", str)
PASS = web.RequestKey("pass", Pass)
RESPONSE_ID = web.RequestKey("response_id", str)


def largest_body(request: web.Request) -> int:
    return request.app[ENGINE].config.limits.body_mib * 2**20


def betas_of(request: web.Request) -> str:
    return ",".join(request.headers.getall("OpenAI-Beta", ()))


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def error_response(error: ApiError, headers: dict[str, str] | None = None, **more: Any) -> web.Response:
    retry = {"Retry-After": "1"} if error.status in (429, 503) else {}
    return json_response({"error": error.body(), **more}, error.status, retry | (headers or {}))
