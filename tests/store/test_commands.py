"""The commands on a store."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from lemmasql.cli import lemmasql

RULES = """
input edge(x: int, y: int) from "edges/*.csv".
path(X, Y) :- edge(X, Y).
path(X, Z) :- path(X, Y), edge(Y, Z).
"""
RUN = ("run", "rules.dl", "--db", "store.duckdb", "--format", "csv")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("LEMMASQL_DB", raising=False)
    Path("edges").mkdir()
    Path("rules.dl").write_text(RULES)
    Path("edges/a.csv").write_text("x,y\n1,2\n2,3\n")


def call(*args, status=0, **options):
    result = CliRunner().invoke(lemmasql, args, catch_exceptions=False, **options)
    assert result.exit_code == status, result.output
    return result


def test_a_second_run_applies_only_the_difference():
    call(*RUN)
    assert call(*RUN).stderr == "nothing changed\n"
    Path("edges/a.csv").write_text("x,y\n2,3\n3,4\n")
    done = call(*RUN)
    assert done.stderr == "commit 2\n  edge: 1 gained, 1 lost\n  path: 2 gained, 2 lost\n"
    assert done.stdout == call("run", "rules.dl", "--format", "csv").stdout
    assert call("query", "path(1, Y)", "--known-at", "1", "--format", "csv").stdout == "Y\n2\n3\n"


def test_a_fact_stands_while_one_file_has_it():
    Path("edges/b.csv").write_text("x,y\n7,8\n1,2\n")
    call(*RUN)
    assert call("sources", "edge", "--format", "csv").stdout.splitlines()[1:3] == [
        "1,2,file,edges/a.csv,1,,1",
        "1,2,file,edges/b.csv,2,,1",
    ]
    Path("edges/a.csv").unlink()
    assert call(*RUN).stdout == "x,y\n1,2\n7,8\n"


def test_a_retraction_outlasts_later_runs():
    call(*RUN)
    call("retract", "edge(1, 2)")
    assert call(*RUN).stdout == "x,y\n2,3\n"
    assert "edge(1, 2)" in call("overrides").stdout


@pytest.mark.parametrize(("rows", "problem"), [("", "--allow-empty"), ("1,2\n2,x\n", "`x`")])
def test_an_emptied_or_faulty_source_changes_nothing(rows, problem):
    call(*RUN)
    Path("edges/a.csv").write_text("x,y\n" + rows)
    assert problem in call(*RUN, status=1).stderr
    assert call("query", "path(1, 3)").stdout == "true\n"
    assert rows or call(*RUN, "--allow-empty").stdout == "x,y\n"


def test_a_new_total_is_refused_over_a_file_that_repeats_a_row():
    Path("edges/a.csv").write_text("x,y\n1,2\n1,2\n")
    call(*RUN)
    assert "repeats a row" in call("rules", "add", "n(count()) :- edge(_, _).", status=1).stderr


def test_souffle_programs_run_in_a_store():
    Path("s.dl").write_text(".decl e(x: symbol) .input e .decl p(x: symbol) .output p p(x) :- e(x).")
    for rows in ("a\n", "b\n"):
        Path("e.facts").write_text(rows)
        call("run", "s.dl", "--db", "store.duckdb")
        assert Path("p.csv").read_text() == rows
    assert call("add", "-", "--format", "csv", input="e(c).").stdout.splitlines()[-1] == "gained,p,p(c)"


def test_what_if_leaves_the_file_as_it_was():
    call(*RUN)
    before = Path("store.duckdb").read_bytes()
    assert (
        call("what-if", "--add", "edge(3, 4)", "--retract", "edge(1, 2)", "path(X, 4)", "--format", "csv").stdout
        == "X\n2\n3\n"
    )
    assert Path("store.duckdb").read_bytes() == before


def test_reading_makes_no_store():
    assert "there is no store" in call("query", "p(X)", status=1).stderr
    assert not Path("store.duckdb").exists()


def test_upkeep():
    call(*RUN)
    call("backup", "copy.duckdb")
    call("add", "edge(3, 4).")
    call("restore", "copy.duckdb", status=2)
    for args in (["restore", "copy.duckdb", "--yes"], ["compact"], ["rebuild"]):
        call(*args)
    assert call("health").stdout.startswith("ok: 1 commit, 2 relations")


def test_a_slip_of_the_pen_starts_no_store():
    call("add", "edge(1,", status=1)
    assert not Path("store.duckdb").exists()


def test_changes_until_a_commit_need_a_start():
    call(*RUN)
    assert "needs --since" in call("changes", "--until", "1", status=2).output


def test_a_goal_of_the_wrong_width_is_shown_the_stored_columns():
    call(*RUN)
    assert "`edge(x, y)` at <store>" in call("query", "edge", status=1).output
