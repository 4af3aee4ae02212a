"""The database's format and its commits."""

import asyncio
import itertools

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from antiphon.config import ConfigError
from antiphon.store import schema
from antiphon.store.database import Database, StoreError
from antiphon.store.jobs import Batch, Job, JobStore
from antiphon.store.responses import Stored
from antiphon.wire.ids import new_id
from tests.support.client import answer, user
from tests.support.postgres import on_both_databases, on_postgres


@pytest.fixture
async def database(database_url):
    database = Database(database_url)
    yield database
    await database.close()


@on_both_databases
async def test_the_migrations_give_the_schema(database):
    def inspect(connection):
        context = MigrationContext.configure(connection)
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    assert await database.read(inspect) == (schema.REVISION, [])


@on_both_databases
async def test_a_newer_format_is_left_alone(database, database_url):
    await database.execute(sqlalchemy.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(ConfigError, match="newer Antiphon"):
        Database(database_url)


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes\n" * 100)
    with pytest.raises(ConfigError, match="not a database"):
        Database(str(tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "my notes\n" * 100


@on_postgres
def test_a_wrong_password_is_reported_and_not_repeated(database_url):
    url = sqlalchemy.make_url(database_url).set(password="open sesame@/")
    with pytest.raises(ConfigError, match="password authentication failed") as refusal:
        Database(url.render_as_string(hide_password=False))
    assert "sesame" not in str(refusal.value)


@on_both_databases
@pytest.mark.logs_errors
async def test_one_bad_write_spares_those_that_share_its_commit(database):
    def execute(statement):
        return database.write(lambda connection: connection.execute(sqlalchemy.text(statement)).rowcount)

    await execute("CREATE TABLE numbers (n INTEGER PRIMARY KEY)")
    writes = [execute(f"INSERT INTO numbers VALUES ({n})") for n in (1, 1, 2)]
    first, second, third = await asyncio.gather(*writes, return_exceptions=True)
    assert (first, type(second), third) == (1, StoreError, 1)


@on_both_databases
async def test_only_the_latest_attempt_writes_and_a_repeated_batch_counts_once(database):
    store, key = JobStore(database), new_id("resp")
    stored = Stored(key, "tenant", None, None, 0, b"[]", b"[]", b"{}", b"{}")
    await store.create(Job(key, "tenant", "request"), stored, Batch(0, b"created"))
    earlier, latest = await store.claim(key), await store.claim(key)
    assert await store.commit(earlier, stored, Batch(1, b"stale")) is None
    for _ in range(2):
        assert await store.commit(latest, stored, Batch(2, b"one\ntwo")) is False
    await store.commit(latest, stored, Batch(3, b"end", ends=True))
    assert await store.events(key) == [b"created", b"one", b"two", b"end"]
    assert await store.claim(key) is None


@on_postgres
@pytest.mark.parametrize("background", [False, True])
async def test_a_commit_whose_answer_is_lost_is_not_made_twice(client, backend, monkeypatch, background):
    dialect, answers = client.engine.database.dialect.engine.dialect, itertools.cycle([False, True])

    def commit(connection):
        connection.commit()
        if not next(answers):
            connection.dbapi_connection.close()
            raise dialect.dbapi.OperationalError("the connection is lost")

    monkeypatch.setattr(dialect, "do_commit", commit)
    backend.script = {"root": ["Three."]}
    conversation = await client.sdk.conversations.create(items=[user("One.")])
    await client.sdk.conversations.items.create(conversation.id, items=[user("Two.")])
    assert answer(await client.stream("Go.", conversation=conversation.id, background=background)) == "Three."
    items = (await client.sdk.conversations.items.list(conversation.id, order="asc")).data
    assert [item.content[0].text for item in items] == ["One.", "Two.", "Go.", "Three."]
