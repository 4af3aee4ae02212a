"""The Anthropic and Responses backends. Both directions are checked against the vendors' SDK types."""

import json
from collections.abc import Iterator

import anthropic
import openai
import pydantic
import pytest
from aiohttp import web
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from antiphon.config import load
from antiphon.engine import Engine
from antiphon.server import responses, serving
from tests.support.backend import WAIT_ALL, call, finish, refuse, serve, spawn
from tests.support.client import LOOKUP, answer, of_type, outputs, refused, user

PICTURE = {"type": "input_image", "image_url": "data:image/png;base64,AAAA"}
SCHEMA = {"format": {"type": "json_schema", "name": "n", "schema": {"type": "object"}}}


def conforms(kind, value):
    """Whether the type keeps all of the value. The SDKs' lists are checked only as they are read."""

    def read(each):
        if isinstance(each, dict):
            return {key: read(inner) for key, inner in each.items()}
        return [read(inner) for inner in each] if isinstance(each, list | Iterator) else each

    adapter = pydantic.TypeAdapter(kind)
    return read(adapter.validate_python(value)) == value


def thinking(text):
    deltas = {"type": "thinking_delta", "thinking": text}, {"type": "signature_delta", "signature": "SIGNED"}
    return {"type": "thinking", "thinking": "", "signature": ""}, *deltas


def saying(text):
    return {"type": "text", "text": ""}, {"type": "text_delta", "text": text}


def using(name, arguments):
    deltas = ({"type": "input_json_delta", "partial_json": part} for part in (arguments[:3], arguments[3:]))
    return {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}}, *deltas


class Claude:
    """Each reply is a stop reason followed by blocks."""

    def __init__(self):
        self.replies = []
        self.bodies = []

    async def messages(self, request):
        self.headers = request.headers
        self.bodies.append(await request.json())
        reason, *blocks = self.replies.pop(0)
        usage = {
            "input_tokens": 5,
            "cache_read_input_tokens": 20,
            "cache_creation_input_tokens": 7,
            "output_tokens": 1,
        }
        message = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": "m",
            "content": [],
            "usage": usage,
        }
        events = [{"type": "message_start", "message": message}]
        for index, (block, *deltas) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            events.append({"type": "content_block_stop", "index": index})
        events.append(
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}}
        )
        pydantic.TypeAdapter(list[anthropic.types.RawMessageStreamEvent]).validate_python(events)
        text = "".join(
            f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in [{"type": "ping"}, *events]
        )
        return web.Response(text=text, content_type="text/event-stream")

    async def count(self, request):
        return web.json_response({"input_tokens": len((await request.json())["messages"])})


@pytest.fixture
async def claude(start, monkeypatch):
    claude = Claude()
    monkeypatch.setenv("KEY", "secret")
    async with serve(
        [web.post("/v1/messages", claude.messages), web.post("/v1/messages/count_tokens", claude.count)]
    ) as url:
        claude.client = await start('api = "anthropic"\napi_key_env = "KEY"', url=f"{url}/v1")
        yield claude
    for body in claude.bodies:
        assert conforms(anthropic.types.message_create_params.MessageCreateParamsStreaming, body)
        assert json.dumps(body).count("cache_control") <= 4


async def test_anthropic_gets_its_thinking_back_unchanged(claude):
    redacted = ({"type": "redacted_thinking", "data": "HIDDEN"},)
    claude.replies = [
        (
            "tool_use",
            thinking("\nHmm."),
            redacted,
            saying("Looking."),
            using("lookup", '{"key":"k"}'),
            using("lookup", ""),
        ),
        ("end_turn", saying("{}")),
    ]
    options = {"tools": [LOOKUP], "store": False, "reasoning": {"effort": "high"}, "text": SCHEMA}
    given = [user([{"type": "input_text", "text": "Go."}, PICTURE])]
    paused = await claude.client.stream(given, **options)
    response = await claude.client.stream([*given, *paused.output, *outputs(paused)], **options)
    _, said, results = claude.bodies[1]["messages"]
    assert said["content"][:2] == [
        {"type": "thinking", "thinking": "\nHmm.", "signature": "SIGNED"},
        *redacted,
    ]
    assert [block["input"] for block in said["content"][3:]] == [{"key": "k"}, {}]
    assert [block["tool_use_id"] for block in results["content"]] == [
        block["id"] for block in said["content"][3:]
    ]
    assert (answer(response), claude.headers["x-api-key"]) == ("{}", "secret")
    usage = response.usage
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens) == (32, 20, 9)


async def test_anthropic_caches_at_the_fork_point(claude):
    spawning = using("spawn_agent", '{"task_name":"a","message":"work"}'), using("wait_agent", "{}")
    claude.replies = [("tool_use", *spawning), ("end_turn", saying("A.")), ("end_turn", saying("Done."))]
    assert answer(await claude.client.team()) == "Done."
    parent, child, later = claude.bodies
    assert "cache_control" in parent["messages"][-1]["content"][-1]
    assert parent["messages"] == child["messages"][:1] == later["messages"][:1]
    assert (parent["system"], parent["tools"]) == (child["system"], child["tools"])


async def test_anthropic_cuts_counts_and_refusals(claude):
    claude.replies = [("max_tokens", using("lookup", '{"key":"k'))]
    response = await claude.client.stream(tools=[LOOKUP], tool_choice="required")
    assert (response.status, of_type(response, "function_call")) == ("incomplete", [])
    assert (await claude.client.responses.input_tokens.count(model="m", input="Go.")).input_tokens == 1
    with pytest.raises(openai.BadRequestError, match="presence_penalty"):
        await claude.client.create(extra_body={"presence_penalty": 1})


@pytest.fixture
async def upstream(backend, tmp_path, monkeypatch):
    """The URL of a second Antiphon, whose events other tests hold to the SDK's types."""
    bodies, parse = [], responses.parse_request

    def record(body, betas):
        if b"reasoning.encrypted_content" in body:
            bodies.append(json.loads(body))
        return parse(body, betas)

    monkeypatch.setattr(responses, "parse_request", record)
    async with (
        Engine.open(load(backend=backend.url), str(tmp_path / "up.db")) as engine,
        serving(engine, "127.0.0.1", 0) as server,
    ):
        yield f"{server.url}/v1"
    for body in bodies:
        # The SDK's types want an id on reasoning, which the API refuses to look up without its store.
        body["input"] = [
            item | {"id": "rs_1"} if item["type"] == "reasoning" else item for item in body["input"]
        ]
        assert conforms(ResponseCreateParamsStreaming, body)


async def test_a_team_on_an_upstream_responses_api(start, backend, upstream):
    backend.script = {
        "root": [[{"reasoning": "Split."}, "Asking.", spawn("a"), WAIT_ALL], "Done."],
        "a": [call("lookup", key="k"), "A."],
    }
    client = await start('api = "responses"', url=upstream)
    given = [user([{"type": "input_text", "text": "Go."}, PICTURE])]
    paused = await client.team(given, tools=[LOOKUP])
    response = await client.team([*given, *paused.output, *outputs(paused)], tools=[LOOKUP])
    assert (answer(response), response.usage.input_tokens) == ("Done.", 20)
    assert backend.turns[-1].messages[2]["reasoning"] == "Split."


async def test_upstream_cuts_and_failures(start, backend, upstream):
    overflow = refuse(400, {"error": {"message": "maximum context length"}})
    backend.script = {"root": [["Half", finish("length")], overflow, finish("length", prompt_tokens=7)]}
    client = await start('api = "responses"', url=upstream)
    assert (await client.stream(text=SCHEMA)).incomplete_details.reason == "max_output_tokens"
    with refused(code="context_length_exceeded"):
        await client.create()
    assert (await client.responses.input_tokens.count(model="m", input="Go.")).input_tokens == 7


async def test_an_agent_that_the_user_hosts(start, backend, upstream):
    backend.script = {"root": ["Hi."]}
    client = await start(f'[agents.mine]\nurl = "{upstream}"', url="http://127.0.0.1:1/v1")
    assert answer(await client.stream(model="mine")) == "Hi."
