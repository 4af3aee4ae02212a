"""The database's format and its commits."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from antiphon.config import ConfigError
from antiphon.store import schema
from antiphon.store.database import Database, StoreError


@pytest.fixture
async def database(tmp_path):
    database = Database(str(tmp_path / "test.db"))
    yield database
    await database.close()


async def test_the_migrations_give_the_schema(database):
    def inspect(connection):
        context = MigrationContext.configure(connection)
        return context.get_current_revision(), compare_metadata(context, schema.metadata)

    assert await database.read(inspect) == (schema.REVISION, [])


async def test_a_newer_format_is_left_alone(database, tmp_path):
    with closing(sqlite3.connect(tmp_path / "test.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(ConfigError, match="newer Antiphon"):
        Database(str(tmp_path / "test.db"))


def test_a_file_that_is_no_database_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes\n" * 100)
    with pytest.raises(ConfigError, match="not a database"):
        Database(str(tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "my notes\n" * 100


@pytest.mark.logs_errors
async def test_one_bad_write_spares_those_that_share_its_commit(database):
    def execute(statement):
        return database.write(lambda connection: connection.execute(sqlalchemy.text(statement)).rowcount)

    await execute("CREATE TABLE numbers (n INTEGER PRIMARY KEY)")
    writes = [execute(f"INSERT INTO numbers VALUES ({n})") for n in (1, 1, 2)]
    first, second, third = await asyncio.gather(*writes, return_exceptions=True)
    assert (first, type(second), third) == (1, StoreError, 1)
