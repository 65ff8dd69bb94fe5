"""`serve --into`, with the real server."""

import subprocess
from pathlib import Path

import pytest
from database_servers import PASSWORD, cli, wait_until
from server.serving import command, serving

import lemmasql

pytestmark = pytest.mark.slow

RULES = "input n(value: int). twice(value: 2 * N) :- n(N)."


@pytest.fixture
def store(tmp_path):
    with lemmasql.connect(tmp_path / "store.duckdb") as db:
        db.set_rules(RULES)
        db.add("n(1).")
    return tmp_path / "store.duckdb"


def log():
    return "".join(path.read_text() for path in Path().glob("*.log"))


def test_a_database_follows_the_commits_of_any_process_and_catches_up(pg, store):
    with serving(store, "--into", pg.address, "--schema", "live", "--idle-ms", 0, "--wait", 0.05) as server:
        assert pg.rows("live.twice") == [(2,)]
        server.post("engine/facts", add="n(2).")
        wait_until(lambda: pg.rows("live.twice") == [(2,), (4,)])
        cli("retract", "n(1).", "--db", store)
        wait_until(lambda: pg.rows("live.twice") == [(4,)])

        with pg.connect() as other, other.transaction():
            other.execute("LOCK live.twice")
            server.post("engine/facts", add="n(3).")
            wait_until(lambda: "publishing failed" in log())
            server.post("engine/facts", add="n(4).")
        wait_until(lambda: pg.rows("live.twice") == [(4,), (6,), (8,)])
        wait_until(lambda: "caught up" in log())
        assert log().count("publishing failed") == 1

        server.post("remember", text="The memory is no output.")
        server.post("engine/facts", retract="n(2).")
        server.process.terminate()
        server.process.wait()
    assert pg.rows("live.twice") == [(6,), (8,)]
    tables = pg.sql("SELECT tablename::text FROM pg_tables WHERE schemaname = 'live' ORDER BY 1")
    assert tables == [("lemmasql_published",), ("twice",)]
    assert PASSWORD not in log()


def test_a_wrong_target_stops_the_server_from_starting(sqlite, store):
    sqlite.sql("CREATE TABLE twice (own int)")
    line = command(store, "--into", sqlite.address, "--allow-no-auth")
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert "lemmasql did not make it" in done.stderr
