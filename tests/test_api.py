"""The Python interface."""

import subprocess
import sys
import threading
from datetime import UTC, date, datetime, timedelta, timezone

import duckdb
import pandas
import polars
import pyarrow
import pytest

import lemmasql

RULES = "input edge(x: int, y: int). path(X, Y) :- edge(X, Y). path(X, Z) :- path(X, Y), edge(Y, Z)."
EDGES = {"x": [1, 2], "y": [2, 3]}


@pytest.fixture
def db():
    with lemmasql.connect() as db:
        db.set_rules(RULES)
        yield db


@pytest.mark.parametrize(
    "make",
    [
        lambda: iter([(1, 2), (2, 3)]),
        lambda: pyarrow.table(EDGES),
        lambda: pandas.DataFrame(EDGES),
        lambda: polars.DataFrame(EDGES),
        lambda: duckdb.sql("FROM (VALUES (1, 2), (2, 3)) AS edge(x, y)"),
    ],
)
def test_any_frame_goes_in(db, make):
    db.insert("edge", make())
    assert db.query("path(1, Y)").rows() == [(2,), (3,)]
    db.delete("edge", make())
    assert not db.relation("path")


def test_a_result_is_a_snapshot_in_any_form(db):
    db.insert("edge", [(1, 2), (2, 3)])
    result = db.relation("edge")
    db.delete("edge", result)
    db.close()
    assert result.columns == ["x", "y"]
    assert result.arrow().to_pydict() == result.df().to_dict("list") == result.pl().to_dict(as_series=False) == EDGES


def test_goals(db):
    db.insert("edge", [(1, 2), (2, 3)])
    assert db.query("edge(X, _), N = count { path(X, _) }, not edge(_, X)").rows() == [(1, 2)]
    assert (db.query("path(1, 3)").rows(), db.query("path(3, 1)").rows()) == ([()], [])
    assert db.query("path($from, Y), T = $text", {"from": 2, "text": "'); --"}).rows() == [(3, "'); --")]
    assert db.sql("SELECT sum(y) FROM path WHERE x = ?", [1]).rows() == [(5,)]


def test_a_large_goal_goes_through_the_optimiser():
    db = lemmasql.connect()
    db.set_rules("e(X, Y) :- X in 0..59999, Y = X - X mod 3 + (X + 1) mod 3.")
    assert len(db.query("e(X, Y), e(Y, Z), e(Z, X), X < Y, X < Z")) == 20_000


def test_known_at_takes_a_commit_or_a_time(db):
    first = db.insert("edge", [(1, 2), (2, 3)])
    db.set_rules(RULES.replace("path(X, Y), edge", "path(X, Y), X > 1, edge"))
    zoned = first.time.replace(tzinfo=UTC).astimezone(timezone(timedelta(hours=-7)))
    for moment in (first, first.id, first.time, zoned):
        assert db.query("path(1, Y)", known_at=moment).rows() == [(2,), (3,)]
    assert db.query("path(1, Y)").rows() == [(2,)]


def test_a_store_keeps_its_parameters():
    db = lemmasql.connect()
    day = date(2020, 2, 29)
    first = db.set_rules("param n: int = 1. p($n, $today).", settings={"n": 5, "today": day})
    db.set_rules("param n: int = 1. p($n, $today).")
    assert db.query("p(N, $today)", known_at=first).rows() == [(5,)]
    assert db.relation("p", known_at=first).rows() == [(5, day)]


def test_a_first_build_is_one_entry_in_the_feed(db):
    commit = db.insert("edge", [(n, -n) for n in range(1, 20_001)])
    assert db.sql("SELECT change FROM lemmasql.changes WHERE commit = 2 AND relation = 'path'").rows() == [("built",)]
    assert len(db.changes(commit.id - 1, relation="path")) == 20_000


def test_a_caught_error_still_undoes_the_transaction(db):
    with pytest.raises(lemmasql.StoreError, match="failed earlier"), db.transaction():
        db.insert("edge", [(1, 2)])
        with pytest.raises(lemmasql.DataError):
            db.insert("edge", [(1, "two")])
    assert not db.relation("edge")


def test_a_reader_neither_waits_for_a_write_nor_sees_it(db):
    seen = []
    with db.transaction():
        db.insert("edge", [(1, 2)])
        db.set_rules("input edge(from: int, to: int). other(X) :- edge(X, _).")
        reader = threading.Thread(target=lambda: seen.append(db.relation("path").rows()))
        reader.start()
        reader.join()
    assert (seen, db.relation("other").rows()) == ([[]], [(1,)])


@pytest.mark.parametrize(
    "work",
    [
        lambda db: db.query("X in 1..1000000000000, X * X mod 7 = 3"),
        lambda db: db.set_rules("n(0). n(X + 1) :- n(X)."),
    ],
)
def test_an_interrupt_cancels_the_work(work):
    db = lemmasql.connect(recursion_limit=10**12)
    threading.Timer(0.3, db.interrupt).start()
    with pytest.raises(lemmasql.EvaluationError, match="cancelled"):
        work(db)
    assert db.set_rules("p(1).").id == 1


@pytest.mark.parametrize(
    "rules",
    [
        'include "{}".',
        'input p from "{}".',
        'input p from sql "SELECT 1".',
        '#include "{}"\n.decl q(x: number)',
        '.include "{}"\n.decl q(x: number)',
        '.decl q(x: number) .input q(filename="{}")',
    ],
)
def test_untrusted_rules_read_nothing(tmp_path, rules):
    (tmp_path / "secret.dl").write_text("secret")
    db = lemmasql.connect(trusted=False)
    for name in ("secret.dl", "absent.dl"):
        with pytest.raises(lemmasql.RuleError, match="untrusted"):
            db.set_rules(rules.format(tmp_path / name))
    assert db.set_rules("use graph. edge(1, 2).").is_new


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda db: db.insert("egde", [(1, 2)]), "did you mean `edge`"),
        (lambda db: db.query("paht(X, Y)"), "did you mean `path`"),
        (lambda db: db.relation("path#base"), "no relation"),
        (lambda db: db.insert("path", [(1, 2)]), "is derived"),
        (lambda db: db.insert("edge", [(1, 2.5)]), "does not fit `int`"),
        (lambda db: db.insert("edge", [(1, 2)], confidence=2), "no confidence"),
        (lambda db: db.add("edge(X, 1)."), "not a fact"),
        (lambda db: db.add('include "x.dl".'), "no file can be included"),
        (lambda db: db.query("X = 1 div 0"), "division by zero"),
        (lambda db: db.query("path(X, Y)", known_at=9), "no commit 9"),
        (lambda db: db.query("path(X, Y)", known_at=datetime(2001, 1, 1)), "before its first commit"),
        (lambda db: db.retract(source="nobody"), "no source"),
        (lambda db: db.remove_rules("mian"), "did you mean `main`"),
        (lambda db: db.sql("DROP VIEW path"), "cannot write"),
        (lambda db: db.sql('WITH gone AS (DELETE FROM "lemmasql#state".edge RETURNING 1) FROM gone'), "read-only"),
        (lambda db: db.sql("FROM nothing"), "the query failed"),
        (lambda db: db.close() or db.log(), "closed"),
        (lambda db: lemmasql.connect(read_only=True).set_rules("a."), "read-only"),
        (lambda db: lemmasql.connect(trusted=False).sql("SELECT 1"), "runs no SQL"),
    ],
)
def test_faults_are_our_own_errors(db, call, words):
    with pytest.raises(lemmasql.Error, match=words):
        call(db)


def test_compile_gives_a_script_for_plain_duckdb():
    with duckdb.connect() as plain:
        plain.execute(lemmasql.compile(RULES + "edge(1, 2). edge(2, 3)."))
        assert len(plain.sql("FROM path").fetchall()) == 3


def test_importing_the_package_imports_no_engine():
    code = "import sys, lemmasql.cli; sys.exit('duckdb' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
