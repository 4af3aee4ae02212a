"""Plain HTTP, for what the SDKs do not send."""

import json
from typing import NamedTuple

import aiohttp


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
