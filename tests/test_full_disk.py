"""What cannot be stored is never reported as a success."""

import resource
from contextlib import contextmanager

import pytest

from tests.support.backend import until
from tests.support.client import answer, check_stream, refused
from tests.support.command import served

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux limits another process")


@pytest.fixture
async def client(backend):
    backend.script = lambda turn: "Done."
    async with served("--backend", backend.url) as client:
        yield client


@contextmanager
def full_disk(client):
    """Every write of the server to a file fails."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    resource.prlimit(client.process.pid, resource.RLIMIT_FSIZE, limits)


async def test_a_foreground_response_fails_until_there_is_room(client):
    earlier = await client.create()
    with full_disk(client):
        with refused(code="storage_error"):
            await client.create()
        assert answer(await client.create(store=False)) == "Done."
        assert await client.responses.retrieve(earlier.id) == earlier
    later = await client.create(previous_response_id=earlier.id)
    assert await client.responses.retrieve(later.id) == later


async def test_a_stream_ends_as_failed(client):
    with full_disk(client):
        response = await client.stream()
    assert response.status == "failed"
    assert "The database failed" in response.error.message


@pytest.mark.parametrize("stream", [False, True])
async def test_a_background_response_is_refused_before_any_work(client, backend, stream):
    with full_disk(client), refused(code="storage_error"):
        await client.create(background=True, stream=stream)
    assert backend.turns == []


async def test_a_background_run_under_way_ends_only_once_it_is_stored(client, backend):
    released = []
    backend.script = lambda turn: [until(lambda: released), "Done."]
    queued = await client.create(background=True)
    await until(lambda: backend.open)()
    with full_disk(client):
        released.append(True)
        await until(lambda: b"A write to the database failed" in client.log and not backend.open)()
        assert (await client.responses.retrieve(queued.id)).status in ("queued", "in_progress")
    events = [event async for event in await client.responses.retrieve(queued.id, stream=True)]
    assert answer(check_stream(events)) == "Done."
    assert len(backend.turns) == 1
