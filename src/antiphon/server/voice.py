"""The voice routes: Voice Live's socket, and OpenAI's with its client secrets."""

import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

import msgspec
from aiohttp import web
from msgspec import Meta, Struct, field

from antiphon.server.common import ENGINE, PASS, SPEECH, TENANT, json_response
from antiphon.server.socket import Socket
from antiphon.store.passes import Pass, Passes
from antiphon.voice import Dialect, Line, Realtime, Session
from antiphon.voice.toolkit import find_agent
from antiphon.wire.errors import ApiError, decode

routes = web.RouteTableDef()
_encode = msgspec.json.Encoder().encode


@routes.get("/voice-live/realtime")
async def voice_live(request: web.Request) -> web.StreamResponse:
    query = request.query
    socket = Socket(request)
    line = _line(request, Dialect(), socket)

    async def begin(session: Session) -> None:
        engine, name = request.app[ENGINE], query.get("agent-name")
        if name is not None:
            find_agent(
                engine.config, name, query.get("agent-project-name"), query.get("agent-version"), "agent-name"
            )
            if thread := query.get("conversation-id"):
                line.thread = line.conversation_id = (
                    await engine.histories.conversation(line.tenant, thread)
                ).id
        await session.open(name or query.get("model"))

    return await _converse(socket, line, begin)


@routes.get("/v1/realtime")
async def realtime(request: web.Request) -> web.StreamResponse:
    engine = request.app[ENGINE]
    preset: dict[str, Any] = {}
    if grant := request.get(PASS):
        preset = engine.codec(grant.tenant).unseal(grant.sealed_session, "session", dict, "session")
    socket = Socket(request, protocols=("realtime",))
    line = _line(request, Realtime(), socket)
    return await _converse(socket, line, lambda session: session.open(request.query.get("model"), preset))


def _line(request: web.Request, dialect: Dialect, socket: Socket | None) -> Line:
    def send(event: object) -> None:
        if socket:
            socket.outbox.put(_encode(event))

    return Line(request.app[ENGINE], request.app[SPEECH], request[TENANT], dialect, send)


async def _converse(
    socket: Socket, line: Line, begin: Callable[[Session], Awaitable[None]]
) -> web.StreamResponse:
    """A session that cannot begin is told why on the socket, since clients do not show a handshake's body."""
    session = Session(line)
    socket.give_up, socket.is_call = session.close, True
    async with socket.open() as messages:
        try:
            await begin(session)
            async for message in messages:
                await session.handle(message)
        except ApiError as error:
            line.report(error)
            socket.refuse()
        finally:
            session.close()
    return socket.response


class _Expiry(Struct):
    anchor: Literal["created_at"] = "created_at"
    seconds: Annotated[int, Meta(ge=10, le=7200)] = 600


class _SecretRequest(Struct, forbid_unknown_fields=True):
    expires_after: _Expiry = field(default_factory=_Expiry)
    session: dict[str, Any] = {}


@routes.post("/v1/realtime/client_secrets")
async def create_secret(request: web.Request) -> web.Response:
    engine, tenant = request.app[ENGINE], request[TENANT]
    body = decode(msgspec.json.Decoder(_SecretRequest), await request.read() or "{}")
    session = Session(_line(request, Realtime(), None))
    await session.configure(session.line.dialect.session_patch(body.session), opening=True)
    expires_at = int(time.time()) + body.expires_after.seconds
    value = await Passes(engine.database).issue(
        Pass(tenant, expires_at, engine.codec(tenant).seal(body.session, "session"))
    )
    return json_response({"value": value, "expires_at": expires_at, "session": session.shown()})


@routes.post("/v1/realtime/calls")
async def refuse_webrtc(request: web.Request) -> web.Response:
    raise ApiError(
        "WebRTC and SIP are not supported. Connect a WebSocket to /v1/realtime.", code="unsupported_feature"
    )
