"""`run --report` and `run --watch`."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

RULES = """
input edge(a: int, b: int) from "edges.csv".
output far.
path(A, B) :- edge(A, B).
path(A, C) :- path(A, B), edge(B, C).
far(B) :- path(1, B).
warn nine: edge(_, 9).
"""


@pytest.fixture
def report(cli, save):
    def run(edges, *args):
        save("r.dl", RULES)
        save("edges.csv", f"a,b\n{edges}")
        done = cli("run", "r.dl", "--report", "logs/report.json", *args)
        found = json.loads(Path("logs/report.json").read_text())
        assert (found["status"] == "ok") == (done.exit_code == 0)
        return found

    return run


def figures(report):
    return {name: (it["rows"], it["gained"], it["lost"]) for name, it in report["relations"].items()}


def test_a_report_without_a_store(report):
    found = report("1,2\n1,2\n2,9\n5,6\n", "-D", "out")
    assert figures(found) == {"edge": (3, None, None), "far": (2, None, None), "path": (None, None, None)}
    assert 0 < found["relations"]["edge"]["seconds"] < sum(it["seconds"] for it in found["relations"].values())
    assert [(it["code"], it["place"]) for it in found["warnings"]] == [("constraint", "r.dl:7")]


def test_reports_of_a_store_count_the_changes(report):
    assert figures(report("1,2\n2,3\n", "--db", "s.duckdb")) == {"edge": (2, 2, 0), "far": (2, 2, 0), "path": (3, 3, 0)}
    found = report("1,2\n5,6\n7,8\n", "--db", "s.duckdb")
    assert figures(found) == {"edge": (3, 2, 1), "far": (1, 0, 1), "path": (3, 2, 2)}
    assert all(it["seconds"] > 0 for it in found["relations"].values())
    assert (found["commit"], found["changed"]) == (2, True)
    found = report("1,2\n5,6\n7,8\n", "--db", "s.duckdb")
    assert (found["commit"], found["changed"], figures(found)["path"]) == (2, False, (3, 0, 0))


def test_a_failure_replaces_the_last_success(report):
    report("1,2\n")
    found = report("1,x\n")
    assert (found["status"], found["relations"]) == ("failed", {})
    assert "line 2" in found["errors"][0]["message"]


def test_a_report_replaces_only_a_report(cli, save):
    save("r.dl", "p(1).")
    save("data.json", '[{"status": 1}]')
    assert cli("run", "r.dl", "--report", "data.json").exit_code == 1
    assert Path("data.json").read_text() == '[{"status": 1}]'


@contextmanager
def watching(folder, *args):
    """Gives a function that waits for a run, and gives what it printed."""
    line = [sys.executable, "-m", "lemmasql", "run", "--watch", *args]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        (guard := threading.Timer(120, process.kill)).start()

        def next_run():
            printed = ""
            while not (line := process.stdout.readline()).startswith("watching"):
                assert line, printed
                printed += line
            return printed

        try:
            yield next_run
        finally:
            process.send_signal(signal.SIGINT)
            process.wait()
            guard.cancel()
        assert (process.returncode, process.stdout.read()) == (130, "interrupted\n")


@pytest.mark.parametrize("store", [(), ("--db", "s.duckdb")])
@pytest.mark.slow
def test_watching_follows_rules_includes_and_data(tmp_path, save, store):
    main = 'include "lib/more.dl". input n(x: int) from "data/*.csv".\ntotal(sum(X * F)) :- n(X), factor(F).'
    save("r.dl", main)
    save("data/a.csv", "x\n1\n")
    with watching(tmp_path, "r.dl", "--format", "csv", *store) as next_run:
        assert "cannot read lib/more.dl" in next_run()
        save("lib/more.dl", "factor(10).")
        assert next_run().endswith("\n10\n")
        save("data/b.csv", "x\n2\n")
        assert next_run().endswith("\n30\n")
        save("lib/more.dl", "factor(10")
        assert "error[syntax]" in next_run()
        save("lib/draft", "factor(100).")
        os.replace(tmp_path / "lib/draft", tmp_path / "lib/more.dl")
        assert next_run().endswith("\n300\n")
        save("r.dl", main + " other(X) :- n(X).")
        assert "there are 2 outputs" in next_run()
        save("r.dl", main.replace("*", "?", 1).replace("X * F", "X + F"))
        assert next_run().endswith("\n203\n")


@pytest.mark.parametrize("store", [(), ("--db", "s.duckdb")])
@pytest.mark.parametrize("source", ['from "n.csv"', 'from "*.csv"', ""])
def test_an_output_never_replaces_a_source(cli, save, store, source):
    save("r.dl", f"input n(x: int) {source}. output n.")
    save("n.csv", "x,other\n1,a\n")
    result = cli("run", "r.dl", "-F", ".", "-D", ".", *store)
    assert (result.exit_code, Path("n.csv").read_text()) == (1, "x,other\n1,a\n")
    assert "an output cannot replace it" in result.output


def test_a_report_gives_a_fault_of_usage(cli, save):
    save("r.dl", "p(1). q(X) :- p(X).")
    cli("run", "r.dl", "--format", "xlsx", "--report", "report.json")
    assert "add -D DIR" in json.loads(Path("report.json").read_text())["errors"][0]["message"]


def test_what_a_run_writes_does_not_start_another(tmp_path, save):
    save("r.dl", '.decl n, all(x: number) .input n .input all(filename="all.csv") .output all all(X) :- n(X).')
    save("n.facts", "1\n")
    save("all.csv", "")
    with watching(tmp_path, "r.dl", "-F", ".", "-D", ".") as next_run:
        next_run()
        save("n.facts", "2\n")
        assert "changed: n.facts\n" in next_run()
        assert (tmp_path / "all.csv").read_text() == "1\n2\n"
