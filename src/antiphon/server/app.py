"""The application and its listening socket."""

import ipaddress
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from antiphon.config import ConfigError
from antiphon.engine import Engine
from antiphon.server import responses
from antiphon.server.common import ENGINE, error_response, json_response, not_found
from antiphon.wire.errors import ApiError

_log = logging.getLogger(__name__)
_LARGEST_BODY = 64 * 2**20

routes = web.RouteTableDef()


@routes.get("/health")
async def health(request: web.Request) -> web.Response:
    return json_response({"status": "ok"})


@routes.get("/v1/models")
async def list_models(request: web.Request) -> web.Response:
    return json_response(
        {"object": "list", "data": list(map(_model, await request.app[ENGINE].catalog.names()))}
    )


@routes.get("/v1/models/{name:.+}")
async def retrieve_model(request: web.Request) -> web.Response:
    name = request.match_info["name"]
    if name in await request.app[ENGINE].catalog.names():
        return json_response(_model(name))
    raise not_found("Model", name, "model")


def _model(name: str) -> dict[str, str | int]:
    return {"id": name, "object": "model", "created": 0, "owned_by": "antiphon"}


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Give every failure OpenAI's shape."""
    try:
        return await handler(request)
    except ApiError as error:
        return error_response(error)
    except web.HTTPRequestEntityTooLarge:
        message = f"The body is larger than {_LARGEST_BODY // 2**20} MiB."
        return error_response(ApiError(message, code="request_too_large", status=413))
    except web.HTTPClientError as error:
        message = f"{error.reason}: {request.method} {request.path[:200]}."
        return error_response(ApiError(message, code="invalid_url", status=error.status))
    except ConnectionError:
        raise
    except Exception:
        _log.exception("%s %s failed", request.method, request.path)
        return error_response(ApiError("The server had an internal error.", code="server_error", status=500))


@asynccontextmanager
async def serving(engine: Engine, host: str, port: int) -> AsyncIterator[str]:
    """Listen until the context is left, and give the server's URL. Raises `ConfigError`."""
    if not _is_loopback(host):
        raise ConfigError(f"--host {host} would let other machines in without a key. Use 127.0.0.1.")
    app = web.Application(middlewares=[_errors], client_max_size=_LARGEST_BODY)
    app[ENGINE] = engine
    app.add_routes([*routes, *responses.routes])
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=2048).start()
        except OSError as error:
            raise ConfigError(
                f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port."
            ) from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
