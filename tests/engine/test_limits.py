"""Recursion without end, too little memory, a full disk and Ctrl-C."""

import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from select import select

import pytest

import lemmasql
from lemmasql.engine import workspace
from lemmasql.engine.database import open_scratch
from lemmasql.engine.options import Options
from lemmasql.errors import EvaluationError
from lemmasql.job import Job
from lemmasql.syntax.parse import parse


def count(rules, name, **options):
    job = Job(parse(rules), options=Options(**options))
    return job.connection.execute(f"SELECT count(*) FROM {job.evaluate().query(name)}").fetchall()[0][0]


@pytest.mark.parametrize("loop", [False, True])
@pytest.mark.parametrize(
    ("rules", "passed"),
    [
        ("n(0). grow: n(X + 1) :- n(X).", "rounds"),
        ("n(0). grow: n(X + 1) :- n(X), X > -5.", "rounds"),
        ("n(1, 0). w(1, 2, 1). w(2, 1, -2). grow: n(Y, min(D + W)) :- n(X, D), w(X, Y, W).", "rounds"),
        ("n(0). a(X) :- n(X), X < 9. a(X) :- n(X). grow: n(X + 1) :- a(X).", "rounds"),
        ("n(0, 0). a(Y, X) :- n(X, Y), X > -9. grow: n(X + 1, Y) :- a(X, Y).", "rounds"),
        ("n(0). grow: n(X + 1) :- a(X), X < 9. a(X - 2) :- n(X).", "rounds"),
        ("n(1). grow: n(3 * X + K) :- n(X), K in 0..2.", "new rows"),
        ("n(1). grow: n(X + Y) :- n(X), n(Y).", "past 3 new rows"),
        ("n(a). grow: n(concat(X, X)) :- n(X).", "bytes in one text"),
    ],
)
def test_endless_recursion_is_stopped_and_named(rules, passed, loop):
    with pytest.raises(EvaluationError, match=f"(?s)rule `grow` keeps making new values.*{passed}.*--recursion-limit"):
        count(rules, "n", recursion_limit=40, forced={"loop": loop})


def test_the_limit_can_be_raised():
    rules = "n(0). n(X + 1) :- n(X), X != 300."
    with pytest.raises(EvaluationError):
        count(rules, "n", recursion_limit=200)
    assert count(rules, "n", recursion_limit=400) == 301


@pytest.mark.parametrize(
    "rules",
    [
        "n(0). n(X + 1) :- n(X), X < 300.",
        "n(300). n(Y) :- n(X), Y = X - 1, 0 <= Y.",
        "e(X, X + 1) :- X in 0..299. n(0). n(Y) :- n(X), e(X, Y).",
        "n(0). seen(X) :- n(X), X >= 0. n(X + 1) :- seen(X), X < 300.",
        "n(0). seen(X) :- n(X), X < 300. n(1 + X) :- seen(X).",
        "n(0). a(X) :- n(X). b(k, X) :- a(X), X in 0..299. n(Y) :- b(_, X), Y = X + 1.",
        "n(0). half(X + 1) :- n(X), X < 600. n(X + 1) :- half(X).",
        "n(9). n(X + 1) :- n(X), X < 300. n(X - 1) :- n(X), X > 0.",
        "n(0). n(X + 1) :- n(X), X < 300. n(0) :- n(300).",
        "p(0, 0, 0). p(I, J + 1, S + J) :- p(I, J, S), J < 2. p(I + 1, 0, S) :- p(I, 2, S), I < 300. "
        "n(I) :- p(I, _, _).",
        "p(0, 0, 0). p(X + 1, Y, D + X) :- p(X, Y, D), X < 300, Y = 0. p(X, Y + 1, D * 2) :- p(X, Y, D), Y < 2. "
        "n(X) :- p(X, _, _).",
        "p(0, 300). p(X + 1, Last) :- p(X, Last), X < Last. n(X) :- p(X, _).",
        "e(X, X + 1) :- X in 0..299. p(0, 0). p(Y, X * X) :- p(X, _), e(X, Y). n(X) :- p(X, _).",
        "e(X, X + 1) :- X in 0..299. p(0, 1, 0). p(Y, K, K * 2) :- p(X, K, _), e(X, Y). n(X) :- p(X, _, _).",
    ],
)
def test_recursion_that_must_end_has_no_limit(rules):
    assert count(rules, "n", recursion_limit=1) == 301


@pytest.mark.parametrize(
    "rules",
    [
        "p(0, 1). p(X + 1, Y + 1) :- p(X, Y), X < Y.",
        "p(0, 1). q(Y, X) :- p(X, Y). p(X + 1, Y) :- q(X, Y).",
        "p(0, 1). p(X + 1, Y) :- p(X, Y), X < Y. p(X, X + 1) :- p(X, _).",
        "p(0, 0). p(X, Z) :- p(X, Y), A = Y + 1, Z in [A].",
    ],
)
def test_a_value_that_comes_back_changed_by_any_way_has_the_limit(rules):
    with pytest.raises(EvaluationError, match="does not settle"):
        count(rules, "p", recursion_limit=100)


@pytest.mark.parametrize(
    ("rules", "rows"),
    [
        ("given(a, 60). n(a, 0). n(E, Y) :- n(A, X), given(A, Last), WALK, Y = X + 1, Y <= Last.", 61),
        ('given(a, repeat("x", 2000)). n(a, a). n(E, Y) :- n(A, _), given(A, Text), WALK, Y = upper(Text).', 2),
    ],
    ids=["a bound", "an argument"],
)
def test_a_store_that_splits_a_body_ends_where_a_run_does(rules, rows, tmp_path):
    (path := tmp_path / "walk.dl").write_text("e(a, a). " + rules.replace("WALK", "e(A, B), e(B, C), e(C, D), e(D, E)"))
    assert count(path, "n", recursion_limit=1) == rows
    with lemmasql.connect(tmp_path / "store.duckdb", recursion_limit=1) as db:
        db.set_rules(path)
        assert len(db.query("n(X, Y)")) == rows


@pytest.mark.parametrize("replan", [False, True])
def test_planning_again_does_not_raise_the_limit(replan):
    with pytest.raises(EvaluationError, match="past 51 new rows"):
        count("n(1). n(X + Y) :- n(X), n(Y).", "n", recursion_limit=1000, forced={"replan": replan})


@pytest.mark.parametrize(
    "back",
    ["p(0, Y) :- p(9, Y).", "p(X - 1, Y) :- p(X, Y), X > 0.", "q(Y) :- p(9, Y). p(0, Y) :- q(Y)."],
)
def test_a_counter_that_is_set_back_bounds_nothing_beside_it(back):
    with pytest.raises(EvaluationError, match="does not settle"):
        count(f"p(0, 0). p(X + 1, Y + 1) :- p(X, Y), X < 9. {back}", "p", recursion_limit=100)


def test_what_a_killed_run_spilled_is_cleared_by_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (left := tmp_path / ".lemmasql-0123456789ab.tmp" / "draft-0.tmp").mkdir(parents=True)
    running = open_scratch(Options())
    [(spill,)] = running.execute("SELECT current_setting('temp_directory')").fetchall()
    open_scratch(Options())
    assert list(tmp_path.iterdir()) == [Path(spill).parent] != [left.parent]


def test_a_recursion_too_large_for_one_cte_runs_in_parts(monkeypatch):
    monkeypatch.setattr(workspace, "Loop", None)
    rules = "e(X, X + 1) :- X in 1..29. p(O, 1) :- O in 1..100000. p(O, Y) :- p(O, X), e(X, Y)."
    assert count(rules, "p", memory_limit="80MB", threads=1, forced={"pack": False, "parts": False}) == 3_000_000


def test_a_recursion_that_has_no_parts_spills():
    rules = "p(X, 0) :- X in 1..1000000. p(X + 1, N + 1) :- p(X, N), N < 2."
    assert count(rules, "p", memory_limit="60MB", threads=1) == 3_000_000


def test_a_full_disk_is_a_clear_error(tmp_path):
    (tmp_path / "big.dl").write_text("p(X, md5(text(X))) :- X in 1..3000000. q(count()) :- p(_, _).")

    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))

    line = [sys.executable, "-m", "lemmasql", "run", "big.dl", "--memory-limit", "60MB", "-j1"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, preexec_fn=small_files)
    assert done.returncode == 1
    assert done.stderr.startswith("error[disk-full]: the disk filled up while computing `p`")


@pytest.mark.parametrize(
    "rules",
    [
        "n(0). n(X + 1) :- n(X), X < 1000000000.",
        "n(K, 0) :- K in 1..9000. n(K, X + 1) :- n(K, X), X < 1000000000.",
    ],
    ids=["whole", "in parts"],
)
@pytest.mark.slow
def test_a_long_run_shows_progress_and_stops_on_ctrl_c(rules, tmp_path):
    (tmp_path / "slow.dl").write_text(rules)
    screen, terminal = os.openpty()
    line = [sys.executable, "-m", "lemmasql", "run", "slow.dl", "-D", "out"]
    with subprocess.Popen(line, cwd=tmp_path, stderr=terminal) as process:
        try:
            shown = b""
            while b"computing `n`" not in shown and select([screen], [], [], 60)[0]:
                shown += os.read(screen, 1000)
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
    assert b"computing `n`" in shown
    assert b"Traceback" not in os.read(screen, 10_000)
    assert not (tmp_path / "out").exists()
