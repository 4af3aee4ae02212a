"""Plain HTTP, for what the SDKs do not send."""

import asyncio
import json
from typing import NamedTuple

import aiohttp

SOCKETS = "/v1/responses", "/v1/realtime?model=scripted", "/voice-live/realtime?model=scripted"


class Reply(NamedTuple):
    status: int
    headers: dict
    body: bytes

    @property
    def code(self):
        return json.loads(self.body)["error"]["code"]


async def fetch(client, path, method="GET", **options):
    async with (
        aiohttp.ClientSession() as session,
        session.request(method, client.url + path, **options) as response,
    ):
        return Reply(response.status, response.headers, await response.read())


async def readiness(client):
    reply = await fetch(client, "/ready")
    status = json.loads(reply.body)["status"]
    assert reply.status == (200 if status == "ok" else 503)
    return status


async def until_readiness(client, status):
    while await readiness(client) != status:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
