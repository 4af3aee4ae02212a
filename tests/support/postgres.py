"""A private PostgreSQL cluster, on loopback."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

on_postgres = pytest.mark.parametrize("database_url", ["postgres"], indirect=True)
on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgres"], indirect=True)

_OWNER = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.


class Cluster:
    def __init__(self, programs, folder):
        self._programs = programs
        self._folder = folder
        self._password = secrets.token_hex(8)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        (folder / "password").write_text(self._password)
        if _OWNER:
            for path in (folder, folder / "password"):
                shutil.chown(path, _OWNER)
        options = "--username=antiphon --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale"
        self._run("initdb", "--pgdata=data", "--no-sync", *options.split())

    def _run(self, program, *arguments):
        done = subprocess.run(
            [self._programs / program, *arguments], cwd=self._folder, user=_OWNER, capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()

    def _url(self, name):
        return f"postgresql://antiphon:{self._password}@127.0.0.1:{self._port}/{name}"

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--pgdata=data", "--log=log", "--options", options)

    def stop(self):
        """As in a crash: no client is told, and the next start recovers from the log."""
        self._run("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def create_database(self):
        """The URL of a new, empty database."""
        name = f"test_{secrets.token_hex(4)}"
        self._run("createdb", "--maintenance-db", self._url("postgres"), name)
        return self._url(name)

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()


@contextmanager
def cluster():
    """Skips the test if PostgreSQL is missing."""
    pytest.importorskip("procrastinate", reason="the extra 'postgres' is not installed")
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if initdb is None:
        pytest.skip("PostgreSQL is not installed: there is no initdb on PATH or in /usr/lib/postgresql")
    with tempfile.TemporaryDirectory(prefix="antiphon-postgres-") as folder:
        running = Cluster(Path(initdb).resolve().parent, Path(folder))
        running.start()
        try:
            yield running
        finally:
            running.stop()
