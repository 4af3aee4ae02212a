"""A scripted model that speaks Chat Completions and Responses, with one write for each token."""

import asyncio
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec
import uvloop
from aiohttp import web

from bench.script import Message, Reply, decide, fragments

Frames = Iterator[tuple[bool, dict[str, Any]]]
"""Events, each with whether it takes a token's time."""

_BLOCK = 64
_encode = msgspec.json.encode
_ids = itertools.count()
_stats: Counter[str] = Counter()
_cache: set[int] | None = None


def _text(content: Any) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or ())


def _messages(body: dict[str, Any]) -> list[Message]:
    messages = [Message("system", body["instructions"])] if body.get("instructions") else []
    given = body.get("messages") or body["input"]
    for each in [{"role": "user", "content": given}] if isinstance(given, str) else given:
        calls = [call["function"] for call in each.get("tool_calls") or ()] or (
            [each] if "arguments" in each else []
        )
        role = each.get("role") or ("assistant" if calls else "tool")
        written = "".join(call["name"] + call["arguments"] for call in calls)
        messages.append(Message(role, _text(each.get("content") or each.get("output")), written))
    return messages


def _read_through_cache(cache: set[int], tools: list[Any], messages: list[Message]) -> None:
    """Like a real prefix cache, it holds whole blocks, each keyed by all that precedes it."""
    prompt = _encode(tools).decode() + "".join(f"<{each.role}>{each.text}{each.calls}" for each in messages)
    key = hit = 0
    for start in range(0, len(prompt) - _BLOCK + 1, _BLOCK):
        key = hash((key, prompt[start : start + _BLOCK]))
        hit += _BLOCK * (key in cache)
        cache.add(key)
    _stats["missed"] += len(prompt) - hit


def _chat(reply: Reply, model: str) -> Frames:
    head = {
        "id": f"chatcmpl-{next(_ids):024x}",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": model,
    }

    def chunk(reason: str | None = None, **delta: Any) -> dict[str, Any]:
        return head | {"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]}

    yield False, chunk(role="assistant", content="")
    for token in reply.tokens:
        yield True, chunk(content=token)
    for index, (name, arguments) in enumerate(reply.calls):
        opening = {"index": index, "id": f"call_{next(_ids)}", "type": "function"}
        yield False, chunk(tool_calls=[opening | {"function": {"name": name, "arguments": ""}}])
        for piece in fragments(arguments, reply.call_tokens):
            yield True, chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])
    yield False, chunk("tool_calls" if reply.calls else "stop")
    yield (
        False,
        head | {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}},
    )


def _responses(reply: Reply, model: str) -> Frames:
    numbers, output = itertools.count(), []
    response = {
        "id": f"resp_{next(_ids)}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "output": [],
    }

    def event(kind: str, **fields: Any) -> dict[str, Any]:
        return {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}

    for kind in ("created", "in_progress"):
        yield False, event(kind, response=response | {"status": "in_progress"})
    if reply.tokens:
        item = {
            "type": "message",
            "id": f"msg_{next(_ids)}",
            "role": "assistant",
            "status": "in_progress",
            "content": [],
        }
        place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
        part = {"type": "output_text", "text": "".join(reply.tokens), "annotations": []}
        yield False, event("output_item.added", output_index=0, item=item)
        yield False, event("content_part.added", **place, part=part | {"text": ""})
        for token in reply.tokens:
            yield True, event("output_text.delta", **place, delta=token)
        yield False, event("output_text.done", **place, text=part["text"])
        yield False, event("content_part.done", **place, part=part)
        output.append(item | {"status": "completed", "content": [part]})
        yield False, event("output_item.done", output_index=0, item=output[0])
    for index, (name, arguments) in enumerate(reply.calls, len(output)):
        (text,), number = fragments(arguments, 1), next(_ids)
        item = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": name}
        place = {"item_id": item["id"], "output_index": index}
        yield (
            False,
            event(
                "output_item.added",
                output_index=index,
                item=item | {"arguments": "", "status": "in_progress"},
            ),
        )
        yield True, event("function_call_arguments.delta", **place, delta=text)
        yield False, event("function_call_arguments.done", **place, name=name, arguments=text)
        output.append(item | {"arguments": text, "status": "completed"})
        yield False, event("output_item.done", output_index=index, item=output[-1])
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    yield (
        False,
        event("completed", response=response | {"status": "completed", "output": output, "usage": usage}),
    )


async def _complete(request: web.Request) -> web.StreamResponse:
    due = time.monotonic()
    body = msgspec.json.decode(await request.read())
    messages, tools = _messages(body), [tool.get("function", tool) for tool in body.get("tools") or ()]
    reply = decide(body["model"], messages, [tool["name"] for tool in tools])
    _stats["calls"] += 1
    if _cache is not None:
        _read_through_cache(_cache, tools, messages)
    if not body.get("stream"):
        *_, (_, last) = _responses(reply, body["model"])
        return web.Response(body=_encode(last["response"]), content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    chat, due = "messages" in body, due + reply.delay
    for is_token, event in (_chat if chat else _responses)(reply, body["model"]):
        if is_token and (reply.pace or reply.delay):
            await asyncio.sleep(due - time.monotonic())
            due += reply.pace
        name = b"" if chat else b"event: %b\n" % event["type"].encode()
        await response.write(b"%bdata: %b\n\n" % (name, _encode(event)))
    if chat:
        await response.write(b"data: [DONE]\n\n")
    return response


async def _take_stats(request: web.Request) -> web.Response:
    """Return the counts, and start again with an empty cache."""
    global _cache
    stats, _cache = dict(_stats), set()
    _stats.clear()
    return web.json_response(stats)


async def _list_models(request: web.Request) -> web.Response:
    return web.json_response({"object": "list", "data": [{"id": "scripted", "max_model_len": 10**7}]})


if __name__ == "__main__":
    app = web.Application(client_max_size=2**28)
    app.add_routes([web.post(f"/v1/{path}", _complete) for path in ("chat/completions", "responses")])
    app.add_routes(
        [
            web.get("/stats", _take_stats),
            web.get("/v1/models", _list_models),
            web.get("/health", _list_models),
        ]
    )
    options: dict[str, Any] = {
        "access_log": None,
        "print": None,
        "backlog": 4096,
        "handler_cancellation": True,
    }
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), loop=uvloop.new_event_loop(), **options)
