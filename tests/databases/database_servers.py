"""Starts PostgreSQL and an S3 server, and looks into databases through clients other than the ones under test."""

import logging
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import duckdb
import pytest
from click.testing import CliRunner

from lemmasql.cli import lemmasql

PASSWORD = "s3cret-Xq7"
# Nothing may depend on the settings of a session, so they are all unusual.
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "fsync": "off",
    "timezone": "Asia/Kathmandu",
    "datestyle": "SQL, DMY",
    "extra_float_digits": "-3",
    "standard_conforming_strings": "off",
    "default_transaction_isolation": "serializable",
}


def cli(*arguments, status=0):
    """Runs a command in this process, and returns all that it printed."""
    result = CliRunner().invoke(lemmasql, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def slow(case):
    return pytest.param(case, marks=pytest.mark.slow)


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def postgresql_server():
    """PostgreSQL refuses to run as root, so root runs it as the user that its package made."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not found:
        pytest.skip("PostgreSQL is not installed: there is no initdb on PATH, or in /usr/lib/postgresql")
    user, port = "postgres" if hasattr(os, "geteuid") and os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(found).with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run("initdb", "-U", "ann", "--pwfile=password", "-A", "password", "-E", "UTF8", "--no-locale", "--no-sync")
        with Path(folder, "data", "postgresql.conf").open("a") as settings:
            settings.writelines(f"{key} = '{value}'\n" for key, value in {**SETTINGS, "port": port}.items())
        run("pg_ctl", "start", "-l", "log")
        try:
            yield port
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def s3_server():
    moto = pytest.importorskip("moto.server", reason="the S3 server, moto, is not installed")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()


class Client:
    def rows(self, table):
        return sorted(self.sql(f"SELECT * FROM {table}"), key=repr)


class Postgresql(Client, ExitStack):
    kind = "pg"

    def __init__(self, port):
        """Emptying the one database is much quicker than making another."""
        super().__init__()
        self.port, self.address = port, f"postgresql://ann:{PASSWORD}@127.0.0.1:{port}/postgres"
        self.connection = self.enter_context(self.connect())
        for process in self.ours():
            self.sql(f"SELECT pg_terminate_backend({process})")
        for (schema,) in self.sql(
            "SELECT quote_ident(nspname) FROM pg_namespace WHERE nspname !~ '^(pg|information)_'"
        ):
            self.sql(f"DROP SCHEMA {schema} CASCADE")
        self.sql("DROP ROLE IF EXISTS guest; CREATE SCHEMA public")

    def connect(self):
        import psycopg

        usual = "-c datestyle=ISO -c extra_float_digits=3 -c standard_conforming_strings=on"
        usual += r" -c default_transaction_isolation=read\ committed"
        return psycopg.connect(self.address, autocommit=True, prepare_threshold=None, options=usual)

    def sql(self, statements):
        cursor = self.connection.execute(statements)
        return cursor.fetchall() if cursor.description else []

    def ours(self, condition="true"):
        """The server processes of lemmasql's connections."""
        listed = "SELECT pid FROM pg_stat_activity WHERE application_name = 'lemmasql'"
        return [pid for (pid,) in self.sql(f"{listed} AND {condition}")]


class SqliteFile(Client):
    kind = "sqlite"

    def __init__(self, path):
        self.address = str(path)

    def connect(self):
        return closing(sqlite3.connect(self.address, isolation_level=None, check_same_thread=False))

    def sql(self, statements):
        with self.connect() as connection:
            return (connection.execute if statements.startswith("SELECT") else connection.executescript)(
                statements
            ).fetchall()

    def sql_apart(self, statements):
        """Locks do not keep two SQLite libraries in one process apart."""
        code = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])"
        subprocess.run([sys.executable, "-c", code, self.address, statements], check=True)


class DuckdbFile(Client):
    kind = "duck"

    def __init__(self, path):
        self.address = str(path)

    def sql(self, statements):
        with duckdb.connect(self.address, read_only=statements.startswith("SELECT")) as connection:
            return connection.execute(statements).fetchall()
