"""A proxy that makes a model unreliable: `python -m bench.faults PORT UPSTREAM_URL`."""

import asyncio
import sys
from collections import Counter
from collections.abc import AsyncIterator
from random import Random

import aiohttp
import uvloop
from aiohttp import web

from bench.load import session

PERCENT = {"429": 2, "500": 2, "ended early": 1, "connection cut": 1, "stall": 1, "none": 93}
_UPSTREAM = web.AppKey("upstream", aiohttp.ClientSession)
_random = Random(0)
_dealt: Counter[str] = Counter()


async def _relay(request: web.Request) -> web.StreamResponse:
    (fault,) = _random.choices(list(PERCENT), list(PERCENT.values()))
    share = _random.random()
    _dealt[fault] += 1
    body = await request.read()
    if fault.isdigit():
        return web.json_response({"error": {"message": "Not now."}}, status=int(fault))
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    async with request.app[_UPSTREAM].post(sys.argv[2] + request.path, data=body) as reply:
        await response.prepare(request)
        if fault == "none":
            async for data in reply.content.iter_any():
                await response.write(data)
            return response
        whole = await reply.read()
    await response.write(whole[: int(len(whole) * share)])
    if fault == "stall":
        await asyncio.Event().wait()
    if fault == "connection cut" and request.transport:
        request.transport.abort()
    return response


async def _count(request: web.Request) -> web.Response:
    return web.json_response(_dealt)


async def _connect(app: web.Application) -> AsyncIterator[None]:
    async with session() as app[_UPSTREAM]:
        yield


if __name__ == "__main__":
    app = web.Application()
    app.cleanup_ctx.append(_connect)
    app.add_routes([web.post("/v1/chat/completions", _relay), web.get("/faults", _count)])
    port, loop = int(sys.argv[1]), uvloop.new_event_loop()
    web.run_app(app, host="127.0.0.1", port=port, loop=loop, access_log=None, handler_cancellation=True)
