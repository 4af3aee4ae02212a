"""The official SDK's WebSocket, with every event checked against its types."""

import json
from contextlib import asynccontextmanager

from openai._models import validate_type
from openai.types.beta import BetaResponsesServerEvent

from tests.support.client import BETA, TERMINAL, check_stream

TEAM = {"multi_agent": {"enabled": True}}


class Socket:
    def __init__(self, connection):
        self.connection = connection
        self.events = []

    async def send(self, kind, **fields):
        await self.connection.send_raw(json.dumps({"type": kind, **fields}))

    async def create(self, content="Go.", **options):
        self.events = []
        await self.send("response.create", **{"model": "scripted", "input": content} | options)

    async def inject(self, response_id, *call_ids, output="found"):
        items = [{"type": "function_call_output", "call_id": each, "output": output} for each in call_ids]
        await self.send("response.inject", response_id=response_id, input=items)

    async def next(self):
        raw = json.loads(await self.connection.recv_bytes())
        if raw["type"] == "response.inject.failed" and raw["error"]["code"] == "invalid_input":
            event = self.connection.parse_event(json.dumps(raw))  # A code that the SDK's types leave out.
        else:
            event = validate_type(type_=BetaResponsesServerEvent, value=raw)
        self.events.append(event)
        return event

    async def until(self, *kinds):
        while (event := await self.next()).type not in kinds:
            pass
        return event

    async def call(self):
        """The response's id, and that of the next function call."""
        while (event := await self.until("response.output_item.done")).item.type != "function_call":
            pass
        return self.events[0].response.id, event.item.call_id

    async def response(self):
        await self.until(*TERMINAL)
        return check_stream(self.events)


@asynccontextmanager
async def connected(client, **options):
    headers = {"OpenAI-Beta": BETA}
    options = {"websocket_connection_options": {"max_size": None} | options}
    async with client.responses.connect(extra_headers=headers, **options) as connection:
        yield Socket(connection)
