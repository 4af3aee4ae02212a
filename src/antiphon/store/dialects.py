"""The little that differs between SQLite and Postgres."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Connection, event

from antiphon.config import ConfigError

CHANNEL = "antiphon"
_MIGRATION_LOCK = 0x616E7469


def dialect_of(url: str) -> "Sqlite | Postgres":
    """Raises `ConfigError`."""
    parsed = sqlalchemy.make_url(url) if "://" in url else URL.create("sqlite", database=url)
    if parsed.get_backend_name() in ("postgresql", "postgres"):
        return Postgres(parsed)
    if parsed.drivername != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise ConfigError("--db must be a file path, a sqlite:/// URL or a postgresql:// URL.")
    return Sqlite(Path(parsed.database or "").expanduser())


class Sqlite:
    patience = 0
    """For how many seconds a lost connection is tried again."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.touch(mode=0o600)
        url = URL.create("sqlite", database=str(path))
        self.engine = sqlalchemy.create_engine(url, hide_parameters=True, connect_args={"timeout": 30})

        @event.listens_for(self.engine, "connect")
        def configure(connection: Any, _: object) -> None:
            for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
                connection.execute(f"PRAGMA {pragma}")

    def lock_schema(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def notify(self, connection: Connection, payload: str) -> None:
        """There is no other node to tell."""

    def scrub(self, connection: Connection) -> None:
        """Deleted rows stay in the write-ahead log until it is emptied."""
        connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").close()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Two servers would both take up the same background runs. Raises `ConfigError`."""
        lock = Path(f"{self._path.resolve()}.lock")
        lock.touch(mode=0o600)
        with lock.open("w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise ConfigError(
                    f"Another server is using {self._path}. Stop it, give this one its own --db, "
                    "or let both use Postgres."
                ) from None
            yield


class Postgres:
    patience = 30

    def __init__(self, url: URL) -> None:
        if find_spec("procrastinate") is None:
            raise ConfigError("A postgresql:// database needs the extra 'postgres'.")
        self.parameters: dict[str, Any] = {
            "connect_timeout": 10,
            **url.translate_connect_args(username="user", database="dbname"),
            **url.query,
        }
        """For libpq."""
        self.engine = sqlalchemy.create_engine(
            "postgresql+psycopg://", hide_parameters=True, connect_args=self.parameters
        )

        @event.listens_for(self.engine, "connect")
        def configure(connection: Any, _: object) -> None:
            # A node that freezes in a transaction must not keep its locks from the one that takes over.
            connection.execute("SET idle_in_transaction_session_timeout = '10s'")
            connection.commit()

    def lock_schema(self, connection: Connection) -> None:
        connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))

    def notify(self, connection: Connection, payload: str) -> None:
        """Tell every node, once the transaction commits."""
        connection.execute(sqlalchemy.select(sqlalchemy.func.pg_notify(CHANNEL, payload)))

    def scrub(self, connection: Connection) -> None:
        """Vacuuming is left to the server."""

    @contextmanager
    def serving(self) -> Iterator[None]:
        yield
