"""Metrics, spans, logs and `antiphon show`."""

import json
import logging
import re
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from antiphon.observe.logs import JsonFormatter
from tests.support import toolserver
from tests.support.backend import WAIT_ALL, call, hang, refuse, serve, spawn, until
from tests.support.client import LOOKUP, Client, outputs
from tests.support.command import antiphon, served

SECRET = "xyzzy"
"""It is in every key, prompt, answer and error here, so no output may hold it."""
KEY = f"client-{SECRET}"


@pytest.fixture
def keys(monkeypatch):
    monkeypatch.setenv("ANTIPHON_API_KEYS", KEY)
    monkeypatch.setenv("ANTIPHON_BACKEND_KEY", f"backend-{SECRET}")


@pytest.fixture
async def collector(monkeypatch):
    """What an OTLP collector has been sent."""
    exports = []

    async def receive(request):
        exports.extend(ExportTraceServiceRequest.FromString(await request.read()).resource_spans)
        return web.Response()

    async with serve([web.post("/v1/traces", receive)]) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        yield exports


async def run_team(url, backend, **options):
    """Five model calls, of which the one by `bad` fails."""
    backend.script = {
        "root": [[spawn("good", SECRET), WAIT_ALL], [spawn("bad"), WAIT_ALL], SECRET],
        "good": [SECRET],
        "bad": [refuse(400, {"error": {"message": SECRET}})],
    }
    client = Client(url, key=KEY)
    async with client.sdk:
        return await client.team(SECRET, instructions=SECRET, metadata={"note": SECRET}, **options)


async def get(url, key=""):
    async with aiohttp.request("GET", url, headers={"api-key": key}) as reply:
        return reply, await reply.text()


async def scrape(url):
    _, text = await get(f"{url}/metrics", KEY)
    assert SECRET not in text
    return {
        (sample.name.removeprefix("antiphon_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@asynccontextmanager
async def operated(backend):
    """`antiphon serve`, stopped in good order. `lines` is then what it logged."""
    async with served("--backend", backend.url) as server:
        yield server
        server.process.terminate()
        await server.process.wait()
    server.lines = list(map(json.loads, server.log.splitlines()))


def spans_in(exports):
    return [span for export in exports for scope in export.scope_spans for span in scope.spans]


def attributes(owner):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in owner.attributes}


def family_tree(spans, parent_id):
    children = (span for span in spans if span.parent_span_id == parent_id)
    return [(span.name, family_tree(spans, span.span_id)) for span in children]


async def test_metrics_count_requests_calls_and_tokens(keys, client, backend):
    await run_team(client.url, backend)
    await get(f"{client.url}/{SECRET}", KEY)
    assert (await get(f"{client.url}/metrics"))[0].status == 401
    expected = {
        ("http_requests_total", "/v1/responses", "200"): 1,
        ("http_requests_total", "unknown", "404"): 1,
        ("response_seconds_count", "completed"): 1,
        ("call_seconds_count", "model"): 5,
        ("call_failures_total", "model"): 1,
        ("tokens_total", "input"): 40,
        ("tokens_total", "output"): 20,
    }
    metrics = await scrape(client.url)
    assert {name: metrics[name] for name in expected} == expected


async def test_gauges_follow_a_background_response(client, backend):
    gauges = ("running_responses",), ("backend_calls_active", "backends.test")
    backend.script = {"root": [hang]}
    response = await client.create(background=True)
    await until(lambda: backend.open)()
    during = await scrape(client.url)
    await client.responses.cancel(response.id)
    after = await scrape(client.url)
    assert [(during[name], after[name]) for name in gauges] == [(1, 0), (1, 0)]
    assert after["response_seconds_count", "cancelled"] == 1


async def test_spans_form_a_tree_in_the_callers_trace(keys, collector, backend):
    trace_id, parent_id = "12" * 16, "34" * 8
    async with operated(backend) as server:
        headers = {"traceparent": f"00-{trace_id}-{parent_id}-01"}
        response = await run_team(server.url, backend, extra_headers=headers)
    spans, chat = spans_in(collector), ("chat scripted", [])
    turns = [
        ("invoke_agent /root", [chat, chat, chat]),
        ("invoke_agent /root/good", [chat]),
        ("invoke_agent /root/bad", [chat]),
    ]
    assert family_tree(spans, bytes.fromhex(parent_id)) == [("invoke_workflow response", turns)]
    assert {span.trace_id.hex() for span in spans} == {trace_id}
    assert [span.name for span in spans if span.status.code] == ["invoke_agent /root/bad", "chat scripted"]
    assert attributes(spans[0])["gen_ai.response.id"] == response.id
    counts = (attributes(span).get("gen_ai.usage.input_tokens", 0) for span in spans)
    assert sum(counts) == response.usage.input_tokens
    assert attributes(collector[0].resource)["service.name"] == "antiphon"
    assert SECRET not in str(collector)


async def test_tools_have_spans_under_the_operators_service_name(collector, start, backend, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=desk")
    backend.script = {"root": [call("kit__search", q=SECRET), call("lookup", key=SECRET)]}
    async with toolserver.Tools().serving() as kit:
        client = await start(f'[mcp.kit]\nurl = "{kit.url}"')
        await client.create(
            tools=[LOOKUP, {"type": "mcp", "server_label": "kit", "require_approval": "never"}]
        )
        await start()  # The first server sends its spans as it stops.
    steps = ["chat scripted", "execute_tool kit__search", "chat scripted", "execute_tool lookup"]
    turn = "invoke_agent /root", [(name, []) for name in steps]
    assert family_tree(spans_in(collector), b"") == [("invoke_workflow response", [turn])]
    assert attributes(collector[0].resource)["service.name"] == "desk"
    assert SECRET not in str(collector)


async def test_each_request_is_a_json_line_with_its_id(keys, backend):
    async with operated(backend) as server:
        response = await run_team(server.url, backend)
        refusal, _ = await get(f"{server.url}/v1/responses/{SECRET}?api-key={KEY}", f"wrong-{SECRET}")
        await get(f"{server.url}/health")
    served_line, refused_line = server.lines
    assert (
        served_line.items() >= {"route": "/v1/responses", "status": 200, "response_id": response.id}.items()
    )
    assert refused_line.items() >= {"request_id": refusal.headers["x-request-id"], "status": 401}.items()
    assert served_line["request_id"] != refused_line["request_id"]
    assert SECRET not in str(server.lines)


async def test_a_malformed_request_is_not_quoted_in_the_log(keys, backend):
    async with operated(backend) as server:
        reply, _ = await get(f"{server.url}/v1/models", KEY * 1000)
    assert (reply.status, server.lines) == (400, [])


async def test_the_log_level_is_set_by_the_environment(backend, monkeypatch):
    monkeypatch.setenv("ANTIPHON_LOG", "warning")
    async with operated(backend) as server:
        await get(f"{server.url}/v1/models")
    assert server.lines == []
    monkeypatch.setenv("ANTIPHON_LOG", "loud")
    outcome = await antiphon("serve", "--backend", backend.url, "--port", 0)
    assert outcome.status == 2
    assert "ANTIPHON_LOG" in outcome.err


def test_an_exception_is_logged_by_place_and_type_without_its_message():
    with pytest.raises(ValueError, match=SECRET) as caught:
        int(SECRET)
    record = logging.makeLogRecord({"levelname": "ERROR", "exc_info": (caught.type, caught.value, caught.tb)})
    logged = json.loads(JsonFormatter().format(record))["exception"]
    assert __file__ in logged
    assert logged.endswith("ValueError")
    assert SECRET not in logged


async def test_show_prints_the_tree_and_transcripts_across_continuations(client, backend):
    backend.script = {
        "root": [[spawn("a", "Count them."), WAIT_ALL], "All counted."],
        "a": [[spawn("b"), WAIT_ALL], "Seven."],
        "b": [call("lookup"), "Six and one."],
    }
    paused = await client.team(tools=[LOOKUP])
    last = await client.team(outputs(paused), tools=[LOOKUP], previous_response_id=paused.id)
    status, out, _ = await antiphon("show", paused.id)
    tree, root, a, b = (" ".join(part.split()) for part in re.split(r"(?m)^/root\S* ─+$", out))
    assert status == 0
    assert tree.startswith(f"{last.id} completed")
    assert re.findall(r"(?m)^( *)└── (\w+) done 20 in", out) == [("", "root"), (" " * 4, "a"), (" " * 8, "b")]
    assert root.endswith("answer from /root/a Seven. said All counted.")
    assert a.startswith("task from /root Count them.")
    assert b.endswith("call lookup {} result found {} said Six and one.")


async def test_show_lets_no_escape_sequence_through(client, backend):
    hostile = "\x1b]0;title\x07\x9b2J\r\u202e[blink]"
    backend.script = {
        "root": [[hostile, spawn("a", hostile), WAIT_ALL], refuse(400, {"error": {"message": hostile}})],
        "a": [hostile],
    }
    response = await client.team(hostile, model=hostile)
    status, out, _ = await antiphon("show", response.id)
    assert status == 0
    assert out.replace("\n", "").isprintable()
    assert r"\x1b]0;title\x07\x9b2J\r\u202e[blink]" in out


async def test_show_names_an_unknown_id():
    status, out, err = await antiphon("show", "resp_missing")
    assert (status, out) == (1, "")
    assert "'resp_missing' not found" in err
