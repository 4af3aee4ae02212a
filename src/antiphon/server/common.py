"""What the handlers share."""

import re
from typing import Any

import msgspec
from aiohttp import web

from antiphon.engine import Engine
from antiphon.jobs import Jobs
from antiphon.speech import Speech
from antiphon.wire.errors import ApiError

ENGINE = web.AppKey("engine", Engine)
JOBS = web.AppKey("jobs", Jobs)
SPEECH = web.AppKey("speech", Speech)
LARGEST_BODY = 64 * 2**20


def key_of(request: web.Request) -> str:
    """The client's key. A browser cannot set a WebSocket's headers, so there the URL or a protocol has it."""
    headers = request.headers
    places = [headers.get("Authorization"), headers.get("api-key")]
    if headers.get("Upgrade"):
        offered = re.search(r"openai-insecure-api-key\.([^\s,]+)", headers.get("Sec-WebSocket-Protocol", ""))
        places += request.query.get("api-key"), request.query.get("Authorization"), offered and offered[1]
    return re.sub(r"(?i)^bearer\s+", "", next(filter(None, places), "").strip())


def tenant_of(request: web.Request) -> str:
    return ""


def betas_of(request: web.Request) -> str:
    return ",".join(request.headers.getall("OpenAI-Beta", ()))


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def error_response(error: ApiError, headers: dict[str, str] | None = None, **more: Any) -> web.Response:
    return json_response({"error": error.body(), **more}, error.status, headers)
