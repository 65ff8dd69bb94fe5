"""Tokens, tenants, limits, and the record of requests."""

import asyncio
import os
import sqlite3
import subprocess
from contextlib import closing

import pytest
from serving import command, serving

from lemmasql.errors import Diagnostic, EvaluationError
from lemmasql.server.http import audit
from lemmasql.server.http.error_replies import fit_to_show

FULL = "CREATE TRIGGER full BEFORE INSERT ON audit BEGIN SELECT raise(FAIL, 'no room'); END"
TOKENS = '[acme]\ntoken = "for-acme"\ntenants = ["acme"]\n[ops]\ntoken = "for-ops"\n'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    (folder / "tokens.toml").write_text(TOKENS)
    with serving(folder / "kb.duckdb", "--tokens", folder / "tokens.toml", "--max-body-bytes", 2000) as server:
        yield server


def operations(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    return [(method, path[4:]) for path, methods in paths.items() for method in methods if path.startswith("/v1/")]


def test_every_route_wants_a_token_before_it_reads_a_body(server):
    assert len(operations(server)) > 15
    for method, path in [*operations(server), ("get", "nothing")]:
        server.call(method, path, 401, "wrong", content="{" * 5000)
    for header in ("", "Bearer", "Basic for-ops", "Bearer for-op", b"Bearer \xff"):
        reply = server.client.get("/v1/stats", headers={"authorization": header})
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


def test_a_bound_token_reaches_only_its_tenants(server):
    for method, path in operations(server):
        if path not in ("remember", "forget", "restore", "query", "stats"):
            server.call(method, path, 403, "for-acme")
    server.post("remember", tenant_id="globex", text="The vault code is 4711")
    server.post("remember", tenant_id="globex", text="The vault code changed, and is now 4712", project=False)
    own = server.post("remember", token="for-acme", tenant_id="acme", text="Billing listens on port 7443")
    assert own["project"]["events_seen"] == 1 and "vault" not in str(own)
    server.post("remember", 403, "for-acme", tenant_id="globex", text="planted")
    server.post("query", 403, "for-acme", question="vault code", scope={"tenant_id": "globex"})
    server.post("query", 403, "for-acme", question="vault code")
    answer = server.post("query", token="for-acme", question="vault code, billing port", scope={"tenant_id": "acme"})
    assert "7443" in answer["answer"] and "471" not in str(answer)
    assert server.call("GET", "stats", token="for-acme")["ledger_events"] == 1
    assert server.call("GET", "stats", token="for-ops")["ledger_events"] == 3
    server.rules('never clash: memory_event(text: Theirs), memory_event(text: "clash"), Theirs != "clash".')
    assert "vault" in server.post("remember", 409, tenant_id="acme", text="clash")["error"]["message"]
    assert "vault" not in str(server.post("remember", 409, "for-acme", tenant_id="acme", text="clash"))


def test_body_limit(server):
    assert server.post("remember", 413, text="x" * 2000)["error"]["code"] == "payload_too_large"
    server.call("POST", "remember", 413, content=iter([b" " * 1500] * 2))
    assert "Content-Type" in server.call("POST", "remember", 400, content='{"text": "a"}')["error"]["message"]


def test_request_ids_and_the_audit_trail(server):
    reply = server.client.post("/v1/engine/query", json={"goal": "X = 1"}, headers={"x-request-id": "job:7"})
    pretence = {"x-request-id": "a b", "authorization": "Bearer guess", "x-forwarded-for": "somebody else"}
    refused = server.client.get("/v1/stats", headers=pretence)
    assert reply.headers["x-request-id"] == "job:7" and refused.headers["x-request-id"].isalnum()
    events = server.call("GET", "audit", params={"limit": 2})["events"]
    assert [(event["actor"], event["action"], event["outcome"], event["detail"]["request_id"]) for event in events] == [
        ("anonymous", "stats", "denied", refused.headers["x-request-id"]),
        ("admin", "query_goal", "success", "job:7"),
    ]
    assert events[0]["detail"]["client"] == "127.0.0.1"
    assert server.call("GET", "audit", params={"before": events[0]["id"], "limit": 1})["events"] == events[1:]
    server.call("GET", "audit", 400, params={"limit": 501})
    by_age = server.post("maintenance", prune_audit_before_unix_ms=events[1]["occurred_at_unix_ms"] + 1)
    assert by_age["audit_prune"]["pruned_by_age"] >= events[1]["id"]
    assert server.post("maintenance", retain_latest_audit_events=1)["audit_prune"]["remaining"] == 1


def test_nothing_is_done_that_cannot_be_recorded(server):
    with closing(sqlite3.connect(f"{server.db}.audit", isolation_level=None)) as trail:
        trail.execute(FULL)
        server.rows("X = 1")
        server.post("engine/facts", 503, add="unrecorded(1).", create=True)
        assert server.client.get("/readyz").json()["database"] == "unavailable"
        trail.execute("DROP TRIGGER full")
    assert [event["status_code"] for event in server.call("GET", "audit", params={"limit": 2})["events"]] == [503, 200]
    assert "unrecorded" not in server.call("GET", "engine/rules")["relations"]


def test_rows_that_cannot_be_written_do_not_pile_up(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(audit, "MOST_UNWRITTEN", 2)

    async def record(trail, other):
        other.execute(FULL)
        for status in range(5):
            await trail.record("admin", "stats", "failure", "/v1/stats", status, {})
        other.execute("DROP TRIGGER full")
        await trail.catch_up()
        return [event.status_code for event in await trail.latest(10, None)]

    with closing(audit.Audit(tmp_path / "a")) as trail, closing(sqlite3.connect(tmp_path / "a")) as other:
        assert asyncio.run(record(trail, other)) == [4, 3]
    assert caplog.text.count("not in the audit trail") == 3


def test_our_own_faults_go_to_the_log_alone(caplog):
    fault = EvaluationError(Diagnostic("internal", "DuckDB refused our SQL (Binder)"))
    assert "Binder" not in str(fit_to_show(fault, "job:7", sees_all=True))
    assert "Binder" in caplog.text and "job:7" in caplog.text


def test_unknown_routes_and_methods(server):
    assert server.call("GET", "nothing", 404)["error"]["code"] == "not_found"
    assert server.client.get("/v1/remember").headers["allow"] == "POST"


def test_rate_limit_and_no_token(tmp_path):
    with serving(tmp_path / "kb.duckdb", "--allow-no-auth", "--max-requests-per-minute", 3, token="") as server:
        for headers in ({"origin": "https://page.example"}, {"host": "page.example"}):
            assert server.client.get("/v1/audit", headers=headers).status_code == 403
        replies = [server.client.get("/v1/audit") for _ in range(4)]
        assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
        assert 1 <= int(replies[-1].headers["retry-after"]) <= 60
        assert server.client.get("/readyz").json()["status"] == "ok"
        text = server.client.get("/v1/metrics/prometheus").text
        assert 'lemmasql_requests_total{outcome="rate_limited",route="/v1/audit"} 1.0' in text


@pytest.mark.parametrize(
    ("tokens", "wanted"),
    [(None, "--allow-no-auth"), ('[a]\ntoken = "t"\ntenant = ["x"]', "`a.tenant`"), ('[a]\ntoken = ""', "unusable")],
)
@pytest.mark.slow
def test_no_start_without_sound_tokens(tmp_path, tokens, wanted):
    (tmp_path / "tokens.toml").write_text(tokens or "")
    line = command(tmp_path / "kb.duckdb", *(["--tokens", tmp_path / "tokens.toml"] if tokens else []))
    done = subprocess.run(line, capture_output=True, text=True, env=os.environ | {"LEMMASQL_TOKEN": " "}, timeout=60)
    assert done.returncode and wanted in done.stderr
    assert not (tmp_path / "kb.duckdb").exists()
