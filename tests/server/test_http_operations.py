"""Saturation, timeouts, upkeep, idleness and the two ways to stop."""

import asyncio
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import duckdb
import httpx
import pytest
import uvicorn
from serving import ENDLESS, command, serving
from starlette.responses import PlainTextResponse
from uvicorn.server import ServerState

import lemmasql
from lemmasql.server.http import connections

RULES = "input number(n: int). total(sum(N)) :- number(N)."


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ("--db-task-timeout-ms", 2500, "--max-concurrent-db-tasks", 2, "--idle-ms", 200)
    with serving(tmp_path_factory.mktemp("operations") / "kb.duckdb", *flags) as server:
        server.rules(RULES)
        yield server


@pytest.mark.slow
def test_slow_work_is_cancelled_while_reads_and_probes_go_on(server):
    with ThreadPoolExecutor() as pool:
        write = pool.submit(server.rules, f"slow(X, Y) :- {ENDLESS}.", "slow", 504)
        server.until("db_tasks", 1)
        assert server.rows("total(T)") == [[0]]
        read = pool.submit(server.post, "engine/query", 504, goal=ENDLESS)
        server.until("db_tasks", 2)
        refused = server.client.post("/v1/engine/query", json={"goal": "total(T)"})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert server.client.get("/readyz").json()["database"] == "busy"
        assert server.client.get("/livez").json() == {"status": "ok"}
        assert write.result()["error"]["code"] == read.result()["error"]["code"] == "service_timeout"
    server.until("db_tasks", 0)
    assert list(server.call("GET", "engine/rules")["rules"]) == ["main"]
    assert server.call("GET", "metrics")["db_timeout_requests"] == 2


@pytest.mark.parametrize(
    ("opening", "trickle"),
    [
        (b"", b""),
        (b"GET /v1/stats HTTP/1.1\r\nhost: loc", b""),
        (b"GET /livez HTTP/1.1\r\nx: ", b"x"),
        (b"GET /livez HTTP/1.1\r\n\r\n", b"\r\n"),
        (b"POST /v1/query HTTP/1.1\r\ncontent-length: 99999\r\n\r\n", b"x"),
        (b"GET /livez HTTP/1.1\r\nx: ", b"x" * 50_000),
    ],
    ids=["silent", "half", "slow", "after-a-reply", "refused-body", "large"],
)
def test_a_connection_that_sends_no_whole_request_is_closed(monkeypatch, opening, trickle):
    """The limit is shortened, which takes a server in this process."""
    monkeypatch.setattr(connections, "HEADER_SECONDS", 600 if len(trickle) > 10 else 0.1)

    async def talk():
        config = uvicorn.Config(PlainTextResponse("no"), http=connections.BoundedProtocol, log_config=None)
        config.load()
        protocol = partial(connections.BoundedProtocol, config, ServerState(), {})
        async with await asyncio.get_running_loop().create_server(protocol, "127.0.0.1", 0) as listener:
            reader, writer = await asyncio.open_connection(*listener.sockets[0].getsockname())
            writer.write(opening)
            reply = asyncio.ensure_future(reader.read())
            for _ in range(200):
                if (await asyncio.wait([reply], timeout=0.02))[0]:
                    return not reply.exception() or isinstance(reply.exception(), ConnectionError)
                writer.write(trickle)
        return False

    assert asyncio.run(talk())


@pytest.mark.slow
def test_an_idle_server_lets_others_have_the_file(server):
    server.post("engine/facts", add="number(5).")
    while server.call("GET", "metrics")["store_held"]:
        assert server.client.get("/readyz").is_success
        time.sleep(0.05)
    with lemmasql.connect(server.db) as db:
        db.add("number(6).")
    with duckdb.connect(server.db, read_only=True) as analyst, ThreadPoolExecutor() as pool:
        assert analyst.execute("FROM total").fetchall() == [(11,)]
        probe = pool.submit(server.client.get, "/readyz")
        assert "another process" in server.post("engine/facts", 503, add="number(7).")["error"]["message"]
        assert probe.result().json()["database"] == "busy"
    assert server.rows("total(T)") == [[11]]


@pytest.mark.slow
def test_memory_routes_and_upkeep(tmp_path):
    lemmasql.connect(tmp_path / "kb.duckdb").close()
    (tmp_path / "kb.duckdb").chmod(0o600)
    with serving(tmp_path / "kb.duckdb") as server:
        note = {"text": "Billing listens on port 7443", "kind": "state", "idempotency_key": "k", "project": False}
        assert server.post("remember", **note)["ingested"]
        assert not server.post("remember", **note)["ingested"]
        server.post("remember", 409, **note | {"text": "Something else"})
        server.post("remember", 400, text=" ")
        assert server.call("POST", "manage")["events_projected"] == 1
        server.post("manage", 400, limit=10_001)
        server.post("query", 400, question="port", max_tokens=8001)
        answer = server.post("query", question="Which port does billing listen on?")
        assert "7443" in answer["answer"]
        [tier] = server.call("GET", "metrics")["tiers"]
        assert (tier["tier"], tier["requests"]) == (answer["tier_used"], 1)

        copy = server.post("backup", name="monday")
        private = (copy["path"], copy["audit_path"], *tmp_path.glob("kb.duckdb.audit*"))
        assert {Path(file).stat().st_mode & 0o777 for file in private} == {0o600}
        server.post("backup", 409, name="monday")
        server.post("backup", 400, name="../elsewhere")
        (stray := Path(copy["path"]).with_name("tuesday.duckdb.audit")).touch()
        server.post("backup", 409, name="tuesday")
        assert list(stray.parent.glob("tuesday*")) == [stray] and not stray.read_bytes()
        with (
            lemmasql.connect(copy["path"], read_only=True) as db,
            closing(sqlite3.connect(copy["audit_path"])) as trail,
        ):
            assert len(db.relation("memory_event")) == 1
            assert trail.execute("SELECT count(*) FROM audit WHERE action = 'remember'").fetchall() == [(4,)]

        with lemmasql.connect(server.db) as db:
            db.insert("memory_term", [(12345, 1, 1)])
        health = server.call("GET", "health")
        assert (health["integrity_ok"], health["graph_integrity_ok"]) == (True, False)
        report = server.post("maintenance", repair_orphans=True, vacuum=True)
        assert [report[f"graph_{when}"]["orphan_terms"] for when in ("integrity_before", "integrity_after")] == [1, 0]
        assert "7443" in server.post("query", question="billing port")["answer"]


def provider(role, timeout_ms, program):
    arguments = (word for argument in ("-c", program) for word in (f"--{role}-arg", argument))
    return f"--{role}-command", sys.executable, *arguments, f"--{role}-timeout-ms", timeout_ms


@pytest.mark.slow
def test_a_timeout_stops_a_provider_and_keeps_the_event(tmp_path):
    slow = provider("distiller", 2400, "import time; time.sleep(60)")
    with serving(tmp_path / "kb.duckdb", *slow, "--distiller-max-repairs", 0, "--db-task-timeout-ms", 2500) as server:
        for n in range(3):
            server.post("remember", text=f"note {n}", project=False)
        server.post("manage", 504)
        server.until("db_tasks", 0)
        assert server.call("GET", "stats")["ledger_events"] == 3


@pytest.mark.slow
def test_calls_have_the_time_for_their_providers(tmp_path):
    flags = ("--db-task-timeout-ms", 2500, *provider("distiller", 2400, "import time; time.sleep(1.3); print('no')"))
    line = command(tmp_path / "kb.duckdb", "--allow-no-auth", *flags, *provider("reconstructor", 625, ""))
    refused = subprocess.run(line, capture_output=True, text=True, timeout=60)
    assert refused.returncode == 2 and "times 4 steps, is 2,500 ms" in refused.stderr
    with serving(tmp_path / "kb.duckdb", *flags, *provider("reconstructor", 500, "")) as server:
        server.post("remember", text="a note", project=False)
        report = server.post("manage")
        assert (report["distillation_repair_attempts"], report["distillation_rejections"]) == (1, 1)
        server.post("query", question="note", reconstruction_mode="force")
        server.post("query", 400, question="note", reconstruction_mode="force", max_reconstruction_steps=5)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.slow
def test_every_acknowledged_write_outlasts_the_server(tmp_path, how):
    acknowledged = []

    def write(first):
        with suppress(httpx.TransportError):
            for n in range(first, 100_000, 8):
                server.post("engine/facts", insert={"number": [[n]]})
                acknowledged.append(n)

    with serving(tmp_path / "kb.duckdb") as server, ThreadPoolExecutor(8) as pool:
        server.rules(RULES)
        writers = [pool.submit(write, n) for n in range(8)]
        while len(acknowledged) < 60 and not any(writer.done() for writer in writers):
            time.sleep(0.01)
        server.process.send_signal(how)
        status = server.process.wait(30)
    assert [writer.result() for writer in writers] == [None] * 8
    with lemmasql.connect(server.db) as db, closing(sqlite3.connect(f"{server.db}.audit")) as trail:
        stored = {n for (n,) in db.relation("number")}
        [(recorded,)] = trail.execute("SELECT count(*) FROM audit WHERE action = 'edit_facts' AND status_code = 200")
        assert len(stored) >= recorded >= len(acknowledged) and stored >= set(acknowledged) and db.health().ok
    if how == signal.SIGTERM:  # whatever it began, it answered
        assert (status, stored) == (0, set(acknowledged))
