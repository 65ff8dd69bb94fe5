"""Who the explorer answers, and what its calls give."""

import asyncio
import os
import subprocess
import sys
import time
import tomllib
from collections import Counter
from contextlib import closing
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner
from exploring import SANCTIONS, exploring, sanctions_store
from serving import ENDLESS, serving

import lemmasql
from lemmasql.cli import lemmasql as command
from lemmasql.server.explorer import catalog, explanations, pages, requests, routes, rows, trials
from lemmasql.server.watchdog import ONE_TRY, Watchdog
from lemmasql.server.workers import Workers

EXAMPLES = sorted(SANCTIONS.parents[1].glob("*/*.dl"))
CALLS = [(method, route.path) for route in routes.router.routes for method in route.methods]


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    with exploring("--db", sanctions_store(tmp_path_factory.mktemp("explored") / "store.duckdb")) as explored:
        yield explored


@pytest.mark.slow
def test_every_call_needs_the_token(explored):
    for method, path in CALLS:
        for header in ("", "Bearer wrong"):
            assert explored.client.request(method, path, headers={"authorization": header}).status_code == 401
    assert explored.client.post("/v1/engine/facts", json={"add": "listed(ada)."}).status_code == 404


@pytest.mark.slow
def test_other_sites_are_refused(explored):
    own = str(explored.client.base_url).rstrip("/")
    for path in ("/explore/", "/v1/explore/pulse"):
        for headers in ({"origin": "https://page.example"}, {"origin": f"{own}0"}, {"host": "page.example"}):
            assert explored.client.get(path, headers=headers).status_code == 403
        reply = explored.client.get(path, headers={"origin": own})
        assert reply.status_code == 200 and "frame-ancestors 'none'" in reply.headers["content-security-policy"]
    for path in ("/explore/%2e%2e/pages.py", "/explore/grid/%2e%2e/aggrid.py"):
        assert explored.client.get(path).status_code == 404


@pytest.mark.slow
def test_bad_calls_get_clear_errors(explored):
    def code(route, status=400, **body):
        return explored.post(route, status, **body)["error"]["problems"][0]["code"]

    assert code("rows", source="owns", order=["nobody"]) == "unknown-column"
    assert code("rows", source="owns", known_at=9) == code("changes", commit=9) == "unknown-commit"
    assert code("rows", source="owns", as_of="soon") == code("rows", source="owns", limit=10**6) == "bad-request"
    assert code("rows", source="owns", as_of="2024") == "bad-request"
    assert code("layout", boxes=[[9, 9]], arrows=[[0, 1]], direction="LR") == "bad-request"
    assert code("why", fact="x" * 2_000_000, status=413) == "large-body"


@pytest.mark.slow
def test_a_call_that_nobody_waits_for_lets_go_of_the_file(tmp_path):
    lemmasql.connect(path := tmp_path / "store.duckdb").close()
    with exploring("--db", path) as explored:
        explored.post("rows", source="X in 1..3")
        with pytest.raises(httpx.ReadTimeout):
            explored.client.post("/v1/explore/rows", json={"source": ENDLESS}, timeout=1)
        lemmasql.connect(path, wait=10).close()


@pytest.mark.slow
def test_calls_that_overlap_without_end_let_a_writer_in_and_are_all_answered(tmp_path):
    with lemmasql.connect(path := tmp_path / "store.duckdb") as db:
        db.add("edge(1).")
    command = [sys.executable, "-m", "lemmasql", "add", "edge(2).", "--db", path, "--wait", "30"]

    def slow_count(db):
        with db.cursor() as cursor:
            time.sleep(0.2)
            return cursor.execute("SELECT count(*) FROM edge").fetchone()[0]

    async def keep_reading(workers, db, writer, delay):
        await asyncio.sleep(delay)
        while writer.poll() is None:
            await workers.read(lambda: slow_count(db))
        return await workers.read(lambda: slow_count(db))

    async def read_from_both(*shared):
        return await asyncio.gather(keep_reading(*shared, delay=0), keep_reading(*shared, delay=0.1))

    with (
        lemmasql.connect(path, read_only=True, wait=ONE_TRY) as db,
        closing(Workers(Watchdog(db, idle=60, longest_hold=1), most=4, timeout=60)) as workers,
        subprocess.Popen(command, stdout=subprocess.DEVNULL) as writer,
    ):
        assert asyncio.run(read_from_both(workers, db, writer)) == [2, 2]


@pytest.mark.slow
def test_a_call_that_is_interrupted_to_free_the_file_starts_again():
    goals = [ENDLESS, "X = 1"]
    with lemmasql.connect() as db, closing(Workers(Watchdog(db, idle=60, longest_hold=1), 4, 60)) as workers:
        assert asyncio.run(workers.read(lambda: db.query(goals.pop(0) if goals[1:] else goals[0]).rows())) == [(1,)]


@pytest.mark.slow
def test_the_browser_is_started_without_the_token_on_its_command_line(tmp_path):
    (rules := tmp_path / "one.dl").write_text("one(1).")
    browser = f"sh -c 'echo \"$0\" > {tmp_path}/draft; mv {tmp_path}/draft {tmp_path}/opened' %s"
    with exploring("--rules", rules, "--open", env=os.environ | {"BROWSER": browser}) as explored:
        deadline = time.monotonic() + 30
        while not (tmp_path / "opened").exists():
            assert time.monotonic() < deadline
            time.sleep(0.02)
        page = Path((tmp_path / "opened").read_text().strip().removeprefix("file://"))
        assert explored.url in page.read_text() and not page.parent.stat().st_mode & 0o077


@pytest.mark.slow
def test_serve_with_no_token_answers_its_own_pages(tmp_path):
    with serving(tmp_path / "kb.duckdb", "--allow-no-auth", token="") as server:
        server.post("remember", tenant_id="acme", text="The port is 8080.")
        for origin, status in ((server.url, 200), ("http://localhost:1", 403)):
            reply = server.client.post("/v1/explore/relations", json={}, headers={"origin": origin})
            assert reply.status_code == status
        assert "memory_event" not in str(server.post("explore/relations"))


@pytest.mark.slow
def test_a_what_if_sees_later_commits_and_leaves_nothing(tmp_path):
    path, scratch = sanctions_store(tmp_path / "store.duckdb"), tmp_path / "scratch"
    scratch.mkdir()

    def breaches_lost(explored):
        changes = explored.post("what-if", strike=["listed(borealis)"])["changes"]
        return next(change["lost"] for change in changes if change["relation"] == "breach")

    with exploring("--db", path, env=os.environ | {"TMPDIR": str(scratch)}) as explored:
        assert breaches_lost(explored) == 2
        with lemmasql.connect(path, wait=10) as db:
            assert db.add("payment(8, borealis, 1, 2024-04-01).").id == 4
        assert breaches_lost(explored) == 3
    assert not list(scratch.iterdir())


@pytest.mark.slow
def test_serve_keeps_tenants_out_and_audits(tmp_path):
    (tokens := tmp_path / "tokens.toml").write_text('[acme]\ntoken = "acme-token"\ntenants = ["acme"]')
    with serving(sanctions_store(tmp_path / "kb.duckdb"), "--tokens", tokens, "--max-rows", 3) as server:
        for method, path in CALLS:
            server.call(method, path.removeprefix("/v1/"), 401, token="wrong")
            server.call(method, path.removeprefix("/v1/"), 403, token="acme-token")
        assert len(server.post("explore/relations")["relations"]) == 7
        assert "at most 3" in server.post("explore/download", 400, source="payment")["error"]["message"]
        assert "explore_download" in str(server.call("GET", "audit"))


@pytest.mark.slow
@pytest.mark.parametrize("rules", EXAMPLES, ids=lambda path: path.stem)
def test_the_rows_of_each_example_can_be_proved_and_struck_out(rules):
    with lemmasql.connect() as db:
        db.set_rules(rules)
        for name, relation in db.describe().items():
            assert bool(db.relation_sql(name)) == relation.is_derived
            for row in rows.rows(db, requests.Rows(source=name, limit=1))["rows"]:
                assert explanations.explain(db, requests.Why(fact=row["facts"][0], as_of=row["when"]))["holds"]
                if not relation.is_derived:
                    try:
                        changes = trials.what_if(db, requests.Hypothesis(strike=[row["dated"]]))["changes"]
                    except lemmasql.ConstraintError:
                        continue
                    assert any(change["relation"] == name and change["lost"] for change in changes)


@pytest.mark.slow
def test_rows_with_odd_values_can_be_proved_and_struck_out():
    with lemmasql.connect() as db:
        db.set_rules("""
            type shape = dot | ring(size: decimal(4, 1), inside: shape?).
            input measure(value: float). input seen(moment: timestamp, sure: bool?). input word(text: text?).
            input price(amount: decimal, count: int). input tags(all: list(text?)).
            input drawn(what: shape, by: {name: text, born: date}).
            drawn(ring(1.5, ring(2, dot)), {name: "A b", born: 1815-12-10}). drawn(dot, {name: x, born: 2000-01-01}).
            input log(note: text, days: list(date), sums: list(decimal(38, 9))?, by: list({rate: float}), last: text)
                temporal.
            log("a, [b)", [2020-01-01], [12345678901234567890.123456789, 1], [{rate: 1e-7}], ", ") [2001-01-01, ...).
            log("", [], null, [], z) [2001-01-01, ...).
        """)
        db.insert("measure", [(1e-7,), (-1e300,), (0.1,), (3.0,)])
        db.insert("seen", [(datetime(2026, 3, 1, 10, 14, 0, 5), None), (datetime(999, 1, 1), False)])
        db.insert("word", [(text,) for text in (None, "null", "", "not", "a\nb\0", "\N{SNOWMAN} [2020-01-01, ...)")])
        db.insert("price", [(Decimal("-0.000001"), -(2**63)), (Decimal(10**25), 2**63 - 1)])
        db.insert("tags", [([],), (["a", None, "B"],)])
        for name in db.describe():
            for row in rows.rows(db, requests.Rows(source=name))["rows"]:
                assert explanations.explain(db, requests.Why(fact=row["facts"][0]))["holds"]
                [change] = trials.what_if(db, requests.Hypothesis(strike=[row["dated"]]))["changes"]
                [lost] = change["facts"]
                assert explanations.explain(db, requests.Why(fact=lost["fact"]))["holds"]
        for commit, *_ in db.log():
            for name in db.commit(commit).changes:
                for listed in catalog.changes(db, requests.Changes(commit=commit, relation=name))["facts"]:
                    assert explanations.explain(db, requests.Why(fact=listed["fact"], as_of=listed["when"]))["holds"]


@pytest.mark.slow
def test_a_goal_with_computed_arguments_is_explained():
    with lemmasql.connect() as db:
        db.set_rules("param least: int = 2. function twice(X) = X * 2. edge(1, 2). edge(2, -3). stops([1, 2]).")

        def explained(fact):
            answer = explanations.explain(db, requests.Why(fact=fact))
            return answer["fact"], answer["holds"]

        for goal, wanted in {
            "edge(X, Y), edge((X + 1) * 1, -(Y + 1))": ["edge(1, 2)", "edge(2, -3)"],
            "edge($least, Y), edge(X, twice(1))": ["edge(2, -3)", "edge(1, 2)"],
            "stops([First | Rest])": ["stops([1, 2])"],
        }.items():
            [row] = rows.rows(db, requests.Rows(source=goal))["rows"]
            assert list(map(explained, row["facts"])) == [(fact, True) for fact in wanted]
        missed = explanations.first_miss(db, requests.Rows(source="edge(1, Y), edge(Y + 10, Z)"))
        assert explained(missed["fact"]) == ("edge(12, _)", False)


@pytest.mark.slow
def test_a_what_if_under_serve_leaves_no_trace(tmp_path):
    with serving(sanctions_store(tmp_path / "kb.duckdb")) as server:
        before = server.post("explore/history", last=9), server.rows("blocked(Party)")
        hypothesis = {"add": "listed(fjord) [2025-01-01, ...).", "strike": ["listed(borealis)"]}
        assert server.post("explore/what-if", **hypothesis)["changes"]
        assert server.post("explore/why", fact="blocked(fjord)", hypothesis=hypothesis)["holds"]
        server.post("explore/why", 400, fact="blokced(fjord)", hypothesis=hypothesis)
        assert not server.post("explore/why", fact="blocked(fjord)")["holds"]
        assert (server.post("explore/history", last=9), server.rows("blocked(Party)")) == before


@pytest.mark.slow
def test_a_commit_lists_what_it_lost_however_much_it_gained():
    with lemmasql.connect() as db:
        db.set_rules("input first(n: int). many(N) :- first(First), N in First..First + 150000.")
        db.add("first(0).")
        with db.transaction() as commit:
            db.retract("first(0).")
            db.add("first(1000000).")
        listed = catalog.changes(db, requests.Changes(commit=commit.id, relation="many"))["facts"]
        assert Counter(fact["change"] for fact in listed) == {"lost": 200, "gained": 200}


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--bind", "0.0.0.0:0"], "only on loopback"),
        (["--db", "absent.duckdb"], "there is no store"),
        (["--rules", "absent.dl"], "absent.dl"),
        (["--rules", "a.dl", "--db", "b.duckdb"], "leave out --db"),
        (["--set", "a=1"], "go with --rules"),
    ],
)
def test_bad_starts(flags, said, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(command, ["explore", *flags], catch_exceptions=False)
    assert result.exit_code and said in result.output and not list(tmp_path.iterdir())


def test_without_the_extra_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "nicegui", None)
    pages.served_files.cache_clear()
    assert "lemmasql[explore]" in CliRunner().invoke(command, ["explore"]).output


def test_another_series_of_the_package_with_the_browser_libraries_is_refused(monkeypatch):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert f"nicegui=={pages.NICEGUI_SERIES}.*" in project["optional-dependencies"]["explore"]
    monkeypatch.setattr(pages, "version", lambda _: f"{pages.NICEGUI_SERIES}0.0")
    pages.served_files.cache_clear()
    assert f"needs nicegui {pages.NICEGUI_SERIES}" in CliRunner().invoke(command, ["explore"]).output


def test_no_module_sets_html():
    for module in Path(pages.__file__).with_name("static").glob("*.js"):
        assert "HTML(" not in (text := module.read_text()) and "erHTML" not in text, module.name
