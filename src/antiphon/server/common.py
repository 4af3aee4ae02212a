"""What the handlers share."""

from typing import Any

import msgspec
from aiohttp import web

from antiphon.engine import Engine
from antiphon.wire.errors import ApiError

ENGINE = web.AppKey("engine", Engine)


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    body = value if isinstance(value, bytes) else msgspec.json.encode(value)
    return web.Response(body=body, status=status, headers=headers, content_type="application/json")


def error_response(error: ApiError, headers: dict[str, str] | None = None, **more: Any) -> web.Response:
    return json_response({"error": error.body(), **more}, error.status, headers)


def not_found(kind: str, identifier: str, param: str) -> ApiError:
    return ApiError(
        f"{kind} with id {identifier[:100]!r} not found.", param=param, code="not_found", status=404
    )
