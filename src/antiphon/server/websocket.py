"""`/v1/responses` over a WebSocket: lanes of responses, and tool outputs injected into them."""

import asyncio
import re
from collections import OrderedDict
from collections.abc import Awaitable
from typing import Any

import msgspec
from aiohttp import web

from antiphon.engine import Run
from antiphon.server.common import ENGINE, TENANT, betas_of
from antiphon.server.socket import Socket
from antiphon.wire import socket as client
from antiphon.wire.errors import ApiError, decode, internal_error, unsupported
from antiphon.wire.events import ErrorEvent, Event, ItemEvent
from antiphon.wire.items import FunctionCall, Item, ItemReference, decode_items
from antiphon.wire.request import check_request

_encode = msgspec.json.Encoder().encode

LINGER_SECONDS = 0.35
LINGER_SECONDS_ONCE_INJECTING = 30.0
_MOST_LANES = 32
_MOST_ACTIVE = 16
_MOST_QUEUED = 64
_MOST_REMEMBERED = 256

routes = web.RouteTableDef()


@routes.get("/v1/responses")
async def connect(request: web.Request) -> web.StreamResponse:
    socket = Socket(request)
    connection = _Connection(request, socket)
    async with socket.open() as messages:
        try:
            async for message in messages:
                if not await connection.handle(message):
                    socket.refuse()
                    break
        finally:
            connection.stop()
    return socket.response


class _Lane:
    """Runs its responses one after another."""

    def __init__(self, name: str | None) -> None:
        self.suffix = b',"stream_id":%b}' % _encode(name) if name else b"}"
        self.turn = asyncio.Lock()
        self.unstored: dict[str | None, list[Item]] = {}
        """The log of its latest response, by id, if the store does not have it."""


class _Connection:
    def __init__(self, request: web.Request, socket: Socket) -> None:
        self._engine = request.app[ENGINE]
        self._tenant = request[TENANT]
        self._betas = betas_of(request)
        self._outbox = socket.outbox
        self._lanes: dict[str | None, _Lane] = {None: _Lane(None)}
        self._active = asyncio.Semaphore(_MOST_ACTIVE)
        self._tasks: set[asyncio.Task[None]] = set()
        self._running: dict[str, tuple[_Lane, Run, asyncio.Task[None]]] = {}
        self._ended: OrderedDict[str, tuple[_Lane, int]] = OrderedDict()
        """Recent responses, each with the number of its next event."""
        self._linger = LINGER_SECONDS
        self._holds = _Holds() if request.headers.get("User-Agent", "").startswith("Agents/") else None
        socket.after_frame = self._holds.after if self._holds else None
        socket.give_up = self.stop

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._holds:
            self._holds.abolish()

    async def handle(self, message: str | bytes) -> bool:
        """Return whether the connection may stay open."""
        lane, kind = self._lanes[None], None
        try:
            head = decode(client.head, message)
            match kind := head.type:
                case "response.create":
                    lane = self._lane(head.stream_id)
                    self._queue(lane, decode(client.create, message))
                case "response.inject":
                    await self._inject(decode(client.inject, message))
                case "response.steer":
                    self._refuse_steering(decode(client.steer, message))
                case _:
                    raise ApiError(
                        f"Unsupported event type: {kind[:100]!r}.", param="type", code="unsupported_value"
                    )
        except ApiError as error:
            self._send(lane, {"type": "error", "status": error.status, "error": error.body()})
            # An inject that gets no acknowledgement would shift those of all later ones.
            return kind != "response.inject"
        return True

    def _send(self, lane: _Lane, event: object) -> bytes:
        frame = _encode(event)[:-1] + lane.suffix
        self._outbox.put(frame)
        return frame

    # response.create

    def _lane(self, name: Any) -> _Lane:
        if name is not None and not (isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_.-]{1,256}", name)):
            message = "'stream_id' must be 1 to 256 letters, digits, '_', '.' or '-'."
            raise ApiError(message, param="stream_id", code="invalid_stream_id")
        if name not in self._lanes:
            if len(self._lanes) > _MOST_LANES:
                message = f"A connection can have {_MOST_LANES} values of 'stream_id'. Reuse one."
                raise ApiError(message, param="stream_id", code="websocket_stream_limit_reached")
            self._lanes[name] = _Lane(name)
        return self._lanes[name]

    def _queue(self, lane: _Lane, request: client.Create) -> None:
        if len(self._tasks) >= _MOST_QUEUED:
            message = f"A connection can have {_MOST_QUEUED} responses running or queued."
            raise ApiError(message, code="rate_limit_exceeded", status=429)
        task = asyncio.create_task(self._create(lane, request))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _create(self, lane: _Lane, request: client.Create) -> None:
        async with lane.turn, self._active:
            try:
                await self._respond(lane, await self._prepare(request))
            except Exception as fault:
                error = fault if isinstance(fault, ApiError) else internal_error(fault)
                self._send(lane, {"type": "error", "status": error.status, "error": error.body()})

    async def _prepare(self, request: client.Create) -> Run:
        check_request(request, self._betas)
        if request.background:
            raise unsupported("background", "Send background requests over HTTP.")
        previous = request.previous_response_id
        unstored = next(
            (lane.unstored[previous] for lane in self._lanes.values() if previous in lane.unstored), None
        )
        history = await self._engine.histories.of_request(request, self._tenant, unstored)
        run = await self._engine.prepare(request, self._tenant, history)
        run.linger = self._linger if request.team else 0
        if request.generate is False:
            run.end("completed")
        return run

    async def _respond(self, lane: _Lane, run: Run) -> None:
        def send(event: Event) -> None:
            if isinstance(event, ErrorEvent) and run.error:
                nested = {"status": run.error.status, "error": run.error.body()}
                self._send(lane, {"type": "error", "sequence_number": event.sequence_number} | nested)
                return
            frame = self._send(lane, event)
            if self._holds and run.plan.request.team and not run.plan.request.stream:
                self._holds.note(event, frame)

        def remember(_: object) -> None:
            del self._running[response_id]
            self._ended[response_id] = lane, run.output.sequence
            if len(self._ended) > _MOST_REMEMBERED:
                self._ended.popitem(last=False)
            lane.unstored = {} if run.response.store else {response_id: run.history.earlier + run.turn}

        response_id, task = run.response.id, self._engine.start(run, send)
        task.add_done_callback(remember)
        self._running[response_id] = lane, run, task
        try:
            await asyncio.shield(task)
        finally:
            run.cancel()

    # response.inject and response.steer

    async def _inject(self, event: client.Inject) -> None:
        """The next message is not read until this one is acknowledged, which keeps the order."""
        given = decode_items(event.input, "input")
        self._linger = LINGER_SECONDS_ONCE_INJECTING
        if self._holds:
            self._holds.lift()
        response_id = event.response_id
        if response_id in self._running:
            _, run, task = self._running[response_id]
            if not run.ended:
                run.linger = run.linger and self._linger
                self._inject_into(run, given, event)
                return
            await asyncio.wait([task])  # The refusal comes after the terminal event.
        if response_id in self._ended or await self._engine.has_ended(self._tenant, response_id):
            self._fail(
                event, "response_already_completed", f"Response '{response_id}' has already completed."
            )
        else:
            self._fail(
                event,
                "response_not_found",
                f"Response {response_id[:100]!r} is not running on this connection.",
            )

    def _inject_into(self, run: Run, given: list[Item | ItemReference], event: client.Inject) -> None:
        try:
            accepted = run.check_inject(given)
        except ApiError as error:
            self._fail(event, "invalid_input", error.message)
            return
        self._reply("response.inject.created", event.response_id, response_id=event.response_id)
        run.inject(accepted)

    def _fail(self, event: client.Inject, code: str, message: str) -> None:
        error = {"code": code, "message": message}
        self._reply(
            "response.inject.failed",
            event.response_id,
            response_id=event.response_id,
            input=event.input,
            error=error,
        )

    def _refuse_steering(self, event: client.Steer) -> None:
        message = (
            "Steering is not supported. Send the input in a response.create once the response has ended."
        )
        error = {"type": "invalid_request_error", "code": "steering_not_supported", "message": message}
        self._reply("response.steer.failed", event.previous_response_id, steer=event, error=error)

    def _reply(self, kind: str, about: str, **fields: Any) -> None:
        """Send an event that continues the numbering of the response that it is about."""
        lane, number = self._ended.get(about, (self._lanes[None], 0))
        if about in self._running:
            lane, run, _ = self._running[about]
            number = run.output.number()
        elif about in self._ended:
            self._ended[about] = lane, number + 1
        self._send(lane, {"type": kind, "sequence_number": number, **fields})


class _Holds:
    """Keeps frames on the server while a tool of the Agents SDK runs.

    Its multi-agent client, which unlike its others does not set `stream`, reads nothing between a function
    call and its inject. With 16 frames unread its library stops reading the socket, misses the answer to its
    own ping, and drops the connection.
    """

    def __init__(self) -> None:
        self._calls: set[bytes] = set()
        self._injects = asyncio.Semaphore(0)

    def note(self, event: Event, frame: bytes) -> None:
        if (
            isinstance(event, ItemEvent)
            and isinstance(event.item, FunctionCall)
            and event.type.endswith("done")
        ):
            self._calls.add(frame)

    def after(self, frame: bytes) -> Awaitable[Any] | None:
        if frame not in self._calls:
            return None
        self._calls.remove(frame)
        return self._injects.acquire()

    def lift(self) -> None:
        self._injects.release()

    def abolish(self) -> None:
        self._calls.clear()
        self.lift()
