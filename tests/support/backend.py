"""A scripted Chat Completions server, with the manners of a strict chat template."""

import asyncio
import json
import re
from collections import Counter
from contextlib import asynccontextmanager
from itertools import pairwise
from typing import NamedTuple

from aiohttp import web


class Call(NamedTuple):
    name: str
    arguments: dict


def call(tool, /, **arguments):
    return Call(tool, arguments)


def spawn(name, message="work", **more):
    return call("spawn_agent", task_name=name, message=message, **more)


WAIT = call("wait_agent")
WAIT_ALL = call("wait_agent", until="all")


class Turn:
    """One request to the backend, and the means to answer it."""

    def __init__(self, request, body):
        self.request = request
        self.body = body
        self.messages = body["messages"]
        self.text = "\n".join(str(message.get("content") or "") for message in self.messages)
        self.last = self.messages[-1]["content"]
        self.agent = ["/root", *re.findall(r"You are agent (\S+)\. ", self.text)][-1]
        self.response = None
        self.ended = False
        self._calls = 0

    @property
    def roles(self):
        return [message["role"] for message in self.messages]

    @property
    def results(self):
        return [message["content"] for message in self.messages if message["role"] == "tool"]

    async def raw(self, data):
        if self.response is None:
            self.response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
            await self.response.prepare(self.request)
        await self.response.write(data.encode())

    async def chunk(self, **chunk):
        await self.raw(f"data: {json.dumps(chunk)}\n\n")

    async def delta(self, **delta):
        await self.chunk(choices=[{"index": 0, "delta": delta}])

    async def play(self, move):
        """A move is text, a call, a delta, a function of the turn, or a list of moves."""
        if isinstance(move, str):
            for word in re.findall(r"\s*\S+", move):
                await self.delta(content=word)
        elif isinstance(move, Call):
            function = {"name": move.name, "arguments": json.dumps(move.arguments)}
            await self.delta(
                tool_calls=[{"index": self._calls, "id": f"c{self._calls}", "function": function}]
            )
            self._calls += 1
        elif isinstance(move, dict):
            await self.delta(**move)
        elif isinstance(move, list):
            for each in move:
                await self.play(each)
        elif callable(move):
            result = move(self)
            await self.play(await result if asyncio.iscoroutine(result) else result)

    async def finish(self, reason=None, prompt_tokens=10, completion_tokens=5):
        reason = reason or ("tool_calls" if self._calls else "stop")
        await self.chunk(choices=[{"index": 0, "delta": {}, "finish_reason": reason}])
        await self.chunk(
            choices=[], usage={"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens}
        )
        await self.raw("data: [DONE]\n\n")
        self.ended = True


def finish(reason, **usage):
    return lambda turn: turn.finish(reason, **usage)


def refuse(status, body=None, **headers):
    def move(turn):
        turn.response = web.json_response(
            body or {"error": {"message": "boom"}}, status=status, headers=headers
        )
        turn.ended = True

    return move


def cut(last_words=""):
    """End the stream without a finish reason."""

    async def move(turn):
        await turn.raw(last_words)
        turn.ended = True

    return move


def until(condition):
    async def move(_=None):
        async with asyncio.timeout(None):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.002)

    return move


async def hang(_):
    await asyncio.Event().wait()


def template_fault(messages):
    """What the strictest real templates would say against these messages, if anything."""
    roles = [message["role"] for message in messages]
    if "developer" in roles or "system" in roles[1:]:
        return "a system message must come first"
    roles = [role for role in roles if role != "system"]
    pairs = set(pairwise(["assistant", *roles, "assistant"]))
    if bad := pairs & {("user", "user"), ("tool", "user"), ("assistant", "assistant"), ("user", "tool")}:
        return f"roles out of order: {bad}"
    asked = [each for message in messages for each in message.get("tool_calls", ())]
    if [each["id"] for each in asked] != [
        message["tool_call_id"] for message in messages if message["role"] == "tool"
    ]:
        return "calls and results do not match"
    for each in asked:
        json.loads(each["function"]["arguments"])
        if not re.fullmatch(r"[A-Za-z0-9]{9}", each["id"]):
            return "a call id must be nine letters or digits"
    return None


class Backend:
    """`script` maps each agent's path, or its last name, to its replies; or it is one function for all."""

    def __init__(self):
        self.script = {}
        self.turns = []
        self.faults = []
        self.open = 0
        self.most_open = 0
        self.strict = True
        self.listing = [{"id": "scripted"}]
        self._played = Counter()

    def of(self, agent):
        return [turn for turn in self.turns if agent in (turn.agent, turn.agent.rpartition("/")[2])]

    def _next_move(self, turn):
        if callable(self.script):
            return self.script
        key = turn.agent if turn.agent in self.script else turn.agent.rpartition("/")[2]
        self._played[key] += 1
        return self.script[key][self._played[key] - 1]

    async def _complete(self, request):
        turn = Turn(request, await request.json())
        self.turns.append(turn)
        self.open += 1
        self.most_open = max(self.most_open, self.open)
        try:
            if self.strict and (fault := template_fault(turn.messages)):
                raise AssertionError(f"{fault}: {turn.messages}")
            await turn.play(self._next_move(turn))
            if not turn.ended:
                await turn.finish()
        except ConnectionError:
            pass
        except Exception as error:
            self.faults.append(f"{turn.agent}: {error!r}")
            return web.Response(status=400, text=repr(error))
        finally:
            self.open -= 1
        return turn.response

    async def _models(self, _):
        return web.json_response({"data": self.listing})

    @asynccontextmanager
    async def serving(self):
        routes = [web.post("/v1/chat/completions", self._complete), web.get("/v1/models", self._models)]
        async with serve(routes) as url:
            self.url = f"{url}/v1"
            yield self


@asynccontextmanager
async def serve(routes):
    app = web.Application(client_max_size=2**28)
    app.add_routes(routes)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
