"""The application and its listening socket."""

import ipaddress
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from antiphon.config import ConfigError, Voice
from antiphon.engine import Engine
from antiphon.jobs import Jobs
from antiphon.server import conversations, responses, voice, websocket
from antiphon.server.common import ENGINE, JOBS, LARGEST_BODY, SPEECH, error_response, json_response
from antiphon.speech import Speech
from antiphon.wire.errors import ApiError, internal_error, not_found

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
        message = f"The body is larger than {LARGEST_BODY // 2**20} MiB."
        return error_response(ApiError(message, code="request_too_large", status=413))
    except web.HTTPClientError as error:
        message = f"{error.reason}: {request.method} {request.path[:200]}."
        return error_response(ApiError(message, code="invalid_url", status=error.status))
    except ConnectionError:
        raise
    except Exception as fault:
        return error_response(internal_error(fault))


async def _jobs(app: web.Application) -> AsyncIterator[None]:
    async with Jobs.open(app[ENGINE]) as app[JOBS]:
        yield


async def _speech(app: web.Application) -> AsyncIterator[None]:
    """With a `[voice]` table the models load before the first caller comes."""
    settings = app[ENGINE].config.voice
    speech = app[SPEECH] = Speech(settings or Voice())
    try:
        if settings:
            await speech.warm_up([*settings.tts.values(), *settings.voices.values()])
        yield
    finally:
        await speech.aclose()


@asynccontextmanager
async def serving(engine: Engine, host: str, port: int) -> AsyncIterator[str]:
    """Listen until the context is left, and give the server's URL. Raises `ConfigError`."""
    if not _is_loopback(host):
        raise ConfigError(f"--host {host} would let other machines in without a key. Use 127.0.0.1.")
    app = web.Application(middlewares=[_errors], client_max_size=LARGEST_BODY)
    app[ENGINE] = engine
    app.add_routes([*routes, *responses.routes, *websocket.routes, *conversations.routes, *voice.routes])
    app.cleanup_ctx.extend([_speech, _jobs])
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
