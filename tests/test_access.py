"""Keys, tenants, and what keeps a server without keys to its own machine."""

import asyncio
import re
import stat
from contextlib import AsyncExitStack
from urllib.parse import urlsplit

import aiohttp
import openai
import pytest

from antiphon.config import ConfigError
from antiphon.server import console, conversations, responses, status, voice, websocket
from tests.support.backend import WAIT, call, hang, spawn, until
from tests.support.client import LOOKUP, Client, answer, outputs, refused, user
from tests.support.command import antiphon, served
from tests.support.plain_http import SOCKETS, fetch
from tests.support.postgres import on_both_databases
from tests.support.sockets import TEAM, connected
from tests.support.voice import realtime, voice_live

TENANTS = '[tenants.red]\nkeys_env = "RED_KEYS"\n[tenants.blue]\nkeys_env = "BLUE_KEYS"'
ROUTES = [
    (route.method, re.sub(r"\{.*?\}", "x", route.path))
    for module in (console, conversations, responses, status, voice, websocket)
    for route in module.routes
]


@pytest.fixture(autouse=True)
def tenant_keys(monkeypatch):
    monkeypatch.setenv("RED_KEYS", "red-1, red-2")
    monkeypatch.setenv("BLUE_KEYS", "blue-1")


@pytest.fixture
async def holding():
    """Another client of the same server, with this key."""
    async with AsyncExitStack() as stack:

        def holding(client, key):
            other = Client(client.url, key=key)
            stack.push_async_callback(other.sdk.close)
            return other

        yield holding


@pytest.fixture
async def red_and_blue(start, holding):
    client = await start(TENANTS)
    return holding(client, "red-1"), holding(client, "blue-1")


async def handshake(client, path, **options):
    """The status of a WebSocket's opening."""
    try:
        async with aiohttp.ClientSession() as session, session.ws_connect(client.url + path, **options):
            return 101
    except aiohttp.WSServerHandshakeError as refusal:
        return refusal.status


async def test_every_route_but_the_probes_and_the_consoles_files_needs_a_key(start, backend):
    client = await start(TENANTS)
    for headers in ({}, {"Authorization": "Bearer red"}, {"api-key": "red-1, red-2"}, {"api-key": "ré"}):
        let_in = {
            path
            for method, path in [*ROUTES, ("GET", "/unknown")]
            if (await fetch(client, f"{path}?api-key=red-1", method, headers=headers)).status != 401
        }
        assert let_in == {"/health", "/ready", "/", "/console/x"}
    for headers in (
        {"Authorization": "Bearer red-1"},
        {"Authorization": "bearer red-2"},
        {"api-key": "blue-1"},
    ):
        statuses = {(await fetch(client, path, method, headers=headers)).status for method, path in ROUTES}
        assert statuses == {200, 400, 404, 426}
    with refused(code="invalid_api_key"):
        await client.create()
    assert backend.turns == []


@pytest.mark.parametrize("path", SOCKETS)
async def test_a_socket_takes_its_key_in_a_header_the_url_or_a_protocol(start, path):
    client = await start(TENANTS)
    assert await handshake(client, path) == 401
    for key, expected in (("red-1", 101), ("wrong", 401)):
        for options in (
            {"headers": {"Authorization": f"Bearer {key}"}},
            {"headers": {"api-key": key}},
            {"params": {"api-key": key}},
            {"params": {"Authorization": f"Bearer {key}"}},
            {"protocols": ["realtime", f"openai-insecure-api-key.{key}"]},
        ):
            assert await handshake(client, path, **options) == expected


async def test_the_voice_sdks_send_their_keys(red_and_blue):
    red, _ = red_and_blue
    async with voice_live(red, key="red-2") as azure, realtime(red.sdk) as other:
        for each in (azure, other):
            assert (await each.until("session.created"))["session"]["model"] == "scripted"


@on_both_databases
async def test_a_client_secret_opens_only_a_voice_session(red_and_blue):
    red, _ = red_and_blue
    headers = {"api-key": (await red.sdk.realtime.client_secrets.create()).value}
    assert [await handshake(red, path, headers=headers) for path in SOCKETS] == [401, 101, 401]
    assert (await fetch(red, "/v1/realtime/client_secrets", "POST", headers=headers)).status == 401
    assert await handshake(red, "/v1/realtime", headers={"api-key": headers["api-key"] + "0"}) == 401


async def test_a_tenant_keeps_its_work_when_its_keys_change(start, holding, backend, monkeypatch):
    backend.script = {"root": [[spawn("a"), WAIT], "Done."], "a": [call("lookup"), "A."]}
    paused = await holding(await start(TENANTS), "red-1").team(tools=[LOOKUP])
    monkeypatch.setenv("RED_KEYS", "red-3")
    client = await start(TENANTS)
    with refused(code="invalid_api_key"):
        await holding(client, "red-1").responses.retrieve(paused.id)
    done = await holding(client, "red-3").team(
        outputs(paused), tools=[LOOKUP], previous_response_id=paused.id
    )
    assert answer(done) == "Done."


async def test_each_key_of_the_environment_is_a_tenant(start, holding, backend, monkeypatch):
    backend.script = {"root": ["Mine."]}
    monkeypatch.setenv("ANTIPHON_API_KEYS", "one,two")
    response = await holding(await start(), "one").create()
    monkeypatch.setenv("ANTIPHON_API_KEYS", "two, one")
    client = await start()
    assert await holding(client, "one").responses.retrieve(response.id) == response
    with refused(code="not_found"):
        await holding(client, "two").responses.retrieve(response.id)


@pytest.mark.parametrize("keys", ["", " , ", "blue-1,red-2"])
async def test_a_tenant_needs_keys_of_its_own(start, monkeypatch, keys):
    monkeypatch.setenv("BLUE_KEYS", keys)
    with pytest.raises(ConfigError, match=r"tenants\.blue\.keys_env"):
        await start(TENANTS)


@on_both_databases
async def test_a_tenant_cannot_reach_anothers_stored_work(red_and_blue, backend):
    red, blue = red_and_blue
    backend.script = {"root": [[spawn("a"), WAIT], "Done."], "a": ["A."]}
    thread = await red.sdk.conversations.create()
    response = await red.team(conversation=thread.id, background=True)
    item = response.output[-1]
    paths = [
        *(("GET", f"/v1/responses/{response.id}{rest}") for rest in ("", "?stream=true", "/input_items")),
        *(("GET", f"/v1/conversations/{thread.id}{rest}") for rest in ("", "/items", f"/items/{item.id}")),
        ("GET", f"/console/api/runs/{response.id}"),
        ("POST", f"/v1/responses/{response.id}/cancel"),
        ("POST", f"/v1/conversations/{thread.id}"),
        *(("DELETE", f"/v1/conversations/{thread.id}{rest}") for rest in (f"/items/{item.id}", "")),
        ("DELETE", f"/v1/responses/{response.id}"),
    ]
    with refused(code="previous_response_not_found"):
        await blue.team(previous_response_id=response.id)
    with refused(code="not_found"):
        await blue.team(conversation=thread.id)
    with refused(code="not_found"):
        await blue.sdk.conversations.items.create(thread.id, items=[user("Mine.")])
    with refused(code="item_not_found"):
        await blue.create([{"id": item.id}])
    with pytest.raises(openai.BadRequestError, match="could not be verified"):
        await blue.team([user("Go."), *(each.to_dict() for each in response.output), user("Again.")])
    for key, expected in (("blue-1", 404), ("red-2", 200)):
        listed = await fetch(red, "/console/api/runs", headers={"api-key": key})
        assert (response.id.encode() in listed.body) == (expected == 200)
        for method, path in paths:
            reply = await fetch(red, path, method, headers={"api-key": key}, json={"metadata": {}})
            assert reply.status == expected, (method, path)


async def test_a_tenant_cannot_touch_anothers_running_work(red_and_blue, backend):
    red, blue = red_and_blue
    backend.script = {"root": [hang, [spawn("a"), call("lookup")], hang], "a": [hang]}
    queued = await red.create(background=True)
    await until(lambda: backend.open)()
    async with connected(red) as mine, connected(blue) as theirs:
        await mine.create(tools=[LOOKUP], **TEAM)
        running, call_id = await mine.call()
        for response_id in (queued.id, running):
            for attempt in (blue.responses.retrieve, blue.responses.cancel, blue.responses.delete):
                with refused(code="not_found"):
                    await attempt(response_id)
            await theirs.inject(response_id, call_id)
            assert (await theirs.next()).error.code == "response_not_found"
            assert (await red.responses.retrieve(response_id)).status == "in_progress"
        assert (
            await fetch(blue, f"/console/api/runs/{running}", headers={"api-key": "blue-1"})
        ).status == 404
        await mine.inject(running, call_id)
        assert (await mine.until("response.inject.created")).response_id == running


async def test_an_address_beyond_loopback_needs_keys(backend, monkeypatch):
    monkeypatch.setenv("ANTIPHON_API_KEYS", " , ")
    outcome = await antiphon("serve", "--host", "0.0.0.0", "--port", 0, "--backend", backend.url)
    assert (outcome.status, "ANTIPHON_API_KEYS" in outcome.err) == (2, True)


async def test_without_keys_a_web_page_from_elsewhere_is_refused(client):
    port = urlsplit(client.url).port
    for headers in (
        {"Host": f"example.com:{port}"},
        {"Host": "127.0.0.1.example.com"},
        {"Host": "[::1"},
        {"Host": f"example.com:{port}", "Origin": f"http://example.com:{port}"},
        {"Origin": "https://example.com"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert (await fetch(client, "/v1/conversations", "POST", headers=headers)).code == "foreign_origin"
        assert [await handshake(client, path, headers=headers) for path in SOCKETS] == [403] * 3
    for host in (f"127.0.0.1:{port}", f"localhost:{port}", f"[::1]:{port}"):
        headers = {"Host": host, "Origin": f"http://{host}"}
        assert (await fetch(client, "/v1/conversations", "POST", headers=headers)).status == 200


async def test_with_keys_any_host_and_origin_will_do(start):
    headers = {"Host": "example.com", "Origin": "https://app.example.com", "api-key": "red-1"}
    assert await handshake(await start(TENANTS), "/v1/responses", headers=headers) == 101


async def test_keys_reach_neither_logs_nor_files_and_the_files_are_private(
    backend, home, holding, monkeypatch
):
    monkeypatch.setenv("ANTIPHON_API_KEYS", "sesame-right")
    monkeypatch.setenv("ANTIPHON_BACKEND_KEY", "sesame-backend")
    backend.script = {"root": ["Hello."]}
    async with served("--backend", backend.url) as client:
        await holding(client, "sesame-right").stream(background=True)
        for key in ("sesame-right", "sesame-wrong"):
            await fetch(client, f"/{key}?api-key={key}", headers={"Authorization": f"Bearer {key}"})
            for path in SOCKETS:
                await handshake(client, path, params={"api-key": key})
                await handshake(client, path, protocols=[f"openai-insecure-api-key.{key}"])
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(client.url).port)
        writer.write(b"GET /v1/models?api-key=sesame-right HTTP/9\r\n\r\n")
        assert b" 400 " in await reader.read()
        writer.close()
        metrics = await fetch(client, "/metrics", headers={"api-key": "sesame-right"})
        files = {path: path.read_bytes() for path in home.iterdir()}
        assert {"antiphon.db", "antiphon.db-wal", "seal.key"} <= {path.name for path in files}
        assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}
        assert stat.S_IMODE(home.stat().st_mode) == 0o700
    assert b'"status":401' in client.log
    assert "sesame" not in client.log.decode()
    assert not any(b"sesame" in data for data in (metrics.body, *files.values()))
