"""Limits, deletion, retention, and stopping."""

import asyncio
import gzip
import json
import signal
import time
from types import SimpleNamespace

import aiohttp
import openai
import pytest

from antiphon.config import Config
from antiphon.engine import Engine
from antiphon.server import serving
from antiphon.store import retention, schema
from antiphon.wire.nesting import DEEPEST
from antiphon.wire.request import MOST_ITEMS
from antiphon.wire.tools import MOST_TOOLS
from tests.support.backend import WAIT_ALL, hang, spawn, until
from tests.support.client import LOOKUP, Client, answer, check_stream, refused, team, user
from tests.support.command import antiphon, served
from tests.support.plain_http import SOCKETS, fetch, readiness, until_readiness
from tests.support.postgres import on_both_databases
from tests.support.sockets import connected

MIB = 2**20


@pytest.fixture
async def two_tenants(start, monkeypatch):
    monkeypatch.setenv("ANTIPHON_API_KEYS", "busy,other")
    clients = []

    async def two_tenants(settings):
        url = (await start(settings)).url
        clients.extend(Client(url, key=key) for key in ("busy", "other"))
        return clients

    yield two_tenants
    for client in clients:
        await client.sdk.close()


def told_to_wait():
    return pytest.raises(openai.RateLimitError, check=lambda error: "Retry-After" in error.response.headers)


async def test_a_body_is_bounded_however_it_is_sent(start, backend):
    client, body = await start("[limits]\nbody_mib = 1"), json.dumps({"input": "x" * MIB}).encode()

    async def chunks():
        yield body

    for options in (
        {"data": body},
        {"data": chunks()},
        {"data": gzip.compress(body), "headers": {"Content-Encoding": "gzip"}},
    ):
        reply = await fetch(client, "/v1/responses", "POST", **options)
        assert (reply.status, reply.code) == (413, "request_too_large")
    backend.script = {"root": ["Read."]}
    assert answer(await client.create("x" * (MIB - 100))) == "Read."


@pytest.mark.parametrize("path", SOCKETS)
async def test_a_message_is_bounded(start, path):
    client = await start("[limits]\nbody_mib = 1")
    async with aiohttp.ClientSession() as session, session.ws_connect(client.url + path) as socket:
        await socket.send_str("x" * (MIB + 1))
        async for _ in socket:
            pass
    assert socket.close_code == aiohttp.WSCloseCode.MESSAGE_TOO_BIG


def nested(depth):
    """The body, `tools` and the tool are three levels."""
    parameters = {}
    for _ in range(depth - 4):
        parameters = {"not": parameters}
    return {"tools": [LOOKUP | {"parameters": parameters}]}


@pytest.mark.parametrize(
    ("most", "fields"),
    [
        (DEEPEST, nested),
        (MOST_ITEMS, lambda count: {"input": [user("x")] * count}),
        (MOST_TOOLS, lambda count: {"tools": [LOOKUP | {"name": f"t{n}"} for n in range(count)]}),
    ],
    ids=["nesting", "items", "tools"],
)
async def test_a_request_may_reach_each_bound_but_not_pass_it(client, backend, most, fields):
    backend.script, backend.strict = {"root": ["Fine."]}, False
    body = {"model": "scripted", "input": "Go.", "store": False}
    assert (await fetch(client, "/v1/responses", "POST", json=body | fields(most))).status == 200
    reply = await fetch(client, "/v1/responses", "POST", json=body | fields(most + 1))
    assert (reply.status, str(most).encode() in reply.body) == (400, True)


async def test_connections_are_bounded_for_each_tenant(two_tenants):
    busy, other = await two_tenants("[limits]\nconnections = 2")
    async with connected(busy), connected(busy):
        with told_to_wait():
            await busy.sdk.models.list()
        assert (await other.sdk.models.list()).data
        assert await readiness(busy) == "ok"
    while (await fetch(busy, "/v1/models", headers={"api-key": "busy"})).status != 200:  # noqa: ASYNC110
        await asyncio.sleep(0.01)


@on_both_databases
@pytest.mark.parametrize("background", [False, True])
async def test_running_responses_are_bounded_for_each_tenant(two_tenants, backend, background):
    busy, other = await two_tenants("[limits]\nrunning_responses = 3")
    backend.script = lambda turn: hang if turn.last == "Wait." else "Done."
    burst = [busy.responses.create(input="Wait.", stream=True, background=background) for _ in range(10)]
    outcomes = await asyncio.gather(*burst, return_exceptions=True)
    streams = [each for each in outcomes if not isinstance(each, openai.RateLimitError)]
    assert len(streams) == 3
    with told_to_wait():
        await busy.create(background=background)
    assert answer(await other.stream(background=background)) == "Done."
    await busy.responses.cancel((await anext(streams[0])).response.id)
    assert answer(await busy.stream(background=background)) == "Done."


async def test_a_wide_team_does_not_starve_another_tenant(two_tenants, backend):
    busy, other = await two_tenants("max_concurrent = 2")
    go, names = asyncio.Event(), [f"a{n}" for n in range(20)]
    backend.script = {name: [[until(go.is_set), "Done."]] for name in names}
    backend.script["root"] = [[*map(spawn, names), WAIT_ALL], "Mine.", "All done."]
    wide = asyncio.create_task(busy.team(slots=20))
    await until(lambda: len(backend.turns) == 3)()
    stream = await other.responses.create(input="Me too.", stream=True)
    go.set()
    assert answer(check_stream([event async for event in stream])) == "Mine."
    assert answer(await wide) == "All done."
    assert [turn.last for turn in backend.turns].index("Me too.") < 10
    assert backend.most_open == 2


async def stored_text(client):
    def dump(connection):
        return repr([connection.execute(table.select()).all() for table in schema.metadata.sorted_tables])

    return await client.engine.database.read(dump)


@on_both_databases
@pytest.mark.parametrize("background", [False, True])
async def test_deleting_removes_the_content_and_later_responses_say_so(client, backend, tmp_path, background):
    backend.script = {"root": ["One.", "classified " * 50, "Three.", "Branch."]}
    first = await client.create()
    doomed = await client.stream("classified " * 2000, previous_response_id=first.id, background=background)
    last = await client.create(previous_response_id=doomed.id)
    assert "classified" in await stored_text(client)
    await client.responses.delete(doomed.id)
    assert "classified" not in await stored_text(client)
    assert not any(b"classified" in path.read_bytes() for path in tmp_path.glob("test.db*"))
    assert answer(await client.responses.retrieve(last.id)) == "Three."
    assert len((await client.responses.input_items.list(last.id)).data) == 1
    with pytest.raises(openai.BadRequestError, match=f"{doomed.id}', which is no longer stored"):
        await client.create(previous_response_id=last.id)
    assert answer(await client.create(previous_response_id=first.id)) == "Branch."


@on_both_databases
async def test_retention_deletes_what_is_old_and_has_ended(start, backend, monkeypatch):
    backend.script = lambda turn: hang if turn.last == "Wait." else turn.last
    client = await start()
    with monkeypatch.context() as past:
        then = time.time() - 3 * 86_400
        clock = SimpleNamespace(time=lambda: then, time_ns=lambda: int(then * 10**9))
        for module in ("antiphon.wire.ids", "antiphon.store.conversations"):
            past.setattr(f"{module}.time", clock)
        old = [await client.stream("ancient", background=background) for background in (False, True)]
        await client.sdk.conversations.create(items=[user("ancient")])
        revived = await client.sdk.conversations.create(items=[user("Kept.")])
        running = await client.create("Wait.", background=True)
    recent = await client.create(conversation=revived.id)
    assert await (await start()).responses.retrieve(old[0].id) == old[0]

    monkeypatch.setattr(retention, "_BATCH", 1)
    client = await start("[limits]\nretention_days = 2")
    while "ancient" in await stored_text(client):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    with refused(code="not_found"):
        await client.responses.retrieve(old[1].id)
    assert await client.responses.retrieve(recent.id) == recent
    assert len((await client.sdk.conversations.items.list(revived.id)).data) == 3
    assert (await client.responses.cancel(running.id)).status == "cancelled"


async def test_a_second_server_on_one_sqlite_file_is_refused(client, backend, home, tmp_path):
    (tmp_path / "link.db").symlink_to(home / "antiphon.db")
    outcome = await antiphon("serve", "--port", 0, "--backend", backend.url, "--db", tmp_path / "link.db")
    assert (outcome.status, "Another server is using" in outcome.err) == (2, True)
    assert await readiness(client) == "ok"


@pytest.fixture
async def draining(backend, tmp_path):
    """A server that got SIGTERM in the middle of a stream, which `go` lets the backend finish."""
    go = asyncio.Event()
    backend.script = lambda _: ["Half", until(go.is_set), " way."]
    (tmp_path / "config").write_text("[limits]\ndrain = 600")
    async with served("--backend", backend.url, "--config", tmp_path / "config") as client:
        assert await readiness(client) == "ok"
        async with connected(client) as idle:
            stream = await client.responses.create(input="Go.", stream=True)
            client.process.terminate()
            await until_readiness(client, "draining")
            yield client, stream, idle, go


async def test_sigterm_refuses_new_work_and_lets_the_rest_finish(draining):
    client, stream, idle, go = draining
    assert (await fetch(client, "/health")).status == 200
    for background in (False, True):
        with refused(code="server_draining"):
            await client.create(background=background, **team())
    with pytest.raises(Exception, match="503"):
        await connected(client).__aenter__()
    go.set()
    assert answer(check_stream([event async for event in stream])) == "Half way."
    with pytest.raises(Exception, match="1012"):
        await idle.next()
    assert await client.process.wait() == 0


async def test_a_second_signal_ends_the_drain_with_a_terminal_event(draining):
    client, stream, _, _ = draining
    client.process.send_signal(signal.SIGTERM)
    assert check_stream([event async for event in stream]).status == "cancelled"
    assert await client.process.wait() == 0


async def test_the_drain_is_bounded_and_what_it_cuts_off_is_stored(backend, tmp_path, start):
    backend.script = hang
    (tmp_path / "config").write_text("[limits]\ndrain = 0.1")
    async with served("--backend", backend.url, "--config", tmp_path / "config") as client:
        stream = await client.responses.create(input="Go.", stream=True)
        client.process.terminate()
        response = check_stream([event async for event in stream])
        assert await client.process.wait() == 0
    assert (await (await start()).responses.retrieve(response.id)).status == "cancelled"


async def test_a_server_is_alive_but_not_ready_while_its_model_loads(monkeypatch):
    loaded = asyncio.Event()
    async with Engine.open(Config()) as engine, serving(engine, "127.0.0.1", 0) as server:
        monkeypatch.setattr(engine.catalog, "warm_up", loaded.wait)
        loading = asyncio.create_task(server.warm_up())
        assert ((await fetch(server, "/health")).status, await readiness(server)) == (200, "loading models")
        loaded.set()
        await loading
        assert await readiness(server) == "ok"
