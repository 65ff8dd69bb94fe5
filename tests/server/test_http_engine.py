"""The engine's routes."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pyarrow
import pytest
from serving import serving

import lemmasql

RULES = """
input edge(x: int, y: int).
input paid(who: text, amount: decimal, day: date, at: timestamp?, rate: float).
input open(door: text) temporal.
input number(n: int).
path(X, Y) :- edge(X, Y).
step: path(X, Z) :- path(X, Y), edge(Y, Z).
never negative: number(N), N < 0.
"""
ARROW = "application/vnd.apache.arrow.stream"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engine")
    (folder / "secret.csv").write_text("word\nswordfish\n")
    with lemmasql.connect(folder / "kb.duckdb") as db:
        db.set_rules("local(1).", "local", facts=folder)
    with serving(folder / "kb.duckdb", "--max-rows", 100, "--memory-limit", "300MB") as server:
        server.rules(RULES)
        yield server


def test_facts_explanations_and_changes(server):
    first = server.post("engine/facts", add="edge(1, 2).", insert={"edge": [[2, 3]]}, source="survey")
    assert first["changes"] == {"edge": {"gained": 2, "lost": 0}, "path": {"gained": 3, "lost": 0}}
    assert server.rows("path($from, Y)", values={"from": 1}) == [[2], [3]]
    proof = server.post("engine/why", fact="path(1, 3)")
    assert {step["fact"] for step in proof["data"]["steps"]} == {"path(1, 3)", "path(1, 2)", "edge(1, 2)", "edge(2, 3)"}
    assert "survey" in proof["text"]
    assert "edge(3, 1)" in server.post("engine/why-not", fact="path(3, 1)")["text"]
    assert server.post("engine/what-if", add="edge(3, 1)", goal="path(3, Y)")["rows"] == [[1], [2], [3]]
    assert server.rows("path(3, Y)") == []
    assert "did not hold" in server.post("engine/what-if", retract="edge(7, 7)")["warnings"][0]
    server.post("engine/facts", delete={"edge": [{"x": 2, "y": 3}]})
    lost = server.post("engine/changes", since=first["commit"])["rows"]
    assert [fact for _, _, fact in lost] == ["edge(2, 3)", "path(1, 3)", "path(2, 3)"]
    assert server.rows("path(1, Y)", known_at=first["commit"]) == [[2], [3]]
    server.post("engine/facts", retract_source="survey")
    assert server.rows("edge(X, Y)") == []


def test_values_keep_every_digit_as_json_and_as_arrow(server):
    body = '{"insert": {"paid": [["Zoë", 12345678901234567890.12, "2026-03-01", "2026-03-01T12:00+02:00", 0.5]]}}'
    assert server.client.post("/v1/engine/facts", content=body, headers={"content-type": "application/json"}).is_success
    rows = server.rows("paid(W, A, D, T, R)")
    assert rows == [["Zoë", "12345678901234567890.12", "2026-03-01", "2026-03-01T10:00:00", 0.5]]
    reply = server.client.post("/v1/engine/query", json={"goal": "paid(amount: A, day: D)"}, headers={"accept": ARROW})
    table = pyarrow.ipc.open_stream(reply.content).read_all()
    assert table.to_pylist() == [{"A": Decimal("12345678901234567890.12"), "D": date(2026, 3, 1)}]
    server.post("engine/facts", delete={"paid": rows})
    assert server.rows("paid(who: W)") == []
    assert server.rows("D = date($day)", values={"day": "2026-03-01"}) == [["2026-03-01"]]
    for amount in ("1_0", "1e999999999"):
        server.post("engine/facts", 400, insert={"paid": [["a", amount, "2026-03-01", None, 1]]})
    assert server.rows("D = 9999-12-31 + days(5)") == [["10000-01-05"]]


def test_valid_time(server):
    server.post("engine/facts", insert={"open": [["front"]]}, valid_from="2020-01-01T00:00Z")
    server.post("engine/facts", delete={"open": [["front"]]}, valid_from="2021-01-01T00:00Z")
    assert server.rows("open(D)") == []
    assert server.rows("open(D)", as_of="2020-06-01") == [["front"]]
    assert server.rows("open(D)", history=True) == [["front", "2020-01-01T00:00:00", "2021-01-01T00:00:00"]]
    server.post("engine/facts", 400, add="open(back).", valid_from="2020-01-01")
    for june in ("20200601", "2020-06-01T02:00+02:00", 1_590_969_600, 1_590_969_600_000):
        assert server.rows("open(D)", as_of=june) == [["front"]]


def test_nobody_gets_part_of_an_answer_unasked(server):
    assert len(server.rows("X in 1..100")) == 100
    assert "100 rows" in server.post("engine/query", 400, goal="X in 1..101")["error"]["message"]
    page = server.post("engine/query", goal="X in 1..101", limit=2)
    assert page == {"columns": ["X"], "rows": [[1], [2]], "truncated": True}


def test_a_failed_request_keeps_nothing(server):
    error = server.post("engine/facts", 409, add="edge(7, 8).", insert={"number": [[-1]]})["error"]
    assert error["code"] == "conflict" and "negative" in error["message"]
    assert server.rows("edge(7, Y)") == []
    [problem] = server.post("engine/query", 400, goal="X = 1, pth(X, Y)")["error"]["problems"]
    assert (problem["code"], problem["column"], problem["help"]) == ("unknown-relation", 8, "did you mean `path`?")


def test_each_retraction_keeps_its_own_reason(server):
    doors = [f"open(gate_{n})" for n in range(6)]
    server.post("engine/facts", add=". ".join(doors))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: server.post("engine/facts", retract=doors[n], reason=f"report {n}"), range(6)))
    for n, door in enumerate(doors):
        assert f"report {n}" in server.post("engine/why-not", fact=door)["text"]


def test_requests_that_share_a_commit_fail_alone(server):
    def send(n):
        bad = [{"add": f"number({-n})"}, {"add": f"number({n + 500},"}, {"insert": {"number": [["x"]]}}]
        good = [{"add": f"number({n}) % no full stop"}, {"insert": {"number": [[n]]}, "source": f"s{n % 4}"}]
        return server.client.post("/v1/engine/facts", json=good[n % 2] if n % 7 else bad[n % 3])

    with ThreadPoolExecutor(24) as pool:
        replies = dict(zip(range(1, 97), pool.map(send, range(1, 97)), strict=True))
    assert [n for n, reply in replies.items() if reply.is_success] == [n for n in replies if n % 7]
    assert server.rows("number(N)") == [[n] for n in replies if n % 7]
    assert max(reply.json().get("requests", 0) for reply in replies.values()) > 1
    server.post("engine/facts", retract_source="s1")
    assert server.rows("number(N)") == [[n] for n in replies if n % 7 and n % 4 != 1]


@pytest.mark.parametrize(
    "rules",
    [
        "input secret from {csv}.",
        'input secret from sql "SELECT 1 AS word".',
        'input secret from table "main.edge" in {db}.',
        "include {csv}.",
        "#include {csv}\n.decl a(x: number)",
        ".decl secret(x: symbol)\n.input secret(filename={csv})",
        ".include {csv}\n.decl a(x: number)",
    ],
)
def test_rules_read_no_file_and_run_no_sql(server, rules):
    paths = {"csv": json.dumps(str(server.db.with_name("secret.csv"))), "db": json.dumps(str(server.db))}
    error = server.rules(rules.format(**paths), "reader", 400)["error"]
    assert error["problems"][0]["code"] == "untrusted"
    assert "swordfish" not in error["message"]


def test_rules_do_not_inherit_a_folder_of_facts(server):
    server.rules("input secret(word: text).", "local")
    assert server.rows("secret(W)") == []


def test_rule_sets(server):
    server.rules("source(X) :- edge(X, _).", "extra")
    catalog = server.call("GET", "engine/rules")
    assert catalog["relations"]["edge"] == {"x": "int", "y": "int"} and "extra" in catalog["rules"]
    server.call("DELETE", "engine/rules", params={"name": "extra"})
    server.call("DELETE", "engine/rules", 404, params={"name": "extra"})
    server.rules("a(1).", "memory", 400)
    for facts in ("memory_term(1, 2, 3)", "open(side) [10:14, ...). memory_term(1, 2, 3)"):
        assert "belongs to the memory" in server.post("engine/facts", 400, add=facts, create=True)["error"]["message"]


@pytest.mark.parametrize(
    "body", ['{"goal": "a", "goal": "b"}', '{"goal": "\\ud800"}', "[" * 5000, '{"goal": NaN}', b"\xff", "", "{}"]
)
def test_malformed_bodies(server, body):
    reply = server.client.post("/v1/engine/query", content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "bad_request")


@pytest.mark.parametrize(
    ("route", "fields", "complaint"),
    [
        ("query", '"as_of": 2026', '`as_of`: must be a time, as in "2026-03-01T12:00Z"'),
        ("query", '"known_at": "2"', "`known_at`: must be a commit's number or a time"),
        ("query", '"values": {"a": [1]}', "`values.a`: must be a number, text, boolean or null"),
        ("query", '"values": {"a": 1e999999999}', "a number in the body has more than 400 digits"),
        ("query", '"limit": 1e99999999999999999999', "a number in the body has more than 400 digits"),
        ("query?limit=1", '"limit": 2', "a parameter in the URL is unknown, or repeated"),
    ],
)
def test_a_bad_field_gets_one_plain_complaint(server, route, fields, complaint):
    body = f'{{"goal": "X = $a", {fields}}}'
    reply = server.client.post(f"/v1/engine/{route}", content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["error"]["problems"][0]["message"]) == (400, complaint)
