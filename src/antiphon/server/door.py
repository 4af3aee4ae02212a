"""What every request passes through: its key, the limits, the shape of errors, and the log."""

import asyncio
import logging
import secrets
import time
from collections import Counter

from aiohttp import web
from aiohttp.http_exceptions import HttpProcessingError
from aiohttp.typedefs import Handler

from antiphon.engine import Engine
from antiphon.observe.logs import REQUEST_ID
from antiphon.observe.metrics import Metrics
from antiphon.server.access import Access, key_of
from antiphon.server.common import PASS, RESPONSE_ID, TENANT, error_response, largest_body
from antiphon.store.passes import PREFIX, Passes
from antiphon.wire.errors import ApiError, internal_error

_log = logging.getLogger("antiphon.access")
# Its one warning lists the protocols that a client offered, and a browser's key is among them.
logging.getLogger("aiohttp.websocket").setLevel(logging.ERROR)

_KEYLESS = frozenset({"/health", "/ready", "/", "/console/{file}"})
"""Probes, and the console's own files, which hold no data."""
_HUNG_UP = 499


class Door:
    def __init__(self, engine: Engine, access: Access, metrics: Metrics) -> None:
        self.open: Counter[str] = Counter()
        """Each tenant's open requests and sockets."""
        self._engine = engine
        self._access = access
        self._metrics = metrics
        metrics.connections.set_function(self.open.total)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        REQUEST_ID.set(f"req_{secrets.token_hex(12)}")
        resource, began, status = request.match_info.route.resource, time.monotonic(), _HUNG_UP
        route = resource.canonical if resource else "unknown"
        try:
            response = await self._answer(request, handler, route)
            status = response.status
            return response
        finally:
            self._metrics.requests.labels(route, status).inc()
            if route not in _KEYLESS and _log.isEnabledFor(logging.INFO):
                # The route's pattern, since a URL may hold a key.
                fields = {
                    "method": request.method,
                    "route": route,
                    "status": status,
                    "tenant": request.get(TENANT),
                }
                fields |= {
                    "ms": round((time.monotonic() - began) * 1000),
                    "response_id": request.get(RESPONSE_ID),
                }
                _log.info("request", extra={"fields": fields})

    async def label(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers["x-request-id"] = REQUEST_ID.get() or ""

    async def _answer(self, request: web.Request, handler: Handler, route: str) -> web.StreamResponse:
        try:
            self._access.check_origin(request)
            if route in _KEYLESS:
                return await handler(request)
            tenant = request[TENANT] = await self._identify(request, route)
            self._check_room(request, tenant)
            self.open[tenant] += 1
            try:
                return await handler(request)
            finally:
                self.open[tenant] -= 1
        except (ConnectionError, asyncio.CancelledError):
            raise asyncio.CancelledError from None  # The client has gone, which is nobody's fault.
        except Exception as fault:
            return error_response(_as_api_error(fault, request))

    async def _identify(self, request: web.Request, route: str) -> str:
        key = key_of(request)
        if route != "/v1/realtime" or not key.startswith(PREFIX):
            return self._access.tenant(key)
        if grant := await Passes(self._engine.database).find(key):
            request[PASS] = grant
            return grant.tenant
        raise ApiError("The client secret is unknown or has expired.", code="invalid_api_key", status=401)

    def _check_room(self, request: web.Request, tenant: str) -> None:
        if (request.content_length or 0) > largest_body(request):
            raise web.HTTPRequestEntityTooLarge(largest_body(request))
        if self.open[tenant] >= (most := self._engine.config.limits.connections):
            raise ApiError(
                f"A tenant can have {most} requests and sockets open.", code="rate_limit_exceeded", status=429
            )
        if request.headers.get("Upgrade"):
            self._engine.check_open()


def _as_api_error(fault: Exception, request: web.Request) -> ApiError:
    match fault:
        case ApiError():
            return fault
        case web.HTTPRequestEntityTooLarge():
            message = f"The body is larger than {largest_body(request) // 2**20} MiB."
            return ApiError(message, code="request_too_large", status=413)
        case web.HTTPClientError():
            message = f"{fault.reason}: {request.method} {request.path[:200]!r}."
            return ApiError(message, code="invalid_url", status=fault.status)
        case web.RequestPayloadError() | HttpProcessingError():
            return ApiError("The body is cut short, or is not in its stated encoding.", code="invalid_json")
    return internal_error(fault)
