import asyncio
import logging
from contextlib import AsyncExitStack

import pytest

from antiphon.config import load
from antiphon.engine import Engine
from antiphon.server import serving
from tests.support.backend import Backend
from tests.support.client import Client
from tests.support.postgres import cluster


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("ANTIPHON_HOME", str(tmp_path / "home"))
    for name in ("ANTIPHON_SEAL_KEY", "ANTIPHON_API_KEYS", "ANTIPHON_BACKEND_KEY", "ANTIPHON_DB"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def no_errors_logged(caplog, request):
    yield
    if not request.node.get_closest_marker("logs_errors"):
        assert [record for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


@pytest.fixture
async def backend():
    async with Backend().serving() as backend:
        yield backend
    assert backend.faults == []


@pytest.fixture(scope="session")
def postgres():
    with cluster() as running:
        yield running


@pytest.fixture
def database_url(request, tmp_path, monkeypatch):
    """None for the default database, unless the test is marked `on_postgres` or `on_both_databases`."""
    match getattr(request, "param", None):
        case "sqlite":
            return str(tmp_path / "test.db")
        case "postgres":
            monkeypatch.setenv("ANTIPHON_SEAL_KEY", "shared by every node" * 2)
            return request.getfixturevalue("postgres").create_database()
    return None


@pytest.fixture
async def start(backend, tmp_path, database_url):
    """Start a server, in place of the one before. `settings` continues the table of the scripted backend."""
    async with AsyncExitStack() as stack:

        async def start(settings="", *, top="", url=None, **options):
            await stack.aclose()
            path = tmp_path / "antiphon.toml"
            path.write_text(f'{top}\n[backends.test]\nurl = "{url or backend.url}"\n{settings}')
            engine = await stack.enter_async_context(Engine.open(load(path, **options), database_url))
            client = Client((await stack.enter_async_context(serving(engine, "127.0.0.1", 0))).url, engine)
            stack.push_async_callback(client.sdk.close)
            return client

        yield start


@pytest.fixture
async def client(start):
    return await start()


@pytest.fixture
async def skip_time(monkeypatch):
    """Move the event loop's clock forward, once what is under way has had a moment to settle."""
    loop = asyncio.get_running_loop()
    real, skipped = loop.time, 0
    monkeypatch.setattr(loop, "time", lambda: real() + skipped)

    async def skip(seconds):
        nonlocal skipped
        await asyncio.sleep(0.05)
        skipped += seconds
        await asyncio.sleep(0.05)

    return skip
